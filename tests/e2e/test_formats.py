"""Files that other programs wrote give their rows, however they are packed, and damaged ones give none."""

import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SCALARS = """id INT, bool_col BOOLEAN, tinyint_col INT, smallint_col INT, int_col INT, bigint_col BIGINT,
    float_col DOUBLE, double_col DOUBLE, date_string_col TEXT, string_col TEXT"""
TIMES = [f"{kind}_{unit}" for kind in ("ts", "local_ts") for unit in ("millis", "micros", "nanos")]

SPECTRUM = [
    "comma_in_quotes",
    "empty",
    "empty_crlf",
    "escaped_quotes",
    "json",
    "newlines",
    "newlines_crlf",
    "quotes_and_newlines",
    "simple",
    "simple_crlf",
    "utf8",
]
PARQUET = {
    "alltypes_dictionary": f"{SCALARS}, timestamp_col TIMESTAMP",
    "alltypes_plain": f"{SCALARS}, timestamp_col TIMESTAMP",
    "alltypes_plain.snappy": f"{SCALARS}, timestamp_col TIMESTAMP",
    "byte_stream_split.zstd": "f32 DOUBLE, f64 DOUBLE",
    "data_index_bloom_encoding_stats": '"String" TEXT',
    "datapage_v2.snappy": "a TEXT, b INT, c DOUBLE, d BOOLEAN, e INT[]",
    "fixed_length_decimal": "value DECIMAL(25,2)",
    "int32_decimal": "value DECIMAL(4,2)",
    "list_columns": "int64_list BIGINT[], utf8_list TEXT[]",
    "lz4_raw_compressed": "c0 BIGINT, c1 TEXT, v11 DOUBLE",
    "nested_lists.snappy": "a TEXT[][][], b INT",
    "nulls.snappy": "b_struct JSON",
}
AVRO = {
    **{
        f"alltypes_plain{codec}": f"{SCALARS}, timestamp_col BIGINT"
        for codec in ("", ".snappy", ".zstandard", ".bzip2", ".xz")
    },
    "alltypes_nulls_plain": """string_col TEXT, int_col INT, bool_col BOOLEAN, bigint_col BIGINT, float_col DOUBLE,
        double_col DOUBLE, bytes_col TEXT""",
    "nested_records": "f1 JSON, f2 JSON, f3 JSON, f4 JSON",
    "timestamp_logical_types": "id INT, " + ", ".join(f"{name} BIGINT" for name in TIMES),
}

ROWS = [{"id": number, "name": f"name {number * 7919 % 10007}"} for number in range(20_000)]


def unordered(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def load(project, columns, file):
    project.apply(f"CREATE STREAM s ({columns})")
    assert project.run("ingest", "s", file).stderr == ""
    return project.sql("SELECT * FROM s")


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def written(extension, rows):
    if extension == "parquet":
        return parquet(pa.Table.from_pylist(rows), row_group_size=5_000)
    if extension == "json":
        return json.dumps(rows, indent=1).encode()
    if extension == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    separator = {"csv": ",", "tsv": "\t"}[extension]
    return "".join(f"{id}{separator}{name}\n" for id, name in [("id", "name"), *map(dict.values, rows)]).encode()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def first_half(content):
    return content[: len(content) // 2]


def test_every_file_of_the_data_set_is_listed(data):
    for folder, names in [("csv-spectrum/csvs", SPECTRUM), ("parquet", PARQUET), ("avro", AVRO)]:
        assert {file.stem for file in (data / "formats" / folder).iterdir() if file.is_file()} == set(names)


@pytest.mark.parametrize("name", SPECTRUM)
def test_csv_spectrum(project, data, name):
    folder = data / "formats/csv-spectrum"
    expected = json.loads((folder / f"json/{name}.json").read_text())
    columns = ", ".join(f'"{column}" TEXT' for column in expected[0])
    assert unordered(load(project, columns, folder / f"csvs/{name}.csv")) == unordered(expected)


@pytest.mark.parametrize(("kind", "name"), [("parquet", name) for name in PARQUET] + [("avro", name) for name in AVRO])
def test_parquet_and_avro(project, data, kind, name):
    folder, columns = data / "formats" / kind, {"parquet": PARQUET, "avro": AVRO}[kind][name]
    expected = [json.loads(line) for line in (folder / f"expected/{name}.jsonl").read_text().splitlines()]
    rows = load(project, columns, folder / f"{name}.{kind}")
    if "DECIMAL" in columns:
        rows = project.sql("SELECT CAST(value AS TEXT) AS value FROM s")
    if "JSON" in columns:
        rows = [{column: text and json.loads(text) for column, text in row.items()} for row in rows]
    assert unordered(rows) == unordered(expected)


def test_avro_times_are_read_in_their_own_unit(project, data):
    columns = ", ".join(f"{name} TIMESTAMP" for name in TIMES)
    rows = load(project, columns, data / "formats/avro/timestamp_logical_types.avro")
    assert unordered(rows) == unordered(dict.fromkeys(TIMES, f"1970-01-01T00:00:0{second}Z") for second in (0, 1))


def test_parquet_values_arrive_exactly(project):
    noon = datetime(2025, 7, 1, 12, 0, 0, 123456)
    table = {
        "zoned": pa.array([noon.replace(tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")),
        "naive": [noon],
        "day": [date(1969, 12, 31)],
        "big": [2**63 - 1],
        "amount": [Decimal("123456789012345678901234.56")],
        "label": pa.array(["x"]).dictionary_encode(),
        "undeclared": pa.array([[("key", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    project.apply("""
        CREATE STREAM s (zoned TIMESTAMP, naive TIMESTAMP, day DATE, big BIGINT, amount DECIMAL(38,2), label TEXT)
        WITH (time_zone = 'Europe/Paris')""")
    project.run("ingest", "s", project.write("typed.parquet", parquet(pa.table(table))))
    assert project.run("sql", "--format", "csv", "SELECT * FROM s").stdout.splitlines()[1].split(",") == [
        "2025-07-01T12:00:00.123456Z",
        "2025-07-01T10:00:00.123456Z",
        "1969-12-31",
        "9223372036854775807",
        "123456789012345678901234.56",
        "x",
    ]


def test_a_bad_parquet_value_is_refused_by_row(project):
    project.apply("CREATE STREAM s (id INT)")
    file = project.write("ids.parquet", parquet(pa.table({"id": [1, 2, 2**40]}), row_group_size=2))
    assert 'row 3: column `id`: "1099511627776" is too large' in project.refusal("ingest", "s", file)


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_compressed_files_and_standard_input_give_the_same_rows(project, extension):
    project.apply("CREATE STREAM s (id INT, name TEXT)")
    rows = ROWS[:100]
    for suffix, pack in [("", bytes), (".gz", gzip.compress), (".zst", zstd)]:
        content = pack(written(extension, rows))
        project.run("ingest", "s", project.write(f"rows.{extension}{suffix}", content))
        project.run("ingest", "s", "-", stdin=content)
    assert unordered(project.sql("SELECT * FROM s")) == unordered(6 * rows)


def test_avro_can_be_compressed_and_piped(project, data):
    project.apply("CREATE STREAM s (id INT)")
    content = (data / "formats/avro/alltypes_plain.avro").read_bytes()
    project.run("ingest", "s", project.write("rows.avro.gz", gzip.compress(content)), "-", stdin=content)
    assert project.value("SELECT array_agg(id ORDER BY id) FROM s") == sorted(2 * list(range(8)))


@pytest.mark.parametrize("pack", [gzip.compress, zstd], ids=["gzip", "zstd"])
def test_concatenated_compressed_files_are_read_to_the_end(project, pack):
    file = project.write("rows", pack(written("jsonl", ROWS[:3])) + pack(written("jsonl", ROWS[3:5])))
    assert unordered(load(project, "id INT, name TEXT", file)) == unordered(ROWS[:5])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("half.csv.gz", lambda content: first_half(gzip.compress(content))),
        ("no-trailer.jsonl.gz", lambda content: gzip.compress(content)[:-4]),
        ("wrong-checksum.csv.gz", lambda content: gzip.compress(content)[:-8] + bytes(8)),
        ("half.jsonl.zst", lambda content: first_half(zstd(content))),
        ("half.json", first_half),
        ("no-bracket.json", lambda content: content[:-1]),
        ("half.parquet", first_half),
        ("no-magic.parquet", lambda content: content[:-1]),
        ("empty.parquet", lambda content: b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_whole_even_with_keep_bad(project, name, damage):
    project.apply("CREATE STREAM s (id INT, name TEXT)")
    file = project.write(name, damage(written(name.split(".")[1], ROWS)))
    message = project.refusal("ingest", "s", file, "--keep-bad")
    assert name in message and "Nothing was written" in message and "panicked" not in message
    assert project.status()["streams"][0]["records"] == 0


@pytest.mark.parametrize("name", ["alltypes_plain", "alltypes_plain.xz", "nested_records"])
def test_a_truncated_avro_file_is_refused_whole(project, data, name):
    project.apply("CREATE STREAM s (id INT, f1 JSON)")
    content = (data / f"formats/avro/{name}.avro").read_bytes()
    # In the schema, in the block, before the closing marker and inside it.
    for length in (100, -40, -16, -1):
        message = project.refusal("ingest", "s", project.write("cut.avro", content[:length]), "--keep-bad")
        assert "Avro" in message and "panicked" not in message, length
    assert project.status()["streams"][0]["records"] == 0

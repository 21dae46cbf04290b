"""A file as people save it gives the clean file's events, or a refusal that names the cause."""

import bz2
import json
import lzma

import pytest

COLUMNS = "name TEXT, unit_count INT, paid BOOLEAN"
CLEAN = "name,unit_count,paid\nZoë,12,true\nAnn,-7,false\n"
EVENTS = [{"name": "Zoë", "unit_count": 12, "paid": True}, {"name": "Ann", "unit_count": -7, "paid": False}]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)
RECORD_LIMIT = 16 << 20

SAVED = {
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.csv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "space-after-comma.csv": CLEAN.replace(",", ", "),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.csv": CLEAN.rstrip(),
    "trailing-separator.csv": CLEAN.replace("\n", ",\n"),
    "LETTER-CASE.CSV": " NAME ,Unit Count,Paid\nZoë,12,TRUE\nAnn,-7,False\n",
    "other-order-and-fields.csv": "paid,,note,unit_count,name\nyes,0,x,12.0,Zoë\n0,1,y, -7 ,Ann\n",
    "all-quoted.csv": '"name","unit_count","paid"\n"Zoë","12","true"\n"Ann","-7","false"\n',
    "empty-rows.csv": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title-rows.csv": "Sales, March\nname\n\n" + CLEAN,
    "separator-hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "concatenated.csv": CLEAN.replace("Ann", "name,unit_count,paid\nAnn"),
    "concatenated-with-boms.csv": "\ufeff" + CLEAN.replace("Ann", "\ufeffname,unit_count,paid\nAnn"),
    "bom.csv": "\ufeff" + CLEAN,
    "utf-16le.csv": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "utf-16be.jsonl": ("\ufeff" + LINES).encode("utf-16-be"),
    "bom.json": "\ufeff" + json.dumps(EVENTS, indent=2),
    "one-after-another.json": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "lines.json": LINES,
    "half-an-emoji.jsonl": LINES.replace("{", '{"title": "cut \\ud83d", '),
    "loose.jsonl": LINES.replace("name", "Name").replace("12", '"12"').replace("\n", "\r\n\r\n"),
}
REFUSED = {
    "fraction.csv": (CLEAN + "Bo,1.9,true\n", 'line 4: column `unit_count`: "1.9" is not a whole number'),
    "large.csv": (CLEAN + "Bo,2147483648,true\n", "declare BIGINT"),
    "thousands.csv": (CLEAN + 'Bo,"1,200",true\n', "thousands"),
    "thousands-point.csv": (CLEAN + "Bo,1.000,true\n", "thousands"),
    "boolean.csv": (CLEAN + "Bo,1,maybe\n", 'line 4: column `paid`: "maybe"'),
    "crlf.csv": ((CLEAN + "Bo,x,true\n").replace("\n", "\r\n"), "line 4:"),
    "blank-lines.csv": ("Title\n\n" + CLEAN + "\r\n\n,,\nBo,x,true\n", "line 9:"),
    "cells-of-many-lines.csv": (CLEAN + '"a\nb\r\nc",1,true\n"d\ne",x,true\n', "line 7:"),
    "far-down.csv": (CLEAN + "Bo,1,true\r\n" * 40_000 + "Bo,x,true\n", "line 40004:"),
    "short-row.csv": (CLEAN + "Bo,1\n", "line 4: the row has 2 cell(s) and the header has 3"),
    "long-row.csv": (CLEAN + "Lee, Bo,1,true\n", "needs quotes"),
    "open-quote.csv": (CLEAN + '"Bo,1,true\nCy,2,true\n', "line 4: a quote"),
    "quote-swallows-a-row.csv": (CLEAN + '"Bo,1,true\n"Cy",2,true\n', "line 4: a quote"),
    "text-after-a-quote.csv": (CLEAN + '"Big" Bo,1,true\n', "line 4: a quote"),
    "backslash-before-a-quote.csv": (CLEAN + '"say \\"hi\\"",1,true\n', "line 4: a quote"),
    "cut-short-in-a-quote.csv": ('unit_count,name\n1,"Ann"\n2,"cut sh', "line 3: a quote"),
    "no-header.csv": ("Zoë,12,true\n", "no header"),
    "column-twice.csv": ("name,paid,name\na,true,b\n", "`name` twice"),
    "windows-1252.csv": (CLEAN.encode("cp1252"), "line 2: the text is not UTF-8"),
    "sheet.xlsx": (b"PK\x03\x04" + bytes(40), "spreadsheet"),
    "packed.csv.bz2": (bz2.compress(CLEAN.encode()), "unpack"),
    "packed.csv.xz": (lzma.compress(CLEAN.encode()), "unpack"),
    "broken.jsonl": (LINES + '\r\n{"name": "Bo\n' + LINES, "line 4: not valid JSON"),
    "item.json": ('[\n {"name": "Bo"},\n {\n  "unit_count": 1.9\n }\n]', "line 3: column `unit_count`"),
    "not-objects.json": ("[1, 2]", "is not a JSON object"),
    "wrapped.json": (json.dumps({"data": EVENTS}), 'in its list "data", which --records'),
    "nested.jsonl": (json.dumps({"after": EVENTS[0]}), 'paths such as "after.name"'),
    "connect.jsonl": (json.dumps({"schema": {}, "payload": EVENTS[0]}), "envelope = 'connect'"),
    "stranger.jsonl": (LINES + '{"ping": 1}\n{"ping": 2}', "line 4: the record has none of the declared fields"),
    "deep.jsonl": ('{"name": ' + "[" * 100_000 + "]" * 100_000 + "}", "line 1"),
}


def stream(project, columns=COLUMNS, options=""):
    project.apply(f"CREATE STREAM s ({columns}) {options and f'WITH ({options})'}")


def events(project):
    return project.sql("SELECT * FROM s ORDER BY unit_count DESC")


def records(project):
    return project.status()["streams"][0]["records"]


def cells(project, kind, spellings, options=""):
    """What a column of this type makes of each spelling."""
    stream(project, f"id INT, x {kind}", options)
    rows = "".join(f'{number},"{spelling}"\n' for number, spelling in enumerate(spellings))
    project.run("ingest", "s", "-", stdin="id,x\n" + rows)
    return dict(zip(spellings, [row["x"] for row in project.sql("SELECT x FROM s ORDER BY id")], strict=True))


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_events(project, name):
    stream(project)
    project.run("ingest", "s", project.write(name, SAVED[name]))
    assert events(project) == EVENTS


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause_and_writes_nothing(project, name):
    content, cause = REFUSED[name]
    stream(project)
    message = project.refusal("ingest", "s", project.write(name, content))
    assert name in message and cause in message, message
    assert records(project) == 0


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16le", "macintosh"])
def test_the_encoding_can_be_named(project, encoding):
    stream(project)
    project.run("ingest", "s", "-", "--encoding", encoding, stdin=CLEAN.encode(encoding))
    assert events(project) == EVENTS


def test_spellings_of_a_time(project):
    spellings = [
        "2025-03-14T15:09:00Z",
        "2025-03-14 15:09",
        "2025-03-14 15:09:00.0000000+00:00",
        "2025-03-14T20:39:00+0530",
        "20250314T150900Z",
        "2025/03/14 15:09:00",
        "14.03.2025 15:09",
        "3/14/2025 3:09 PM",
        "14/Mar/2025:16:09:00 +0100",
        "Fri, 14 Mar 2025 15:09:00 GMT",
        "1741964940",
        "1741964940000",
        "1741964940000000",
    ]
    assert cells(project, "TIMESTAMP", spellings) == dict.fromkeys(spellings, "2025-03-14T15:09:00Z")


def test_spellings_of_a_date(project):
    spellings = ["2025-03-14", "2025-3-14", "20250314", "14/03/2025", "14-MAR-2025", "March 14, 2025"]
    assert cells(project, "DATE", spellings) == dict.fromkeys(spellings, "2025-03-14")


@pytest.mark.parametrize("kind", ["INT", "DOUBLE", "DECIMAL(4,2)", "BOOLEAN", "TIMESTAMP", "JSON", "INT[]", "TEXT"])
def test_spellings_of_null_are_null_except_in_text(project, kind):
    spellings = ["", "NA", "N/A", "NULL", "\\N"]
    assert cells(project, kind, spellings) == {text: text if kind == "TEXT" else None for text in spellings}


@pytest.mark.parametrize(
    ("kind", "cell", "expected"),
    [
        ("DATE OPTIONS (format = '%d/%m/%Y')", "03/04/2025", "2025-04-03"),
        ("DATE OPTIONS (format = '%m/%d/%y')", "03/04/25", "2025-03-04"),
        ("TIMESTAMP OPTIONS (format = '%d/%m/%Y %H:%M %z')", "03/04/2025 10:00 +0200", "2025-04-03T08:00:00Z"),
        ("DOUBLE OPTIONS (decimal_separator = ',')", "1,25", 1.25),
        ("DECIMAL(9,2) OPTIONS (thousands_separator = ',', currency = '$')", "-$1,120.50", -1120.5),
    ],
)
def test_an_option_settles_a_spelling(project, kind, cell, expected):
    assert cells(project, kind, [cell]) == {cell: expected}


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("DATE", "03/04/2025", "format = '%d/%m/%Y'"),
        ("DATE", "45720", "spreadsheet"),
        ("DATE", "2025-03-14 15:09", "time of day"),
        ("DATE", "2025-02-30", "exist"),
        ("DATE OPTIONS (format = '%d/%m/%Y')", "03/14/2025", "format"),
        ("DATE OPTIONS (format = '%d/%m/%Y')", "03/04/25", "format"),
        ("TIMESTAMP", "2025-03-30 02:30", "does not exist"),
        ("TIMESTAMP", "2025-10-26 02:30", "ambiguous"),
        ("DOUBLE", "1,25", "decimal_separator"),
        ("DECIMAL(4,2)", "1.234", "decimal places"),
        ("INT NOT NULL", "NA", "required"),
    ],
)
def test_a_doubtful_value_is_never_guessed(project, kind, cell, cause):
    stream(project, f"x {kind}", "time_zone = 'Europe/Paris'")
    message = project.refusal("ingest", "s", "-", stdin=f'x\n"{cell}"\n')
    assert "line 2: column `x`" in message and cause in message, message


def test_a_format_that_would_ignore_the_zone_is_refused(project):
    project.write("project.sql", "CREATE STREAM s (x TIMESTAMP OPTIONS (format = '%Y-%m-%d %H:%M %Z'))")
    assert "project.sql:1:48: " in project.refusal("apply")


def test_the_time_zone_applies_only_to_times_without_one(project):
    expected = {
        "2025-01-15 12:00": "2025-01-15T17:00:00Z",
        "2025-07-15 12:00": "2025-07-15T16:00:00Z",
        "2025-07-15 12:00Z": "2025-07-15T12:00:00Z",
        "1752580800": "2025-07-15T12:00:00Z",
    }
    assert cells(project, "TIMESTAMP", expected, "time_zone = 'America/New_York'") == expected


def test_paths_reach_into_objects_lists_and_json_in_strings(project):
    paths = {"a": "user.tags[1]", "b": "user.tags[9]", "c": "point[0]", "d": '["x.y"]'}
    stream(project, ", ".join(f"{name} TEXT OPTIONS (path = '{path}')" for name, path in paths.items()))
    project.ingest("s", [{"User": {"Tags": ["p", "q"]}, "point": "[0.5, 51.5]", "x.y": "dotted", "x": {"y": "no"}}])
    assert project.sql("SELECT * FROM s") == [{"a": "q", "b": None, "c": "0.5", "d": "dotted"}]


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
def test_a_bare_empty_cell_is_null_and_a_quoted_one_is_empty_text(project, separator):
    stream(project, "id INT, a TEXT, b TEXT, c TEXT")
    rows = ["id|a|b|c", '1||""|', '2|""||""', "3|x||"]
    project.run("ingest", "s", "-", stdin="\r\n".join(rows).replace("|", separator))
    project.run("ingest", "s", "-", stdin='id,a,b,c\n4,"say "","" twice","",\n5,5" disk,,""\n')
    assert [list(row.values()) for row in project.sql("SELECT a, b, c FROM s ORDER BY id")] == [
        [None, "", None],
        ["", None, ""],
        ["x", None, None],
        ['say "," twice', "", None],
        ['5" disk', None, ""],
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_empty_line_is_a_null_in_a_table_of_one_column(project, end):
    stream(project, "a TEXT")
    assert project.run("ingest", "s", "-", stdin=end.join(["a", "y", ""])).stderr == ""
    warnings = project.run("ingest", "s", "-", stdin=end.join(["a", "", "x", "", '""', "", ""])).stderr
    assert "2 empty line(s) as nulls" in warnings and "passed over 1 row" in warnings
    assert project.run("sql", "--format", "csv", "SELECT a FROM s ORDER BY a").stdout == 'a\n""\nx\ny\n\n\n'


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_without_a_header_has_the_declared_order(project, separator):
    stream(project)
    rows = CLEAN.partition("\n")[2].replace(",", separator)
    project.run("ingest", "s", "-", "--no-header", stdin=rows)
    assert events(project) == EVENTS
    assert "line 3: the row has 2 cell(s)" in project.refusal(
        "ingest", "s", "-", "--no-header", stdin=f"{rows}Bo{separator}1\n"
    )


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (json.dumps({"a:b": ["]", {"data": 1}], "data": EVENTS, "next": None}, indent=2), "data"),
        ("".join(json.dumps({"a": {"b.c": [0, [event]]}}) for event in EVENTS), 'a["b.c"][1]'),
        (json.dumps([{"data": EVENTS[0]}, {"data": None}, {"data": EVENTS[1:]}]), "$.data"),
        (json.dumps({"filler": "x" * RECORD_LIMIT, "data": EVENTS}), "data"),
    ],
    ids=["a document", "documents", "a list of pages", "larger than a record"],
)
def test_records_are_found_by_their_path(project, document, path):
    stream(project)
    file = project.write("answer.json", document)
    assert "nothing at `absent`" in project.refusal("ingest", "s", file, "--records", "absent")
    assert "cut short" in project.refusal("ingest", "s", "-", "--records", path, stdin=document[:-2])
    project.run("ingest", "s", file, "--records", path)
    assert events(project) == EVENTS


def test_a_server_is_told_of_the_layout(project):
    stream(project)
    url = project.up("serving").url
    project.run("ingest", "s", "-", "--url", url, "--no-header", stdin="Zoë,12,true\n")
    project.run("ingest", "s", "-", "--url", url, "--records", "data", stdin=json.dumps({"data": EVENTS[1:]}))
    assert events(project) == EVENTS


def test_a_record_of_another_kind_is_set_aside_until_its_envelope_is_declared(project):
    stream(project)
    project.ingest("s", [EVENTS[0], {"schema": None, "payload": EVENTS[1]}], "--keep-bad")
    assert "envelope = 'connect'" in project.value("SELECT reason FROM system.set_aside")
    stream(project, options="envelope = 'connect'")
    assert events(project) == EVENTS


def test_several_files_go_in_together_or_not_at_all(project):
    stream(project)
    good, bad = project.write("good.csv", CLEAN), project.write("bad.jsonl", LINES + '{"paid": 3}\n')
    assert "bad.jsonl, line 3" in project.refusal("ingest", "s", good, bad, good)
    assert "absent.csv" in project.refusal("ingest", "s", good, project.folder / "absent.csv")
    assert records(project) == 0
    assert "4 records" in project.run("ingest", "s", good, project.write("good.jsonl", LINES)).stdout
    assert events(project) == [EVENTS[0]] * 2 + [EVENTS[1]] * 2


def test_keep_bad_sets_rows_aside_with_their_reasons(project):
    stream(project, options="partitions = 1")
    file = project.write("mixed.csv", CLEAN.replace("Ann", "Bo,1.9,true\nCy,1\nAnn"))
    assert "--keep-bad" in project.refusal("ingest", "s", file)
    assert "set aside 2 bad records" in project.run("ingest", "s", file, "--keep-bad").stderr
    fraction, short = aside = project.sql('SELECT * FROM system.set_aside ORDER BY "offset"')
    assert fraction.keys() >= {"stream", "epoch", "partition", "offset", "reason", "raw"}
    assert [(row["stream"], row["offset"]) for row in aside] == [("s", 1), ("s", 2)]
    assert json.loads(fraction["raw"]) == {"name": "Bo", "unit_count": "1.9", "paid": "true"}
    assert "not a whole number" in fraction["reason"]
    assert short["raw"] == "Cy,1" and "header" in short["reason"]
    assert events(project) == EVENTS
    project.run("recompute")
    assert project.sql('SELECT * FROM system.set_aside ORDER BY "offset"', read="batch") == aside


def test_exclude_sets_aside_past_and_future_events_and_can_be_lifted(project):
    stream(project)
    project.ingest("s", EVENTS)
    stream(project, options="exclude = 'name = ''Ann'''")
    project.ingest("s", [{"name": "Ann", "unit_count": 1}, {"name": None, "unit_count": 2}])
    assert [event["unit_count"] for event in events(project)] == [12, 2]
    assert project.value("SELECT count(*) FROM system.set_aside WHERE reason LIKE '%exclude%'") == 2
    stream(project)
    assert [event["unit_count"] for event in events(project)] == [12, 2, 1, -7]


def test_warnings_name_what_a_file_lacks_or_what_was_passed_over(project):
    stream(project)
    contents = {
        "whole.csv": CLEAN,
        "sparse.jsonl": '{"name": "Bo"}\n{"unit_count": 1, "paid": null}\n',
        "narrow.csv": "name,unit_count\nCy,2\n",
        "titled.csv": "Sales\n" + CLEAN,
        "empty.csv": "",
    }
    files = [project.write(name, content) for name, content in contents.items()]
    narrow, titled, empty = project.run("ingest", "s", *files).stderr.splitlines()
    assert "narrow.csv has no field for `paid`" in narrow
    assert "titled.csv" in titled and "above the header" in titled
    assert "empty.csv has no rows" in empty
    assert project.sql("SELECT paid FROM s WHERE name = 'Cy'") == [{"paid": None}]


@pytest.mark.parametrize("layout", ["name\n%s\n", '\n{"name": "%s"}\n'], ids=["csv", "jsonl"])
def test_a_record_may_be_as_large_as_the_limit(project, layout):
    stream(project, "name TEXT")
    message = project.refusal("ingest", "s", "-", stdin=layout % ("x" * (RECORD_LIMIT + 1)))
    assert "line 2" in message and f"limit of {RECORD_LIMIT} bytes" in message
    project.run("ingest", "s", "-", stdin=layout % ("x" * (RECORD_LIMIT - 12)))
    assert project.value("SELECT octet_length(name) FROM s") == RECORD_LIMIT - 12

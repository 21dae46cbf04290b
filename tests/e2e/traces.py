"""Looks for values in everything that Brackish stores, after undoing each compression and encoding.

A file of a kind that is not known here fails the search, so that a new format cannot hide a value.
"""

import base64
import binascii
import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import PurePath

import pyarrow as pa
import pyarrow.parquet as pq

# A packed block is a checksum, the size of the content, and that content in LZ4.
CHECKSUM_BYTES, SIZE_BYTES = 8, 4
PACKED = {".rows", ".runs", ".shard", ".list", ".model"}
SQLITE_PAGES = {".sqlite", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal"}
SMALL_SIZE = re.compile(rb"(?=[^\0].[\0-\x0f]\0)", re.DOTALL)
ARROW_MESSAGE = re.compile(rb"(?=\xff\xff\xff\xff..\0\0)", re.DOTALL)


def inflate(data, at, into):
    """Decodes the size and LZ4 block at `at`, and returns where they end. What precedes an error stays in `into`."""

    def length(count):
        nonlocal at
        has_more = count == 15
        while has_more:
            count += data[at]
            has_more = data[at] == 255
            at += 1
        return count

    size = int.from_bytes(data[at : at + SIZE_BYTES], "little")
    at += SIZE_BYTES
    while True:
        token = data[at]
        at += 1
        literals = length(token >> 4)
        into += data[at : at + literals]
        at += literals
        if len(into) == size and at <= len(data):
            return at
        distance = data[at] | data[at + 1] << 8
        at += 2
        count = length(token & 15) + 4
        if not 0 < distance <= len(into) or len(into) + count > size:
            raise ValueError("this is not LZ4")
        start = len(into) - distance
        into += (into[start : start + count] * (count // distance + 1))[:count]


def of_packed(data):
    """One block, or several in a row."""
    at = 0
    while at < len(data):
        content = bytearray()
        at = inflate(data, at + CHECKSUM_BYTES, content)
        yield from of_bytes(bytes(content))


def of_pages(data):
    """SQLite's free pages and its write-ahead file have blocks, or their beginnings, that no query returns."""
    yield data
    for size in SMALL_SIZE.finditer(data):
        content = bytearray()
        with suppress(ValueError, IndexError):
            inflate(data, size.start(), content)
        yield content


def of_arrow(table):
    yield from of_value(table.schema.metadata)
    for column in table.columns:
        for chunk in column.chunks:
            # A dictionary may have entries that no row uses.
            values = chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk
            if not pa.types.is_temporal(values.type):
                yield from of_value(values.to_pylist())


def of_parquet(data):
    yield data
    footer = pq.read_metadata(pa.BufferReader(data))
    yield from of_value([footer.metadata, footer.to_dict()])
    texts = [column.path for column in footer.schema if column.physical_type == "BYTE_ARRAY"]
    yield from of_arrow(pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts).read(use_threads=False))


def of_bytes(data):
    """Of any kind, such as a cell's."""
    yield data
    if data.startswith(b"PAR1"):
        yield from of_parquet(data)
    if len(data) > CHECKSUM_BYTES + SIZE_BYTES:
        with suppress(ValueError, IndexError):
            yield from of_packed(data)
    if data.startswith((b"{", b"[", b'"')):
        with suppress(ValueError):
            yield from of_value(json.loads(data))
    for message in ARROW_MESSAGE.finditer(data):
        # Only a stream's first message opens.
        with suppress(pa.ArrowException, OSError):
            yield from of_arrow(pa.ipc.open_stream(data[message.start() :]).read_all())


def of_value(value):
    """A row, a cell, or a JSON document."""
    if isinstance(value, dict):
        yield from of_value(list(value.items()))
    elif isinstance(value, list | tuple):
        if value and all(type(item) is int and 0 <= item < 256 for item in value):
            yield bytes(value)
        for item in value:
            yield from of_value(item)
    elif isinstance(value, bytes):
        yield from of_bytes(value)
    elif isinstance(value, str):
        yield from of_bytes(value.encode(errors="replace"))
        for word in re.findall(r"(?:[0-9a-fA-F]{2}){4,}", value):
            yield from of_bytes(bytes.fromhex(word))
        for word in re.findall(r"[\w+/-]{11,}", value, re.ASCII):
            with suppress(binascii.Error):
                yield from of_bytes(base64.urlsafe_b64decode(word + "=="))
    elif value is not None:
        yield str(value).encode()


def of_file(name, data):
    yield name.encode()
    suffix = PurePath(name).suffix
    if suffix == ".parquet":
        yield from of_parquet(data)
    elif suffix in PACKED:
        yield from of_packed(data)
    elif suffix == ".arrow":
        yield data
        yield from of_arrow(pa.ipc.open_stream(data).read_all())
    elif suffix in SQLITE_PAGES:
        yield from of_pages(data)
    elif suffix == ".json" or name.endswith("_last_checkpoint"):
        yield data
        yield from of_value([json.loads(line) for line in (data.splitlines() if "_delta_log" in name else [data])])
    elif suffix == ".log" or name == "catalog/conditional-writes":
        yield from of_value(data.decode())
    else:
        assert not data, f"{name} is of an unknown kind"


def of_tables(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=60)) as database:
        for [table] in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            yield from of_value(database.execute(f"SELECT * FROM {table}").fetchall())


def in_project(project):
    """Pairs of a place's name and its decoded parts, for the data folder and the servers' logs."""
    for path in [*sorted(project.data.rglob("*")), *project.folder.glob("*.log")]:
        name = str(path.relative_to(project.folder)).removeprefix("data/")
        try:
            data = path.read_bytes()
        except (IsADirectoryError, FileNotFoundError):
            continue
        yield name, of_file(name, data)
        if path.suffix == ".sqlite":
            yield f"rows of {name}", of_tables(path)


def in_bucket(s3, bucket, prefix):
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/"):
        for key in (listed["Key"] for listed in page.get("Contents", [])):
            name = key.removeprefix(f"{prefix}/")
            with suppress(s3.exceptions.NoSuchKey):
                yield name, of_file(name, s3.get_object(Bucket=bucket, Key=key)["Body"].read())


def in_keyspace(session, keyspace):
    for [table] in session.execute("SELECT table_name FROM system_schema.tables WHERE keyspace_name = %s", [keyspace]):
        yield (
            f"cassandra/{table}",
            of_value([list(row) for row in session.execute(f"SELECT * FROM {keyspace}.{table}")]),
        )


def in_topic(topic):
    yield f"kafka/{topic.name}", of_value([[one.key(), one.value(), one.headers()] for one in topic.read()])


def find(values, *stores):
    """The places that have any of the values, in any case. Of an address, the part before the @ is enough."""
    wanted = re.compile(b"|".join(re.escape(value.partition("@")[0].encode()) for value in values), re.IGNORECASE)
    # Every part is decoded even after a find, so that one which cannot be read never passes.
    return sorted(name for store in stores for name, parts in store if sum(bool(wanted.search(part)) for part in parts))

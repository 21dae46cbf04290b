"""The two sides of a comparison. Both are asked over PostgreSQL's protocol, and answer in its text format."""

import json
import secrets
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
import tables
from harness import Project
from psycopg import pq


@dataclass
class Answer:
    error: str | None = None
    names: list = field(default_factory=list)
    oids: list = field(default_factory=list)
    rows: list = field(default_factory=list)


class Side:
    def __init__(self, address):
        self.connection = psycopg.connect(address, autocommit=True)

    def ask(self, sql):
        result = self.connection.pgconn.exec_(sql.encode())
        if result.status != pq.ExecStatus.TUPLES_OK:
            assert self.connection.pgconn.status == pq.ConnStatus.OK, f"the connection ended on: {sql}"
            return Answer(error=result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY).decode())
        columns = range(result.nfields)
        cells = ([result.get_value(row, column) for column in columns] for row in range(result.ntuples))
        return Answer(
            names=[result.fname(column).decode() for column in columns],
            oids=[result.ftype(column) for column in columns],
            rows=[[cell if cell is None else cell.decode() for cell in row] for row in cells],
        )


@contextmanager
def postgres(services):
    """A new database with the tables, on the server that `infra/services up postgres --dir SERVICES` started."""
    server = json.loads((Path(services) / "services.json").read_text())["postgres"]
    address = "postgres://{user}:{password}@{host}:{port}/".format(**server)
    name = f"dialect_{secrets.token_hex(4)}"
    with psycopg.connect(address + server["database"], autocommit=True) as admin:
        # Text sorts by its characters' codes, and has Unicode's upper and lower case.
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'")
        side = Side(address + name)
        try:
            side.connection.execute("SET TimeZone = 'UTC'; SET jit = off")
            for table, rows in tables.ROWS.items():
                columns = ", ".join(f"{column} {kind}" for column, (kind, _) in tables.COLUMNS.items())
                side.connection.execute(f"CREATE TABLE {table} ({columns})")
                load = f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s::json)"
                side.connection.execute(load, [tables.as_json(rows)])
            yield side
        finally:
            side.connection.close()
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def project_with(folder, views="", keyed=()):
    project = Project(folder)
    project.write("r.jsonl", tables.lines(tables.ROWS["r"]))
    project.write("project.sql", tables.definitions(keyed) + views)
    return project


@contextmanager
def brackish(project, keyed=()):
    """Serves an applied project, with half of each stream's rows before the cut and half after it."""
    server = project.up("speed,serving")
    try:
        for half in (0, 1):
            for stream in ("a", "b"):
                body = tables.lines(tables.events(stream, half, stream in keyed)).encode()
                written = server.post(f"/v1/streams/{stream}/events", data=body)
                assert written.status_code == 200, written.text
            if half == 0:
                project.run("recompute")
        side = Side(server.pg + "?options=-c%20brackish.read%3Dstrong")
        with side.connection:
            yield side
    finally:
        project.close()

"""The command line: starting a project, printing answers, exit statuses, settings, signals and terminals."""

import csv
import io
import json
import os
import pty
import select
import shlex
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from harness import PATIENCE, Project, binary, wait_until

SQL = """
    CREATE STREAM sales (at TIMESTAMP, shop TEXT, amount DECIMAL(6,2), tags TEXT[]) WITH (event_time = 'at');
    CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop;
"""
EVENTS = [
    {"at": "2025-03-01T09:00:00Z", "shop": 'Zoë\'s, "the"\nshop', "amount": 1.5, "tags": ["x", None]},
    {"at": "2025-03-02T09:00:00.250Z", "shop": "b", "amount": None, "tags": None},
]
ALL = "SELECT * FROM sales ORDER BY at"


@pytest.fixture
def shop(project):
    project.apply(SQL)
    project.ingest("sales", EVENTS)
    return project


def printed(project, format, query=ALL):
    command = project.command("sql", "--format", format, query)
    return subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout


class Terminal:
    def __init__(self, keyboard, process):
        self.keyboard, self.process, self.screen = keyboard, process, b""

    def type(self, keys, *replies):
        os.write(self.keyboard, keys.encode())
        for reply in replies:
            self.expect(reply)

    def expect(self, text):
        """Waits for the text, and forgets the screen up to its end."""

        def shown():
            # Reading fails once the command has ended.
            with suppress(OSError):
                while select.select([self.keyboard], [], [], 0)[0] and (more := os.read(self.keyboard, 4096)):
                    self.screen += more
            return text.encode() in self.screen

        wait_until(shown, f"{text!r} on the terminal")
        self.screen = self.screen.split(text.encode(), 1)[1]


@contextmanager
def terminal(project, *arguments, **streams):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, **streams}
    env = {**project.env, "TERM": "xterm"}
    with subprocess.Popen(project.command(*arguments), env=env, start_new_session=True, **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)


def test_the_steps_that_init_prints_work(tmp_path):
    def run(*arguments):
        done = subprocess.run([binary(), *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout

    steps = [shlex.split(line) for line in run("init", "Ann's shop").splitlines()[1:]]
    assert [step[3] for step in steps] == ["apply", "ingest", "sql"]
    assert "19.90" in [run(*step[1:]) for step in steps][-1]


def test_init_overwrites_nothing(project):
    mine = [project.write(name, "mine") for name in (".gitignore", "sample.csv")]
    project.run("init")
    mine.append(project.write("events.sql", "mine"))
    assert "already has" in project.refusal("init")
    assert [file.read_text() for file in mine] == ["mine"] * 3


def test_the_text_formats(shop):
    assert json.loads(printed(shop, "json")) == EVENTS
    assert [json.loads(line) for line in printed(shop, "jsonl").splitlines()] == EVENTS
    assert list(csv.reader(io.StringIO(printed(shop, "csv").decode()))) == [
        ["at", "shop", "amount", "tags"],
        [EVENTS[0]["at"], EVENTS[0]["shop"], "1.50", '["x",null]'],
        [EVENTS[1]["at"], "b", "", ""],
    ]
    table = shop.run("sql", "SELECT * FROM totals WHERE shop = 'b'").stdout
    assert [line for line in table.splitlines() if "-" not in line] == ["| shop | total |", "| b    | NULL  |"]
    assert b"\x1b" not in printed(shop, "table", "SELECT chr(27) || '[2J' AS text")


def test_parquet_keeps_the_types(shop):
    first, _ = pq.read_table(io.BytesIO(printed(shop, "parquet"))).to_pylist()
    assert first == {**EVENTS[0], "at": datetime(2025, 3, 1, 9, tzinfo=UTC), "amount": Decimal("1.50")}


def test_an_empty_answer_is_well_formed(shop):
    query = "SELECT shop, total FROM totals WHERE total > 99"
    assert [printed(shop, format, query) for format in ("json", "jsonl", "csv")] == [b"[]\n", b"", b"shop,total\n"]
    assert pq.read_table(io.BytesIO(printed(shop, "parquet", query))).column_names == ["shop", "total"]


@pytest.mark.parametrize("format", ["csv", "json", "jsonl", "parquet"])
def test_what_sql_prints_ingest_reads_back(shop, format):
    shop.run("ingest", "sales", "-", stdin=printed(shop, format))
    assert shop.sql(ALL) == [EVENTS[0]] * 2 + [EVENTS[1]] * 2


def test_a_script_on_standard_input_runs_until_a_statement_fails(shop):
    script = "\ufeff-- one; two\r\nSELECT 'é;' AS a;\r\n\r\nSELECT count(*) AS b\nFROM sales; -- done\n"
    output = '{"a":"é;"}\n{"b":2}\n'
    assert shop.run("sql", "--format", "jsonl", stdin=script).stdout == output
    failed = shop.run("sql", "--format", "jsonl", stdin=script + "SELECT nothing; SELECT 3", status=1)
    assert failed.stdout == output and "nothing" in failed.stderr


def test_sql_changes_nothing_and_reaches_no_file(shop):
    private, target = shop.write("private.csv", "a\nhidden\n"), shop.folder / "copy.csv"
    for statement in [
        "CREATE TABLE t AS SELECT 1",
        "SELECT * INTO t FROM sales",
        "DROP VIEW totals",
        "DELETE FROM sales",
        "EXPLAIN ANALYZE INSERT INTO sales SELECT * FROM sales",
        "SET datafusion.execution.batch_size = 1",
        f"COPY sales TO '{target}'",
        f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{private}'",
    ]:
        assert "only queries" in shop.refusal("sql", statement), statement
    shop.refusal("sql", f"EXPLAIN ANALYZE COPY sales TO '{target}'")
    for source in (f"'{private}'", f"read_csv('{private}')"):
        assert "hidden" not in shop.refusal("sql", f"SELECT * FROM {source}")
    assert not target.exists() and shop.sql(ALL) == EVENTS


def test_results_go_to_standard_output_and_messages_to_standard_error(shop):
    for command in ("apply", "sql 'SELECT 1'", "status", "recompute", "vacuum --dry-run", "--help", "--version"):
        done = shop.run(*shlex.split(command))
        assert done.stdout and not done.stderr, command
    weak = shop.run("sql", "--read", "batch", "--format", "json", ALL)
    assert json.loads(weak.stdout) == EVENTS and "generation" in weak.stderr
    failures = ["ingest absent -", "sql 'SELECT 1 / 0' --format csv", "sql 'SELECT 1' --read generation:99"]
    misuses = ["", "launch", "ingest sales", "ingest sales - --encoding morse", "sql --read soon", "up --role chef"]
    for status, commands in [(1, failures), (2, misuses)]:
        for command in commands:
            done = shop.run(*shlex.split(command), status=status)
            assert done.stderr and not done.stdout, command


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_reader_that_leaves_early_is_no_error(shop, format):
    command = shop.command("sql", "--format", format, "SELECT * FROM range(500000)")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait(PATIENCE)) == (b"", 0)


def test_a_folder_that_is_not_ready_is_told_the_next_step_and_left_alone(project):
    for command in ("apply", "status", "recompute"):
        assert "brackish init" in project.refusal(command)
    file = project.write("project.sql", SQL)
    assert "brackish apply" in project.refusal("sql", "SELECT 1")
    assert list(project.folder.iterdir()) == [file]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('[batch]\nrecompute_evry = "1m"', "recompute_evry"),
        ("[bacth]", "bacth"),
        ('[batch]\nrecompute_every = "soon"', "recompute_every"),
        ('[batch]\nrecompute_every = "0s"', "more than zero"),
        ("[batch]\nrecompute_every = 10m", "line 2"),
        ('[batch]\nrecompute_every = "${BRACKISH_NEVER_SET}"', "BRACKISH_NEVER_SET is not set"),
    ],
)
def test_wrong_settings_are_refused(project, settings, cause):
    project.write("project.sql", SQL)
    project.write("brackish.toml", settings)
    message = project.refusal("apply")
    assert "brackish.toml" in message and cause in message, message


def test_settings_read_the_environment(shop):
    shop.write("brackish.toml", '\ufeff[limits]\r\nquery_memory = "${MEMORY} KiB"\r\n')
    query = "SELECT count(*) FROM range(100000) a JOIN range(100000) b ON a.value + 1 = b.value"
    shop.env["MEMORY"] = "64"
    assert "query_memory" in shop.refusal("sql", query)
    shop.env["MEMORY"] = "640000"
    assert shop.value(query) == 99_999


def test_up_applies_the_files_only_to_an_empty_catalog(project):
    project.write("project.sql", SQL)
    for _ in range(2):
        server = project.up()
        assert server.sql("SELECT * FROM totals") == []
        server.stop()
    assert "differ" not in server.log.read_text()
    project.write("project.sql", SQL.replace("totals", "sums"))
    server = project.up()
    assert "differ" in server.log.read_text()
    assert [view["name"] for view in server.get("/v1/status").json()["views"]] == ["totals"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_signal_stops_up_cleanly(project, how):
    project.apply(SQL)
    server = project.up()
    server.write("sales", EVENTS)
    assert server.stop(how) == 0
    assert project.sql(ALL) == EVENTS


@pytest.mark.parametrize("name", ["my shop", "100%", "a%20b", "#1?", "Zoë 東京", "[a]*"])
def test_a_project_works_in_any_folder_and_can_be_moved(tmp_path, name):
    project = Project(tmp_path / name)
    project.apply(SQL)
    for event in EVENTS:
        project.ingest("sales", [event])
        project.run("recompute")
    project.run("vacuum")
    assert project.sql(ALL, "batch") == EVENTS
    assert list(tmp_path.iterdir()) == [project.folder]
    moved = Project(project.folder.rename(tmp_path / "moved"))
    moved.run("recompute", "--full")
    assert moved.sql(ALL, "batch") == EVENTS


def test_ingest_shows_progress_on_a_terminal_and_keeps_it_out_of_the_result(shop):
    file = shop.write("sales.csv", "at,shop,amount,tags\n" + "2025-03-01,a,1,\n" * 50_000)
    with terminal(shop, "ingest", "sales", file, stdout=subprocess.PIPE) as user:
        user.expect("Reading [")
        user.expect("left")
        assert user.process.stdout.read().startswith(b"Appended 50,000 records")
        assert user.process.wait(PATIENCE) == 0


def test_the_prompt_takes_several_lines_survives_mistakes_and_sees_new_events(shop):
    with terminal(shop, "sql") as user:
        user.expect("brackish> ")
        user.type("SELECT 1000 + count(*)\r", "... ")
        user.type("FROM sales;\r", "| 1002", "brackish> ")
        user.type("SELECT nothing;\r", "error:", "brackish> ")
        user.type("SELECT abandoned\r", "... ")
        user.type("\x03", "brackish> ")
        shop.ingest("sales", EVENTS)
        user.type("SELECT 1000 + count(*) FROM sales;\r", "| 1004", "brackish> ")
        user.type("\x04")
        assert user.process.wait(PATIENCE) == 0

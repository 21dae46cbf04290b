"""Times `erase` beside `replay` on generated visits, and checks the archive's files and the views with DuckDB."""

import argparse
import hashlib
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import report
from processes import Cost, measure, measure_apart

STREAM = """
CREATE STREAM visits (id BIGINT, seen TIMESTAMP, email TEXT, page TEXT, country TEXT, millis BIGINT)
WITH (event_time = 'seen', subject = 'email');
"""
# Both engines take these as they are.
VIEWS = {
    "pages": "SELECT CAST(seen AS DATE) AS day, page, count(*) AS n, sum(millis) AS millis FROM visits GROUP BY 1, 2",
    "visitors": "SELECT CAST(seen AS DATE) AS day, country, count(DISTINCT email) AS people FROM visits GROUP BY 1, 2",
    "people": "SELECT email, count(*) AS n, max(millis) AS longest FROM visits GROUP BY 1",
}
DAYS = 30
VISITS_A_PERSON = 20
# People come and go: this many are active at any moment.
ACTIVE_PEOPLE = 1000
# Subjects are drawn from the people who had left by this share of the visits. Drawn from everyone, a thousand would
# be in every archive file, and nothing would show that the other files are left alone.
LEFT_BY = 0.95
TARGET_REPLAYS = 1.5


@dataclass(frozen=True)
class Run:
    replay: Cost
    erase: Cost
    records: int
    files: int
    rewritten: int


def generate(db: duckdb.DuckDBPyConnection, events: int, file: Path) -> None:
    db.execute(f"""
        CREATE TABLE generated AS
        SELECT id,
               TIMESTAMP '2025-03-01' + to_milliseconds(id * {DAYS * 86_400_000} // {events}) AS seen,
               'person.' || person || '@mail' || person % 40 || '.example' AS email,
               '/articles/' || hash(id, 'page') % 200 AS page,
               ['BR', 'DE', 'FR', 'GB', 'IN', 'JP', 'NG', 'US'][1 + person % 8] AS country,
               (hash(id, 'millis') % 60000)::BIGINT AS millis
        FROM (SELECT id, id // {VISITS_A_PERSON} + (hash(id) % {ACTIVE_PEOPLE})::BIGINT AS person
              FROM range({events}) AS ids(id));
        CREATE TABLE erased (email TEXT);
        CREATE VIEW visits AS FROM generated ANTI JOIN erased USING (email);
    """)
    db.table("generated").write_csv(str(file))


def draw_subjects(db: duckdb.DuckDBPyConnection, count: int, events: int, file: Path) -> None:
    """Fills the table `subjects` with people who are not yet erased, and writes them to the file."""
    db.execute(f"""
        CREATE OR REPLACE TABLE subjects AS
        SELECT email FROM visits GROUP BY email HAVING max(id) < {events * LEFT_BY} ORDER BY hash(email) LIMIT {count}
    """)
    if len(db.table("subjects")) < count:
        sys.exit(f"{events:,} events have too few people for {count:,} subjects in each run")
    db.table("subjects").write_csv(str(file), header=False)


def digests(archive: Path) -> dict[str, bytes]:
    """Of every data file on the disk, whether or not the Delta log lists it."""
    return {str(file): hashlib.sha256(file.read_bytes()).digest() for file in archive.glob("hour=*/*.parquet")}


def subjects_records(db: duckdb.DuckDBPyConnection, files: list[str]) -> dict[str, int]:
    """How many records of the subjects each file has, if it has any."""
    query = """
        SELECT filename, count(*) FROM read_parquet(?, filename = true)
        WHERE json_extract_string(decode(value), '$.email') IN (FROM subjects) GROUP BY 1
    """
    return dict(db.execute(query, [files]).fetchall())


def check_files(before: dict[str, bytes], after: dict[str, bytes], holding: set[str]) -> None:
    faults = {
        "held a subject, and are still there": holding & after.keys(),
        "held no subject, and were removed or changed": {
            file for file in before.keys() - holding if after.get(file) != before[file]
        },
    }
    for fault, files in faults.items():
        if files:
            sys.exit(f"these archive files {fault}: {', '.join(sorted(files))}")
    if (added := len(after.keys() - before.keys())) != len(holding):
        sys.exit(f"{report.count(added, 'archive file')} took the place of {len(holding)}")


def check_views(db: duckdb.DuckDBPyConnection, brackish: list[str | Path], file: Path) -> None:
    for name, query in VIEWS.items():
        measure([*brackish, "sql", "--read", "strong", "--format", "csv", f"SELECT * FROM {name}"], file)
        expected = db.sql(f"SELECT COLUMNS(*)::TEXT FROM ({query})").fetchall()
        if sorted(db.read_csv(str(file), header=True, all_varchar=True).fetchall()) != sorted(expected):
            sys.exit(f"the view `{name}` differs from DuckDB's over the visits of everyone else")


def run_once(db: duckdb.DuckDBPyConnection, brackish: list[str | Path], folder: Path) -> Run:
    archive = folder / "data/archive/visits"
    replay = measure_apart([*brackish, "replay"])
    before = digests(archive)
    held = subjects_records(db, list(before))
    records = sum(held.values())
    if records != len(db.sql("FROM visits SEMI JOIN subjects USING (email)")):
        sys.exit("the archive does not have each visit of the subjects once")

    erase = measure_apart([*brackish, "erase", "--from", folder / "subjects.csv"])
    after = digests(archive)
    check_files(before, after, set(held))
    if left := subjects_records(db, list(after.keys() - before.keys())):
        sys.exit(f"these new archive files hold a subject: {', '.join(sorted(left))}")
    db.execute("INSERT INTO erased FROM subjects")
    check_views(db, brackish, folder / "view.csv")
    return Run(replay, erase, records, len(before), len(held))


def compare(binary: Path, folder: Path, events: int, subjects: int, repeats: int) -> list[Run]:
    brackish: list[str | Path] = [binary, "-C", folder]
    views = "".join(f"CREATE MATERIALIZED VIEW {name} AS {query};\n" for name, query in VIEWS.items())
    (folder / "visits.sql").write_text(STREAM + views)
    runs = []
    with duckdb.connect(folder / "reference.duckdb", config={"memory_limit": "1GB"}) as db:
        db.execute("SET enable_progress_bar = false")
        print("generating and loading", file=sys.stderr)
        generate(db, events, folder / "visits.csv")
        measure([*brackish, "apply"])
        measure([*brackish, "ingest", "visits", folder / "visits.csv"])
        (folder / "visits.csv").unlink()
        measure([*brackish, "recompute"])
        for number in range(1, repeats + 1):
            print(f"run {number} of {repeats}", file=sys.stderr)
            draw_subjects(db, subjects, events, folder / "subjects.csv")
            runs.append(run_once(db, brackish, folder))
    return runs


def table(events: int, subjects: int, runs: list[Run]) -> str:
    ratios = [run.erase.seconds / run.replay.seconds for run in runs]
    rows = [
        report.Row("`replay`", [run.replay.seconds for run in runs], "s"),
        report.Row("`erase`", [run.erase.seconds for run in runs], "s"),
        report.Row("`erase` against `replay`", ratios, "times", at_most=TARGET_REPLAYS),
        report.Row("Erased", [run.records for run in runs], "records"),
        report.Row("The archive", [run.files for run in runs], "files"),
        report.Row("Of those, rewritten", [run.rewritten for run in runs], "files"),
        report.Row("Peak memory: `replay`", [run.replay.peak_bytes / report.MIB for run in runs], "MiB"),
        report.Row("Peak memory: `erase`", [run.erase.peak_bytes / report.MIB for run in runs], "MiB"),
    ]
    title = f"### {subjects:,} subjects among {events:,} generated events, {report.count(len(runs), 'run')}"
    return "\n".join([title, "", *report.HEAD, *map(str, rows)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run erasure", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="where to work, on a disk (default: the cache)")
    parser.add_argument("--events", type=int, default=10_000_000, metavar="N", help="(default: %(default)s)")
    parser.add_argument("--subjects", type=int, default=1000, metavar="N", help="in each run (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="(default: %(default)s)")
    options = parser.parse_args()
    if min(options.events, options.subjects, options.runs) < 1:
        parser.error("events, subjects and runs must be 1 or more")
    # Unwinds as Ctrl-C does, which ends the child and removes the folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(report.machine(options.binary), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch) as scratch:
        runs = compare(options.binary, Path(scratch), options.events, options.subjects, options.runs)
        print(table(options.events, options.subjects, runs), flush=True)
    print("\nOnly the files that held a subject were replaced, and every view equalled DuckDB's after each erasure.")


if __name__ == "__main__":
    main()

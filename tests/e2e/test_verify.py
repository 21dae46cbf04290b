"""`verify` finds what is planted, and raises no false alarm."""

import json
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from background import Writer, repeating
from documents import forge
from harness import Project, wait_until
from restoring import define
from sales import SQL, daily, files, sales, status, store_links

CLEAN = "what is served equals the archive"
EVENTS = sales(0, 200)
# One event differs in the generation's half, and one in the links' half.
TWIN = [event | {"amount": event["amount"] + 1000 * (event["id"] in (3, 120))} for event in EVENTS]


def halfway(folder, events):
    """Half of the events are in a generation, and the other half in the log and in stored links."""
    with closing(Project(folder)) as project:
        define(project, SQL.replace("dedup_key", "exclude = 'amount < 0', dedup_key"))
        project.ingest("sales", [*events[:100], {"id": "bad"}, events[0]], "--keep-bad")
        project.run("recompute")
        excluded = [event | {"amount": -1} for event in sales(500, 503)]
        project.ingest("sales", [*events[100:], events[1], *excluded])
        store_links(project)
    return project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return halfway(tmp_path_factory.mktemp("original"), EVENTS)


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return halfway(tmp_path_factory.mktemp("twin"), TWIN)


@pytest.fixture
def copy(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def manifest_path(project):
    return max((project.data / "generations").glob("*.json"))


def manifest(project):
    return json.loads(manifest_path(project).read_text())


def change_links(project, sql, rows=((),)):
    with closing(sqlite3.connect(project.data / "links.sqlite")) as links, links:
        assert links.executemany(sql, rows).rowcount > 0


def findings(project):
    done = project.run("verify", status=1)
    assert CLEAN not in done.stdout and "verification failed" in done.stderr, done.stderr
    return done.stdout


def problems(report):
    return [line for line in report.splitlines() if line.startswith("PROBLEM")]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_sound_project_has_a_ledger_that_adds_up_and_nothing_is_changed(copy):
    before = files(copy.data / "archive"), manifest(copy)
    report = copy.run("verify").stdout
    ledger = "Stream sales: 206 records = 200 events + 1 bad + 2 duplicate + 3 excluded"
    assert f"{ledger}; {len(before[0])} archive files read" in report
    for line in ["View daily: 6 rows, as served", "View middle: 1 row, as served", "View towns: 2 rows, as served"]:
        assert line in report.splitlines()
    assert CLEAN in report
    assert (files(copy.data / "archive"), manifest(copy)) == before
    assert files(copy.data / "scratch", "*") <= {copy.data / "scratch/recompute.lock"}


DERIVED = {
    "batch view": lambda project: min(fold["Ok"]["file"]["path"] for fold in manifest(project)["folds"].values()),
    "model": lambda project: next(iter(manifest(project)["models"].values()))["Ok"]["path"],
    "list of files": lambda project: manifest(project)["streams"]["sales"]["files"]["path"],
    "events": lambda project: min(files(project.data / "events")).relative_to(project.data),
    "set-aside records": lambda project: min(files(project.data / "generations")).relative_to(project.data),
}
HARMS = {"damaged": flip_a_bit, "missing": lambda path: path.unlink()}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", DERIVED)
def test_a_harmed_file_of_a_generation_is_named_with_a_remedy_that_works(copy, kind, harm):
    path = DERIVED[kind](copy)
    HARMS[harm](copy.data / path)
    [problem] = problems(findings(copy))
    assert f"{path} is {harm}" in problem
    copy.run(*re.search("`brackish (.*?)`", problem)[1].split())
    copy.run("verify")


@pytest.mark.parametrize("harm", HARMS)
def test_each_harmed_file_of_the_archive_is_named(copy, original, harm):
    paths = [path.relative_to(copy.data) for path in sorted(files(copy.data / "archive"))[:2]]
    for path in paths:
        HARMS[harm](copy.data / path)
    report = findings(copy)
    assert problems(report) == [f"PROBLEM: the file {path} is {harm}; restore it from a backup" for path in paths]
    assert "as served" not in report

    for path in paths:
        shutil.copy(original.data / path, copy.data / path)
    copy.run("verify")


def test_an_archive_that_lost_its_last_commit_is_caught(copy):
    max(copy.data.glob("archive/sales/_delta_log/*.json")).unlink()
    assert "the archive of `sales` ends before the generation's cut" in findings(copy)


def test_what_only_a_rollback_needs_is_checked_too(copy):
    [table] = files(copy.data / "catalog")
    for town in ("Bergen", "Turku"):
        copy.write("shops.csv", f"shop,town\na,{town}\n")
        copy.run("apply")
    revision = copy.write("data/catalog/revisions/0000000002.json", '{"form')
    table.unlink()
    report = findings(copy)
    assert len(problems(report)) == 2
    assert all(str(path.relative_to(copy.data)) in report for path in (table, revision))


def test_a_damaged_link_is_named_although_the_answers_go_round_it(copy):
    change_links(copy, "UPDATE links SET content = zeroblob(length(content)) WHERE number = 2")
    report = findings(copy)
    [problem] = problems(report)
    assert re.search(r"link of `sales` for epoch 1, partition 2, offsets \d+ to \d+ is damaged", problem)
    assert "DIFFERS" not in report
    copy.run("recompute")
    copy.run("verify")


def assert_names_the_difference(project, event):
    """The twin's version of one event is served."""
    [row] = [row for row in daily(EVENTS) if (row["day"], row["shop"]) == (event["sold"][:10], event["shop"])]
    report = findings(project)
    assert "View daily DIFFERS: the served answer has 1 row wrong, 0 missing and 0 too many" in report
    cells = ["changed", row["day"], row["shop"], row["sales"], row["sales"], row["amount"], row["amount"] + 1000]
    assert "|".join(map(str, cells)) in report.replace(" ", "")
    assert "View towns: 2 rows, as served" in report and problems(report) == []
    project.run("replay")
    project.run("verify")


def test_a_wrong_link_with_a_right_checksum_is_caught_by_its_rows(copy, twin):
    with closing(sqlite3.connect(twin.data / "links.sqlite")) as links:
        rows = links.execute("SELECT content, number, first, next FROM links").fetchall()
    change_links(copy, "UPDATE links SET content = ? WHERE number = ? AND first = ? AND next = ?", rows)
    assert_names_the_difference(copy, EVENTS[120])


def test_a_wrong_batch_view_with_a_right_checksum_is_caught_by_its_rows(copy, twin):
    shutil.copytree(twin.data / "generations/files", copy.data / "generations/files", dirs_exist_ok=True)
    forge(manifest_path(copy), manifest(copy) | {"folds": manifest(twin)["folds"]})
    assert_names_the_difference(copy, EVENTS[3])


def test_a_wrong_ledger_is_caught(copy):
    wrong = manifest(copy)
    wrong["streams"]["sales"]["counts"]["bad"] = 0
    forge(manifest_path(copy), wrong)
    [problem] = problems(findings(copy))
    assert re.search(r"served as 200 events \+ 0 bad .* records are 200 events \+ 1 bad", problem)


def test_a_lost_log_or_lost_generations_fail_with_the_next_step(copy):
    for file in copy.data.glob("log.sqlite*"):
        file.unlink()
    assert "the log of `sales` is gone" in findings(copy)
    shutil.rmtree(copy.data / "generations")
    assert "brackish replay" in copy.refusal("verify")


def test_it_is_clean_under_writes_recomputes_and_clean_up(project):
    often = "archive_every = '200ms'\nrecompute_every = '500ms'\nvacuum_every = '500ms'\nkeep_generations = 1\n"
    define(project, SQL, f"[batch]\n{often}grace = '30s'\n")
    server, seen = project.up(), []
    writer = Writer(server, 0)
    with repeating(writer) as wait_for_turns:
        for _ in range(4):
            wait_for_turns()
            at_least = writer.end
            report = project.run("verify").stdout
            records = int(re.search(r"([\d,]+) records = \1 events", report)[1].replace(",", ""))
            assert at_least <= records <= writer.end + 5
            seen.append(int(re.match(r"Generation (\d+)", report)[1]))
            wait_until(lambda: status(server)["generation"]["number"] > seen[-1], "a recompute")
    assert len(set(seen)) == 4


VIEWS = {
    "floats": "SELECT k, sum(x) AS s, avg(x) AS a, stddev(x) AS d, corr(x, n) AS c FROM s GROUP BY k",
    "floats_with_no_key": "SELECT avg(x) AS a, var(x) AS v FROM s GROUP BY n",
    "not_finite": "SELECT k, sum(x / 0.0) AS s, max(abs(x) / 0.0) AS m FROM s GROUP BY k",
    "decimals": "SELECT k, sum(CAST(n AS DECIMAL(9,2))) AS s, count(DISTINCT n) AS d FROM s GROUP BY k",
    "sketches": "SELECT approx_distinct(id) AS d, approx_percentile_cont(x, 0.9) AS p FROM s",
    "firsts_with_ties": "SELECT k, first_value(id ORDER BY n) AS f, last_value(id ORDER BY n) AS l FROM s GROUP BY k",
    "one_of_each": "SELECT DISTINCT ON (k) k, id FROM s ORDER BY k, n",
    "top_with_ties": "SELECT id, count(*) AS n FROM s GROUP BY id ORDER BY n DESC LIMIT 5",
    "top_events_with_ties": "SELECT id, k FROM s ORDER BY n LIMIT 5",
    "any_few": "SELECT id FROM s LIMIT 5",
    "equal_rows": "SELECT k, tags FROM s WHERE n = 1",
    "by_tag": "SELECT tag, count(*) AS n FROM s, unnest(tags) AS t (tag) GROUP BY tag",
    "by_day": "SELECT date_trunc('day', at AT TIME ZONE 'Europe/Oslo') AS day, count(*) AS n FROM s GROUP BY day",
    "with_table": "SELECT name, count(*) AS n FROM s LEFT JOIN names USING (k) GROUP BY name",
    "with_view": "SELECT k, a, rank() OVER (ORDER BY decimals.s) AS r FROM floats JOIN decimals USING (k)",
    "exact_median": "SELECT k, median(x) AS m FROM s GROUP BY k",
    "rolled_up": "SELECT k, n, count(*) AS events FROM s GROUP BY ROLLUP (k, n)",
    "two_streams": "SELECT k, count(*) AS n FROM s JOIN other USING (k) GROUP BY k",
    "no_rows": "SELECT k, count(*) AS n FROM s WHERE n < 0 GROUP BY k",
    "no_stream": "SELECT count(*) AS n FROM names",
}


def test_no_kind_of_view_raises_a_false_alarm(project):
    draw = random.Random(6)
    events = [
        {
            "id": number,
            "at": f"2025-03-0{1 + number % 2}T23:00:00Z",
            "k": draw.choice(["a", "b", "é", None]),
            "n": draw.randrange(4),
            "x": draw.gauss(0, 1) * 10 ** draw.randrange(6),
            "tags": draw.sample("pqr", draw.randrange(3)),
        }
        for number in range(1500)
    ]
    project.write("names.csv", "k,name\na,Ada\nb,Bo\n")
    views = VIEWS | {"failed": "SELECT sum(1 / n) AS total FROM s", "above_failed": "SELECT total + 1 AS t FROM failed"}
    project.apply(
        """CREATE STREAM s (id INT, at TIMESTAMP, k TEXT, n INT, x DOUBLE, tags TEXT[])
           WITH (event_time = 'at', dedup_key = 'id');
           CREATE STREAM other (k TEXT);
           CREATE TABLE names (k TEXT, name TEXT) WITH (file = 'names.csv');"""
        + "".join(f"CREATE MATERIALIZED VIEW {name} AS {query};" for name, query in views.items())
    )
    assert CLEAN in project.run("verify").stdout
    project.ingest("other", [{"k": "a"}, {"k": "b"}])
    project.ingest("s", events[:800])

    def assert_is_clean():
        report = project.run("verify", status=1).stdout
        assert set(re.findall(r"View (\w+): .* as served", report)) == set(VIEWS)
        assert sorted(re.findall(r"PROBLEM: (?:`(\w+)` fails.*zero)?", report)) == ["above_failed", "failed"]

    project.run("recompute")
    assert_is_clean()
    project.ingest("s", events[700:])
    store_links(project)
    assert_is_clean()


def test_differing_copies_in_two_partitions_raise_no_false_alarm_on_either_side_of_the_cut(project):
    # The second copies go to other partitions, since the stream has grown, and many of those are lower ones.
    for partitions, events in [(2, sales(0, 60)), (3, [event | {"amount": 0} for event in sales(30, 90)])]:
        project.apply(SQL.replace("dedup_key", f"partitions = {partitions}, dedup_key"))
        project.ingest("sales", events)
    for command in (["status"], ["recompute"], ["replay"]):
        project.run(*command)
        assert "120 records = 90 events + 0 bad + 30 duplicate" in project.run("verify").stdout

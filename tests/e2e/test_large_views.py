"""A view past `batch.view_memory` answers as one that is held in memory does."""

import pytest
from harness import Project
from readings import SQL, answers, assert_same, batch, load
from sales import files

CRAMPED = "[batch]\nview_memory = '16 KiB'\ngrace = '0s'\nkeep_generations = 1\n"


def shards(project):
    return files(project.data / "generations", "*.shard")


@pytest.fixture
def pair(project, tmp_path):
    roomy = Project(tmp_path / "roomy")
    for each, settings in (project, CRAMPED), (roomy, ""):
        each.apply(SQL, settings)
        load(each, 0, 3000)
        each.run("recompute")
    assert len(shards(project)) > 20
    assert not shards(roomy)
    return project, roomy


def test_every_kind_of_recompute_and_read_gives_the_same_rows(pair):
    project, roomy = pair
    assert_same(batch(project), batch(roomy))
    for each in pair:
        load(each, 3000, 4000)
    expected = answers(roomy.sql)
    assert_same(answers(project.sql), expected)
    assert "what is served equals the archive" in project.run("verify").stdout
    for command in ["recompute"], ["recompute", "--full"], ["replay"]:
        project.run(*command)
        project.run("vacuum")
        assert_same(batch(project), expected)
    assert [path.name for path in (project.data / "scratch").iterdir()] == ["recompute.lock"]

    project.write("brackish.toml", CRAMPED.replace("16 KiB", "64 MiB"))
    project.run("recompute", "--full")
    project.run("vacuum")
    assert not shards(project)
    assert_same(batch(project), expected)


def test_a_lookup_finds_groups_in_shards_in_links_and_in_both(pair):
    project, roomy = pair
    late = [{"id": -sensor, "at": "2025-03-02T12:00:00Z", "sensor": sensor, "level": 7} for sensor in (1, 500)]
    for each in pair:
        each.ingest("readings", late)
    server = project.up("speed,serving")
    for sensor, count in (1, 1), (2, 1), (500, 1), (501, 0):
        expected = roomy.sql(f"SELECT readings, total FROM sensors WHERE sensor = {sensor} AND day = '2025-03-02'")
        rows = server.get(f"/v1/views/sensors?sensor={sensor}&day=2025-03-02&read=strong").json()["rows"]
        assert [{"readings": row["readings"], "total": row["total"]} for row in rows] == expected
        assert len(rows) == count
    assert len(server.get("/v1/views/sensors?sensor=2").json()["rows"]) == len(
        roomy.sql("SELECT day FROM sensors WHERE sensor = 2")
    )


VISITS = """
CREATE STREAM visits (site TEXT, visitor BIGINT);
CREATE MATERIALIZED VIEW reach AS
SELECT site, count(DISTINCT visitor) AS visitors, count(*) AS n FROM visits GROUP BY 1;
CREATE MATERIALIZED VIEW total AS SELECT sum(visitors) AS visitors FROM reach;
"""


def test_distinct_values_that_outgrow_a_group_are_spread_under_a_running_server(project):
    project.apply(VISITS, CRAMPED)
    server = project.up("speed,serving")

    def visit(visitors):
        project.ingest("visits", [{"site": "a", "visitor": visitor} for visitor in visitors])

    def check(visitors, count):
        assert server.sql("SELECT visitors, n FROM reach", read="strong") == [{"visitors": visitors, "n": count}]
        assert server.sql("SELECT * FROM total", read="strong") == [{"visitors": visitors}]

    visit(range(100))
    project.run("recompute")
    assert "stage" not in project.run("explain", "reach").stdout
    visit(range(20_000))
    check(20_000, 20_100)
    project.run("recompute")
    assert "aggregate by site, visitor" in project.run("explain", "reach").stdout
    project.run("vacuum")
    before = shards(project)
    states = before | files(project.data / "generations", "*.rows")
    assert max(path.stat().st_size for path in states) < 16_384

    visit(range(19_990, 20_010))
    check(20_010, 20_120)
    project.run("recompute")
    check(20_010, 20_120)
    assert len(shards(project) - before) < len(before) / 5
    project.run("verify")


def test_a_damaged_shard_is_named_and_a_full_recompute_rebuilds_it(pair):
    project, roomy = pair
    project.run("vacuum")
    shard = max(shards(project), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    assert f"{shard.name} is damaged" in project.run("verify", status=1).stdout
    for each in pair:
        load(each, 3000, 3100)
        each.run("recompute", "--full")
    assert_same(batch(project), batch(roomy))


@pytest.mark.parametrize(
    ("line", "message"),
    [("view_memory = '2 GiB'", "view_memory must be from"), ("cluster = 'http://a:1'", "HOST:PORT")],
)
def test_a_setting_out_of_range_is_named(project, line, message):
    project.write("project.sql", SQL)
    project.write("brackish.toml", f"[batch]\n{line}\n")
    assert message in project.refusal("apply")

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

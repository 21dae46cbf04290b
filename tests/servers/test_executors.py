"""A scheduler and two executors, which share nothing with the project but S3."""

import re
import signal
import subprocess

import pytest
import requests
import shop
from generate import changes
from harness import PATIENCE, Project, Server, binary, wait_until
from readings import SQL, answers, assert_same, batch, load
from services import unique


class Cluster:
    def __init__(self, project, folder, storage):
        self.project, self.folder = project, folder
        self.address = "127.0.0.1:0"
        self.start_scheduler()
        self.settings = f'{storage}[batch]\ncluster = "{self.address}"\n'
        self.executors = []

    def start(self, command, name):
        server = Server(command, self.folder / f"{name}.log", serves=False)
        self.project.servers.append(server)
        server.address = server.process.stdout.readline().strip()
        assert server.address.startswith("127.0.0.1:"), server.log.read_text()
        return server

    def start_scheduler(self):
        self.scheduler = self.start([binary(), "scheduler", "--listen", self.address], "scheduler")
        self.address = self.scheduler.address

    def add(self, count, settings=None):
        for _ in range(count):
            name = f"executor-{len(self.executors)}"
            own = Project(self.folder / name)
            own.write("brackish.toml", settings or self.settings)
            self.executors.append(self.start(own.command("executor", "--slots", "1"), name))
        self.wait_for(len(self.executors))

    def wait_for(self, count):
        with requests.Session() as http:
            http.trust_env = False
            url = f"http://{self.address}/readyz"
            wait_until(lambda: f"ready: {count} exec" in http.get(url, timeout=PATIENCE).text, "the executors")

    def tasks(self):
        """The kinds that each executor has finished."""
        return [re.findall(r"finished a task, ([a-z-]+)", executor.log.read_text()) for executor in self.executors]

    def begin(self, *arguments):
        """Returns once the first executor is in the middle of the command's work."""
        before = len(self.tasks()[0])
        running = subprocess.Popen(self.project.command(*arguments), stderr=subprocess.PIPE, text=True)
        wait_until(lambda: len(self.tasks()[0]) > before, "a task")
        return running


@pytest.fixture
def cluster(project, services, tmp_path):
    return Cluster(project, tmp_path, services.s3_settings(unique()))


def generation(project):
    return project.status()["generation"]["number"]


@pytest.mark.parametrize("memory", ["256 MiB", "64 KiB"])
def test_executors_give_the_rows_of_a_local_recompute_and_both_work(project, cluster, tmp_path, memory):
    cluster.add(2)
    local = Project(tmp_path / "local")
    local.apply(SQL)
    project.apply(SQL, f'{cluster.settings}view_memory = "{memory}"\n')
    # The fourth recompute merges the small files of the days.
    for first, end in (0, 3000), (3000, 3500), (3500, 3600), (3600, 3700):
        for each in project, local:
            load(each, first, end)
            each.run("recompute")
    expected, predict = batch(local), "SELECT hot('note 3')"
    assert_same(batch(project), expected)
    assert project.value(predict, "batch") == pytest.approx(local.value(predict, "batch"), abs=0.01)
    for command in ["recompute", "--full"], ["replay"]:
        project.run(*command)
        assert_same(batch(project), expected)
    load(project, 3700, 3800)
    assert "what is served equals the archive" in project.run("verify").stdout

    first, second = cluster.tasks()
    assert {"decode", "fold", "merge", "unpack", "compare"} <= set(first) & set(second)
    assert {"write", "compact", "fit", "duplicates", "check"} <= {*first, *second}
    assert ("merge-range" in first + second) == (memory == "64 KiB")


def test_executors_fold_and_verify_keyed_streams_that_outgrow_memory(project, cluster):
    cluster.add(2)
    project.apply(shop.SQL, f'{cluster.settings}view_memory = "16 KiB"\n')
    streams = changes(400, 3)
    for half in 0, 1:
        for stream, events in streams.items():
            project.ingest(stream, events[half::2])
        project.run("recompute")
    shop.assert_shop(lambda query: project.sql(query, "batch"), streams)
    assert "Keyed stream orders: " in project.run("verify").stdout
    first, second = cluster.tasks()
    assert {"merge-range", "stage"} <= set(first + second)


def test_events_that_span_several_tasks_are_counted_once(project, cluster, tmp_path):
    """Enough for the second round to divide them by time, with copies in other tasks of the first."""
    cluster.add(2)
    sql = """
        CREATE STREAM s (id INT, at TIMESTAMP, pad TEXT) WITH (event_time = 'at', dedup_key = 'id', partitions = 2);
        CREATE MATERIALIZED VIEW v AS SELECT count(*) AS events, sum(id) AS ids FROM s"""
    project.apply(sql, cluster.settings)
    events = [{"id": n, "at": 1_700_000_000 + n * 7919 % 5000, "pad": "x" * 1000} for n in range(30_000)]
    for part in events[:20_000] + events[:20_000:3], events[::-1]:
        project.ingest("s", part)
        project.run("recompute")
    assert cluster.tasks()[0].count("write") + cluster.tasks()[1].count("write") > 3
    expected = [{"events": 30_000, "ids": sum(range(30_000))}]
    assert project.sql("SELECT * FROM v", "batch") == expected
    assert project.sql("SELECT count(*) AS events, sum(id) AS ids FROM s", "batch") == expected
    assert project.value("SELECT count(*) FROM system.set_aside", "batch") == 20_000 + len(events[:20_000:3])


@pytest.fixture
def loaded(project, cluster):
    """A serving process, and what it answers from the last recompute. Later events wait for the next one."""
    cluster.add(2)
    project.apply(SQL, cluster.settings)
    load(project, 0, 2000)
    project.run("recompute")
    load(project, 2000, 4000)
    server = project.up("serving")
    return server, batch(project)


def test_a_replay_outlives_an_executor_while_the_old_generation_answers(project, cluster, loaded):
    (server, old), expected = loaded, answers(project.sql)
    running = cluster.begin("replay")
    # With the other one frozen, the replay cannot end before the answers are read.
    cluster.executors[1].process.send_signal(signal.SIGSTOP)
    cluster.executors[0].kill()
    served = answers(lambda query: server.sql(query, read="batch"))
    cluster.executors[1].process.send_signal(signal.SIGCONT)
    assert_same(served, old)
    assert running.communicate(timeout=PATIENCE) and running.returncode == 0
    assert_same(batch(project), expected)


@pytest.mark.parametrize("lost", ["executors", "scheduler"])
def test_without_its_cluster_a_replay_fails_cleanly_and_works_once_that_is_back(project, cluster, loaded, lost):
    (server, old), before, expected = loaded, generation(project), answers(project.sql)
    running = cluster.begin("replay")
    for each in cluster.executors if lost == "executors" else [cluster.scheduler]:
        each.kill()
    assert cluster.address in running.communicate(timeout=PATIENCE)[1]
    assert (running.returncode, generation(project)) == (1, before)
    assert_same(answers(lambda query: server.sql(query, read="batch")), old)

    if lost == "executors":
        cluster.wait_for("0/1")
        assert "has no executor" in project.refusal("recompute")
        cluster.executors.clear()
        cluster.add(1)
    else:
        assert "no scheduler answers" in project.refusal("recompute")
        cluster.start_scheduler()
        cluster.wait_for(2)
    project.run("replay")
    assert_same(batch(project), expected)


def test_an_executor_of_another_project_is_named_as_the_cause(project, cluster, services):
    cluster.add(1, f'{services.s3_settings(unique())}[batch]\ncluster = "{cluster.address}"\n')
    project.write("project.sql", SQL)
    project.write("brackish.toml", cluster.settings)
    assert "same storage" in project.refusal("apply")
    assert cluster.executors[0].stop() == cluster.scheduler.stop() == 0

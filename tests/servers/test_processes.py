"""Any process may die or freeze, and any server may restart, and the totals stay exact.

How long each take-over needed is printed. It should be under 15 s, which is not asserted, since it depends on the
machine. BRACKISH_TEST_FULL=1 kills the broker, which is otherwise stopped gracefully.
"""

import itertools
import re
import signal
import time

import pytest
from connecting import Site
from fleet import OFTEN, TWO_OF_EACH, Fleet, settings, stop_servers
from harness import wait_until
from services import FULL, unique

ROLES = ("speed", "batch", "serving")
COMINGS_AND_GOINGS = 4


@pytest.fixture(scope="class")
def fleet(services, tmp_path_factory):
    name = unique()
    with Fleet(tmp_path_factory.mktemp("fleet"), services, name, settings(services, name) + OFTEN) as fleet:
        fleet.start(*TWO_OF_EACH)
        fleet.start_load()
        fleet.wait_for_progress(time.monotonic())
        yield fleet


@pytest.fixture
def report(capsys):
    def report(line):
        with capsys.disabled():
            print(f"\n{line}")

    return report


def published(server):
    return [int(number) for number in re.findall(r"published generation (\d+)", server.log.read_text())]


def victim_of(fleet, role):
    """A process that has work for another to take over. Of the batch processes, the one that recomputes."""
    if role == "serving":
        # The other one is asked for the status.
        return fleet.running[role][-1]
    fleet.wait_for_group(role)
    if role == "speed":
        return fleet.running[role][0]
    before = {server: published(server) for server in fleet.running[role]}
    return fleet.wait(lambda: next((one for one in before if published(one) != before[one]), None), "a recompute")


def wait_for_take_over(fleet, role, since):
    times = fleet.wait_for_progress(since)
    if role == "batch":
        # A process that has not taken over recomputes too, but only once a minute, so not twice in one wait.
        before = sum(len(published(server)) for server in fleet.running[role])
        fleet.wait(lambda: sum(len(published(one)) for one in fleet.running[role]) >= before + 2, "two more recomputes")
    return times


class TestOneFleet:
    """The same fleet and the same totals go through each of these in turn."""

    @pytest.mark.parametrize("role", ROLES)
    def test_a_killed_process_is_taken_over(self, fleet, report, role):
        victim, since = victim_of(fleet, role), time.monotonic()
        fleet.stop(role, victim)
        try:
            report(f"after killing a {role} process: {wait_for_take_over(fleet, role, since)}")
        finally:
            fleet.start(role)
        fleet.check_totals()

    @pytest.mark.parametrize("role", ROLES)
    def test_a_frozen_process_is_taken_over_and_does_no_harm_when_it_wakes(self, fleet, report, role):
        victim, since = victim_of(fleet, role), time.monotonic()
        victim.process.send_signal(signal.SIGSTOP)
        try:
            report(f"after freezing a {role} process: {wait_for_take_over(fleet, role, since)}")
        finally:
            victim.process.send_signal(signal.SIGCONT)
        if role != "serving":
            fleet.wait_for_group(role)
        fleet.check_totals()

    @pytest.mark.parametrize("server", ["kafka", "cassandra", "s3"])
    def test_work_goes_on_after_a_server_restarts(self, fleet, services, request, report, server):
        def failures():
            return sum(one.log.read_text().count("will be tried again") for one in fleet.project.servers)

        before = failures()
        # A lone broker that is killed during a commit can leave it hanging, which only an operator can end.
        stop_servers(request, services, server, kill=FULL or server != "kafka")
        if server == "s3":
            # It restarts so quickly that a client's own retries would hide it.
            fleet.wait(lambda: failures() > before, "a role to miss the S3 server")
        services.control("up", server)
        report(f"after {server} was back: {fleet.wait_for_progress(time.monotonic())}")
        fleet.check_totals()

    def test_every_store_has_the_same_totals_in_the_end(self, fleet):
        fleet.check_every_store()


def test_a_second_worker_starts_and_stops_again_and_again(services, tmp_path):
    # With no key to hide a record that is counted twice, and no recompute to replace the links before they are read.
    name = unique()
    with Fleet(tmp_path, services, name, settings(services, name) + '[batch]\narchive_every = "1s"\n', False) as fleet:
        fleet.start("speed", "batch", "serving")
        fleet.start_load()
        for turn in range(COMINGS_AND_GOINGS):
            second = {role: fleet.start(role) for role in ("speed", "batch")}
            for role in second:
                fleet.wait_for_group(role)
            fleet.wait_for_writes(3)
            for role, server in second.items():
                fleet.stop(role, server, signal.SIGKILL if turn == 1 else signal.SIGTERM)
            fleet.check_totals()
            for role in second:
                fleet.wait_for_group(role)
        assert [partition["cut"] for partition in fleet.status()["streams"][0]["partitions"]] == [0, 0, 0, 0]
        fleet.check_every_store()


def test_sinks_spread_over_the_processes_and_one_takes_over_from_the_other(project, topic):
    names = [f"sink_{number}" for number in range(8)]
    sinks = "".join(
        f"CREATE SINK {name} WITH (connection = 'hook', path = '/{name}') AS SELECT id FROM s;" for name in names
    )
    with Site() as site:
        hook = f'[connections.hook]\nurl = "{site.url}"\nheaders = {{ Process = "${{PROCESS:-none}}" }}\n'
        project.apply(f"CREATE STREAM s (id INT) WITH (topic = '{topic.name}'); {sinks}", topic.settings + hook)
        server, workers, ids = project.up("serving"), {}, itertools.count()
        for process in "ab":
            project.env["PROCESS"] = process
            workers[process] = project.up("connectors")

        def senders():
            """Of one more event, for each sink."""
            server.write("s", [{"id": (number := next(ids))}])
            has_it = re.compile(rb'"id":%d,' % number).search
            found = [
                wait_until(lambda path=f"/{name}": [one for one in site.requests[path] if has_it(one.body)], name)
                for name in names
            ]
            return {requests[-1].headers["Process"] for requests in found}

        wait_until(lambda: senders() == {"a", "b"}, "both to deliver")
        wait_until(lambda: all(sink["state"] == "running" for sink in project.status()["sinks"]), "all in status")
        workers["a"].stop()
        assert senders() == {"b"}

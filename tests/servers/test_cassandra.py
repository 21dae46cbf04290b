"""Cassandra may stop, forget or lose anything, and answers stay exact.

BRACKISH_TEST_FULL=1 runs the cases at their full size.
"""

import random
import subprocess
import time

import pytest
import trustme
from cassandra import InvalidRequest, ReadFailure
from cassandra.cluster import NoHostAvailable
from fleet import (
    FROM_VIEW,
    PARTITIONS,
    SIZE,
    SQL,
    WAIT,
    Fleet,
    cassandra_session,
    events_of,
    is_linked,
    settings,
    stop_servers,
)
from harness import wait_until
from servers import certificates
from services import FULL, Services, unique
from topics import wait_for_answer

OUTAGE_SECONDS = 60 if FULL else 3
GROUPS = 500_000 if FULL else 20_000
GENERATIONS = 2_000 if FULL else 30

KEY = "generation, stream, epoch, number"
CHAIN = "generation = %s AND stream = %s AND epoch = %s AND number = %s"
KEEP_NOTHING = '[batch]\nkeep_generations = 1\ngrace = "0s"\n'


@pytest.fixture
def name():
    return unique()


@pytest.fixture
def fleet(services, name, tmp_path):
    """With no batch process, so that every total rests on the links."""
    with Fleet(tmp_path / "fleet", services, name, settings(services, name)) as fleet:
        fleet.start("speed", "serving")
        fleet.start_load()
        yield fleet


@pytest.fixture
def cql(services):
    """For a test that leaves Cassandra running."""
    with cassandra_session(services) as session:
        yield lambda *statement: list(session.execute(*statement))


def chains(cql, keyspace, table="links_1"):
    return cql(f"SELECT DISTINCT {KEY} FROM {keyspace}.{table}")


def about_cassandra(status):
    return [failure["message"] for failure in status["failures"] if "Cassandra" in failure["message"]]


def test_while_it_is_down_status_says_so_and_serving_stays_ready_and_fresh(fleet, services, request):
    [server] = fleet.running["serving"]
    fleet.wait(lambda: all(one["linked"] for one in fleet.status()["streams"][0]["partitions"]), "the first links")
    # Processes that make the tables at the same moment may each fail once.
    fleet.wait(lambda: not fleet.status()["failures"], "a status with no failure")

    stop_servers(request, services, "cassandra")
    back_at, written = time.monotonic() + OUTAGE_SECONDS, fleet.begun
    newcomer = fleet.start("serving")
    while True:
        fleet.wait_for_writes(3)
        fleet.wait_for_live_answers()
        assert server.get("/readyz").status_code == newcomer.get("/readyz").status_code == 200
        unlinked, status = SIZE * (fleet.acknowledged - written), fleet.status()
        # The last write may not show in the log's ends yet.
        assert status["streams"][0]["lag"] >= unlinked - SIZE > 0
        # The speed layer's tasks report their own causes beside that of `status`.
        messages = about_cassandra(status)
        assert messages and all(services["cassandra"]["contact_points"][0] in message for message in messages)
        if time.monotonic() > back_at:
            break
    assert about_cassandra(fleet.project.status())
    fleet.check_totals()

    services.control("up", "cassandra")
    fleet.wait(lambda: not fleet.status()["failures"], "the failure to leave the status")
    fleet.check_every_store()


def test_chains_heal_after_a_crash_that_forgets_writes_with_or_without_new_events(fleet, services, request, tmp_path):
    def links(session, one):
        return set(session.execute(f"SELECT number, first, next, writetime(hash) FROM {one.name}.links_1"))

    other = unique()
    with Fleet(tmp_path / "quiet", services, other, settings(services, other)) as quiet:
        quiet.start("speed", "serving")
        both = (fleet, quiet)
        with cassandra_session(services) as session:
            for one in both:
                one.wait(lambda one=one: not one.status()["failures"], "the keyspace")
                # Which writes a crash forgets is a matter of luck. With no commit log, it is all from here on.
                session.execute(f"ALTER KEYSPACE {one.name} WITH durable_writes = false")
            quiet.start_load()
            quiet.stop_load()
            quiet.check_links()
            durable = links(session, fleet)
            fleet.wait(lambda: links(session, fleet) - durable, "a link that can be forgotten")
            acknowledged = [links(session, one) for one in both]

        stop_servers(request, services, "cassandra", kill=True)
        services.control("up", "cassandra")
        with cassandra_session(services) as session:
            for one, before in zip(both, acknowledged, strict=True):
                assert before - links(session, one), "Cassandra forgot nothing"

        fleet.check_totals()
        quiet.check_every_store()
    fleet.check_every_store()


def test_a_link_of_many_chunks_counts_whole_or_not_at_all(project, services, name, cql):
    project.apply(
        f"""CREATE STREAM events (visitors TEXT[], n INT) WITH (topic = '{name}', partitions = 1);
            CREATE MATERIALIZED VIEW visits AS SELECT visitor, count(*) AS events, sum(n) AS total
            FROM events, unnest(visitors) AS t (visitor) GROUP BY visitor;""",
        settings(services, name) + KEEP_NOTHING,
    )
    # Random names do not compress. A link has only so many events, so each of them touches ten groups.
    draw, numbers = random.Random(1), range(GROUPS // 10)
    project.ingest("events", ({"visitors": [draw.randbytes(48).hex() for _ in range(10)], "n": n} for n in numbers))
    query = "SELECT count(*) AS visitors, sum(events) AS events, sum(total) AS total FROM visits"
    exact = [{"visitors": GROUPS, "events": GROUPS, "total": 10 * sum(numbers)}]

    def write_links():
        worker = project.up("speed")
        # At `live` a command reads only links. `status` would give up on one that takes long to read.
        wait_until(lambda: project.value("SELECT count(*) FROM visits", "live") >= GROUPS, "the links", 4 * WAIT)
        worker.kill()
        assert project.sql(query, "live") == exact

    write_links()
    # A writer that dies between chunks leaves no link's row. A replica that missed a chunk has one.
    for has_row in (False, True):
        link = max(cql(f"SELECT {KEY}, first, next, size, hash FROM {name}.links_1"), key=lambda link: link.size)
        chunks, key = f"FROM {name}.chunks_1 WHERE {CHAIN} AND hash = %s", (*link[:4], link.hash)
        parts = [chunk.part for chunk in cql(f"SELECT part {chunks}", key)]
        assert len(parts) >= 3
        for part in parts[1:2] if has_row else parts[2:]:
            cql(f"DELETE {chunks} AND part = %s", (*key, part))
        if not has_row:
            row = f"FROM {name}.links_1 WHERE {CHAIN} AND next = %s AND first = %s"
            cql(f"DELETE {row}", (*link[:4], link.next, link.first))

        assert project.sql(query, "live") == [{"visitors": 0, "events": None, "total": None}]
        assert project.sql(query, "strong") == exact
        write_links()

    project.run("recompute")
    project.run("vacuum")
    assert project.sql(query, "batch") == exact
    assert chains(cql, name) == chains(cql, name, "chunks_1") == []


def test_generations_come_and_go_and_leave_no_chains_and_no_tombstones_to_read(services, name, tmp_path, cql):
    # Generations follow each other fastest on the embedded log and a local folder.
    links = services.cassandra_settings(name)
    schedule = '[batch]\nrecompute_every = "300ms"\nvacuum_every = "500ms"\nkeep_generations = 1\ngrace = "8s"\n'
    with Fleet(tmp_path, services, name, links + schedule) as fleet:
        # This makes the tables, so that from here on no request to Cassandra has a reason to fail.
        fleet.wait(lambda: not fleet.project.status()["failures"], "the keyspace")
        fleet.start("speed", "batch", "serving")
        fleet.start_load()
        seen = set()

        def present():
            return {chain.generation for chain in chains(cql, name)}

        while len(seen) < GENERATIONS:
            seen.update(fleet.wait(lambda: present() - seen, "the links of another generation", pause=0.05))
        fleet.wait(lambda: not present() & seen, "the schedule to drop those generations' chains")
        fleet.check_every_store()
        assert not any("Cassandra" in server.log.read_text() for server in fleet.project.servers)

        for role in ("speed", "batch"):
            fleet.stop(role, fleet.running[role][0])
        fleet.project.write("brackish.toml", links + KEEP_NOTHING)
        fleet.project.run("recompute")
        fleet.project.run("vacuum")
        assert chains(cql, name) == chains(cql, name, "chunks_1") == []
        assert fleet.project.status()["bytes"]["links"] == 0

    # Cassandra warns only at a thousand tombstones in one read, so its own count of them is the finer test. It is a
    # histogram, whose lowest bucket is 1.
    counts = cql("SELECT * FROM system_views.tombstones_per_read WHERE keyspace_name = %s", [name])
    assert {row.table_name: max(row.max, 1) for row in counts if row.count} == {"links_1": 1, "chunks_1": 1}
    output = (services.folder / "cassandra-1/output.log").read_text(errors="replace").splitlines()
    assert not [line for line in output if name in line and "tombstone" in line and line.split()[1] != "INFO"]


def test_a_dropped_keyspace_is_rebuilt_with_or_without_new_events(fleet, name, cql):
    def has_every_chain():
        try:
            return len(chains(cql, name)) == PARTITIONS
        except (InvalidRequest, NoHostAvailable, ReadFailure):
            # The table is not there yet, or it is in the schema and the node has not opened it ("Unknown CF").
            return False

    def wait_for_chains():
        # Only the running processes may make it again, so no command runs meanwhile.
        fleet.wait(has_every_chain, "a chain in every partition")

    wait_for_chains()
    cql(f"DROP KEYSPACE {name}")
    wait_for_chains()
    fleet.check_totals()
    fleet.stop_load()
    fleet.check_links()

    cql(f"DROP KEYSPACE {name}")
    wait_for_chains()
    fleet.check_every_store()


def apply_and_ingest(project, name, text):
    """Returns the right rows of the view."""
    project.apply(SQL.format(name, 1, ""), text)
    project.ingest("events", events_of(0))
    return [{"write": 0, "events": SIZE, "total": sum(range(SIZE))}]


def levels(write, read, replication):
    return f'write_consistency = "{write}"\nread_consistency = "{read}"\nreplication = {replication}\n'


# On one node, the second of two replicas is always missing.
@pytest.mark.parametrize(("level", "replication"), [("one", 2), ("all", 1)])
def test_links_are_written_and_read_at_a_level_that_can_be_met(project, services, name, level, replication):
    rows = apply_and_ingest(project, name, settings(services, name, cassandra=levels(level, level, replication)))
    assert project.sql(FROM_VIEW, "live") == []
    project.up("speed")
    assert wait_until(lambda: project.sql(FROM_VIEW, "live"), "the link", WAIT) == rows
    assert is_linked(project.status())


@pytest.mark.parametrize(("write", "read"), [("all", "one"), ("one", "all")])
def test_at_all_a_missing_replica_stops_the_links_and_not_the_answers(project, services, name, write, read):
    rows = apply_and_ingest(project, name, settings(services, name, cassandra=levels(write, read, 2)))
    server = project.up("speed,serving")
    wait_until(lambda: "consistency" in server.log.read_text().lower(), "the worker to name the cause", WAIT)
    wait_for_answer(server, FROM_VIEW, rows)
    assert project.status()["streams"][0]["lag"] >= SIZE


def test_a_wrong_local_datacenter_is_named_with_the_right_one(project, services, name):
    right = services["cassandra"]["local_datacenter"]
    rows = apply_and_ingest(project, name, settings(services, name).replace(f'"{right}"', '"elsewhere"'))
    [message] = about_cassandra(project.status())
    assert "local_datacenter" in message
    assert right in message
    assert project.sql(FROM_VIEW) == rows


def test_a_certificate_with_only_a_host_name_is_accepted_under_that_name_alone(project, name, tmp_path, request):
    servers = Services(tmp_path / "servers")
    # `infra/services` makes its own certificates only if this folder is missing.
    folder = servers.folder / certificates.FOLDER
    folder.mkdir(parents=True)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    store = ["-passout", f"pass:{certificates.KEYSTORE_PASSWORD}", "-out", folder / "server.p12"]
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    subprocess.run(["openssl", "pkcs12", "-export", "-in", folder / "server.pem", *store], check=True)
    request.addfinalizer(lambda: servers.control("down", "--kill"))
    by_address = servers.control("up", "cassandra", "--secure")
    by_name = by_address.replace('"127.0.0.1:', '"localhost:')

    def refusal():
        """On a busy machine a try may time out before it has seen the certificate."""
        return [message for message in about_cassandra(project.status()) if "certificate" in message]

    rows = apply_and_ingest(project, name, by_address)
    [message] = wait_until(refusal, "the address to be refused", WAIT)
    assert 'not valid for name "127.0.0.1"' in message

    project.write("brackish.toml", by_name)
    project.up("speed")
    # At `live` a command reads only links.
    assert wait_until(lambda: project.sql(FROM_VIEW, "live"), "the link", WAIT) == rows

    # The right name does not make up for an unknown authority.
    trustme.CA().cert_pem.write_to_path(project.folder / "other.pem")
    project.write("brackish.toml", by_name.replace(str(folder / "ca.pem"), str(project.folder / "other.pem")))
    wait_until(refusal, "the authority to be refused", WAIT)

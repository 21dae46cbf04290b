"""A source whose stream's topic takes less than Brackish does."""

import random

from connecting import ROLES, Reply, Site, ids, in_turn
from harness import wait_until
from topics import Topic


def test_only_the_records_that_the_log_refuses_are_set_aside(project, services):
    # Random, so that compression does not make them fit.
    noise = random.Random(1).randbytes
    sizes = {1: 10, 2: 3_000_000, 3: 200_000, 5: 10, 4: 2_500_000}
    records = [{"id": number, "note": noise(size // 2).hex()} for number, size in sizes.items()]
    with Topic(services) as topic, Site() as site:
        topic.create(1, {"max.message.bytes": "1100000"})
        site.replies["/"] = in_turn(Reply(records), Reply([{"id": 6}]), Reply([]))
        project.apply(
            f"CREATE STREAM items (id BIGINT) WITH (topic = '{topic.name}', partitions = 1, writable = true);\n"
            "CREATE SOURCE feed INTO items WITH (connection = 'api', every = '100ms');\n",
            f'{topic.settings}[connections.api]\nurl = "{site.url}"\n',
        )
        server = project.up(ROLES)
        wait_until(lambda: 6 in ids(server, "items"), "the next poll's record")
        assert ids(server, "items") == [1, 3, 5, 6]
        aside = server.sql("SELECT reason, raw FROM system.set_aside ORDER BY raw", read="strong")
        assert [row["raw"][:8] for row in aside] == ['{"id": 2', '{"id": 4']
        assert all("too large" in row["reason"] for row in aside)
        assert server.stop() == 0

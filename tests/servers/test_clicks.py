"""examples/clicks on real MariaDB or MySQL, Kafka and Cassandra, with Brackish killed at random moments."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from background import repeating
from connecting import ROLES, hive, wait_for_delivery
from fleet import cassandra_session
from generator import Generator
from harness import wait_until
from pipeline import prepared
from publisher import BETWEEN_IMPRESSIONS
from services import FULL, unique
from topics import Topic

KILLS = 20 if FULL else 4


def enriched(number, clicked_at, campaign, cost, parameters):
    pairs = dict(line.split("=", 1) for line in parameters.splitlines())
    lengths = {"device": 20, "os": 20, "country": 2, "isp": 30}
    cut = {key: pairs[key][:length] if key in pairs else None for key, length in lengths.items()}
    plain = {"id": number, "clicked_at": clicked_at.replace(tzinfo=UTC), "campaign": campaign, "cost": cost}
    return plain | cut | {"day": clicked_at.date(), "os": cut["os"] or "unknown", "is_fake": pairs.get("fake") == "1"}


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_after_kills_the_table_the_files_cassandra_and_the_views_hold_the_same_clicks(project, services, kind):
    services.control("up", kind)
    name, draw = unique(), random.Random(7)
    with prepared(services.folder, project.folder, name, kind) as pipeline:
        project.env |= pipeline.variables
        # More often than in the example, so that kills also fall among the files.
        project.write("clicks.sql", (project.folder / "clicks.sql").read_text().replace("'10s'", "'500ms'"))
        publisher = pipeline.add_model(datetime(2025, 3, 1, tzinfo=UTC))
        publisher.advance(publisher.start + timedelta(minutes=10))
        project.run("apply")
        generator = Generator(pipeline.database)

        def insert():
            generator.insert(5)
            publisher.advance(publisher.start + publisher.impressions * BETWEEN_IMPRESSIONS)

        def counts():
            status = project.status()
            return [one["records"] for one in status["sources"] + status["sinks"]]

        with repeating(insert):
            for kill in range(KILLS):
                before, server = counts(), project.up(ROLES)
                # Every other kill may find it still recovering from the last.
                if kill % 2 == 0:
                    wait_until(
                        lambda before=before: all(new > old for new, old in zip(counts(), before, strict=True)),
                        "both sources and both sinks to go on",
                    )
                time.sleep(draw.uniform(0, 3))
                server.kill()

        server = project.up(ROLES)
        total = "SELECT (SELECT count(*) FROM clicks) + (SELECT count(*) FROM impressions)"
        inserted = generator.inserted + publisher.clicks + publisher.impressions
        wait_until(lambda: project.value(total) >= inserted, "the sources to reach the tables' ends")
        wait_for_delivery(project, "to_lake", "to_cassandra")
        cursor = pipeline.database.cursor()
        cursor.execute("SELECT id, clicked_at, campaign, cost, enrichment_parameters FROM clicks ORDER BY id")
        clicks = [enriched(*row) for row in cursor.fetchall()]

        folders = [{"dt": f"{click['day']}", "hr": f"{click['clicked_at']:%H}"} for click in clicks]
        assert hive(project.folder / "lake/clicks") == [a | b for a, b in zip(clicks, folders, strict=True)]

        with cassandra_session(services) as session:
            rows = sorted(session.execute(f"SELECT * FROM {name}.clicks"), key=lambda row: row.id)
        times = [{"day": row.day.date(), "clicked_at": row.clicked_at.replace(tzinfo=UTC)} for row in rows]
        # Cassandra keeps milliseconds.
        milliseconds = [
            click | {"clicked_at": (at := click["clicked_at"]).replace(microsecond=at.microsecond // 1000 * 1000)}
            for click in clicks
        ]
        assert [row._asdict() | time for row, time in zip(rows, times, strict=True)] == milliseconds

        hours = Counter((click["campaign"], f"{click['clicked_at']:%Y-%m-%dT%H}:00:00Z") for click in clicks)
        view = server.sql("SELECT * FROM campaign_hours", read="strong")
        assert {(row["campaign"], row["hour"]): row["clicks"] for row in view} == hours
        assert sum(row["fakes"] for row in view) == sum(click["is_fake"] for click in clicks)

        cursor.execute(
            "SELECT c.id IS NOT NULL, slot FROM impressions i LEFT JOIN clicks c ON impression = i.id ORDER BY i.id"
        )
        examples = [{"clicked": bool(clicked), "slot": slot} for clicked, slot in cursor.fetchall()]
        assert server.sql("SELECT clicked, slot FROM ctr ORDER BY shown_at", read="strong") == examples
        assert any(example["clicked"] for example in examples)
        assert project.value("SELECT count(*) FROM system.set_aside") == 0
        with Topic(services, name) as topic:
            # Confluent's framing: a zero, and the schema's id.
            assert [message.value()[:5] for message in topic.read()] == [b"\0\0\0\0\1"] * len(clicks)
        assert "panicked" not in server.log.read_text()

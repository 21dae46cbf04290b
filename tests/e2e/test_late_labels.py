"""Models over joins and other views, and labels that come late, on generated events.

Rows age with the wall clock. So that speed decides nothing, a test of exact weights keeps each row hours away from its
`label_wait`, and ends with a much later row, which makes all the others old enough.
"""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest
from clocks import Clock
from harness import wait_until
from learning import INTERCEPT, Reference, assert_mistakes_named, model_status, probabilities, sigmoid, weights
from sklearn.metrics import log_loss

START = datetime(2025, 3, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
STREAMS = """
CREATE STREAM impressions (id INT, at TIMESTAMP, campaign TEXT, slot TEXT)
WITH (event_time = 'at', partition_by = 'day', partitions = 2);
CREATE STREAM clicks (impression INT, at TIMESTAMP) WITH (event_time = 'at', partition_by = 'day', partitions = 2);
"""
JOINED = (
    "SELECT i.at, c.impression IS NOT NULL AS clicked, i.campaign, i.slot "
    "FROM impressions i LEFT JOIN clicks c ON c.impression = i.id"
)
CAMPAIGNS, SLOTS = "abcdef", {"top": 0.5, "side": 0.0, "foot": -0.5}


def model(name="m", wait="12h", query=JOINED, more=""):
    waiting = f", label_wait = '{wait}'" if wait else ""
    return f"CREATE MODEL {name} WITH (label = 'clicked', event_time = 'at'{waiting}{more}) AS {query};\n"


def as_json(events):
    return [event | {"at": event["at"].isoformat()} for event in events]


def generate(first, count, start, length, rate=lambda impression: 0.3):
    """Impressions at distinct times, oldest first, and their clicks, which come up to 20 minutes later."""
    draw, impressions, clicks = random.Random(first), [], []
    for number in range(count):
        at = start + length * number / count
        shown = {"id": first + number, "at": at, "campaign": draw.choice(CAMPAIGNS), "slot": draw.choice(list(SLOTS))}
        impressions.append(shown)
        if draw.random() < rate(shown):
            clicks.append({"impression": shown["id"], "at": at + draw.uniform(0, 20) * MINUTE})
    return impressions, clicks


def day(number, count=200):
    """The first hour of a day. With a `label_wait` of 12 hours, its rows are due once the next day's have come."""
    return generate(1_000 * number, count, START + number * DAY, HOUR)


def features(impression):
    return {"campaign": impression["campaign"], "slot": impression["slot"]}


def joined(impressions, clicks):
    clicked = {click["impression"] for click in clicks}
    return [(features(shown), shown["id"] in clicked) for shown in impressions]


def load(project, impressions=(), clicks=()):
    for stream, events in ("impressions", impressions), ("clicks", clicks):
        if events:
            project.ingest(stream, as_json(events))


def send(server, impressions=(), clicks=()):
    for stream, events in ("impressions", impressions), ("clicks", clicks):
        if events:
            server.write(stream, as_json(events))


def seen(server, read="strong", name="m"):
    """How many examples the weights have been trained on or have learned."""
    query = f"SELECT examples FROM system.model_weights WHERE model = '{name}' AND feature = '{INTERCEPT}'"
    return server.sql(query, read=read)[0]["examples"]


def near(expected):
    """As near as the batch fit comes to the true minimum."""
    return pytest.approx(expected, abs=1e-3)


def trained_on(history, numbers=()):
    """A fit of `history`, whose last row alone is too young for the warm-up."""
    reference = Reference(history, numbers)
    reference.live, labels = dict(reference.batch), reference.labels.copy()
    for row, label in history[:-1][-500:]:
        reference.learn(row, label)
    reference.labels = labels
    return reference


def learn(reference, examples):
    for row, label in examples:
        reference.learn(row, label)


@pytest.fixture
def trained(project):
    """Applies the model `m`, trains it on day 0 and one row of day 1, and gives a reference that has done the same."""
    (impressions, clicks), (last, _) = day(0), day(1, 1)
    project.apply(STREAMS + model())
    load(project, impressions + last, clicks)
    project.run("recompute")
    return trained_on(joined(impressions + last, clicks))


def drifting_rate(impression):
    """Each campaign swings with a period of 12 hours and a phase of its own, and all of them rise."""
    hours = (impression["at"] - START) / HOUR
    swing = math.sin(2 * math.pi * (hours / 12 + CAMPAIGNS.index(impression["campaign"]) / len(CAMPAIGNS)))
    return sigmoid(-2.6 + 0.05 * hours + 0.8 * swing + SLOTS[impression["slot"]])


def test_late_clicks_with_drifting_rates_are_predicted_well_only_with_a_label_wait(project):
    """Four hours are history. Eight more come five minutes at a time, with a recompute half way."""
    impressions, clicks = generate(0, 36_000, START, 12 * HOUR, drifting_rate)
    rows = [{"campaign": campaign, "slot": slot} for campaign in CAMPAIGNS for slot in SLOTS]

    def between(start, end):
        return [[event for event in events if start <= event["at"] < end] for events in (impressions, clicks)]

    def recompute_and_compare(end):
        project.run("recompute")
        reference = Reference(joined(*between(START, end)))
        pairs = zip(probabilities(server, "m", rows, "batch"), reference.predict(rows, reference.batch), strict=True)
        worst = max(abs(ours - theirs) for ours, theirs in pairs)
        print(f"largest difference from scikit-learn: {worst:.7f}")
        assert worst < 1e-4

    # The wall clock stands still, or a slow machine would have learned a few more rows at each step.
    Clock(project).shift("2026-01-01 00:00:00")
    project.apply(STREAMS + model(wait="30m") + model("hasty", wait=None))
    # With no speed role, only the strong reads learn, and never between the two writes of a step.
    server = project.up("serving")
    send(server, *between(START, START + 4 * HOUR))
    recompute_and_compare(START + 4 * HOUR)

    ways = {"online": ("m", "strong"), "batch": ("m", "batch"), "hasty": ("hasty", "strong")}
    predicted, labels = defaultdict(list), []
    for step in range(4 * 12, 12 * 12):
        start = START + 5 * step * MINUTE
        if start == START + 8 * HOUR:
            recompute_and_compare(start)
        shown, clicked = between(start, start + 5 * MINUTE)
        # Each impression is predicted before it is written, as an ad server would.
        for way, (name, read) in ways.items():
            found = probabilities(server, name, rows, read)
            predicted[way] += [found[rows.index(features(impression))] for impression in shown]
        labels += [label for _, label in joined(shown, clicks)]
        send(server, shown, clicked)

    rate, loss = mean(labels), {way: log_loss(labels, found) for way, found in predicted.items()}
    print(f"{len(labels)} impressions, with a click rate of {rate:.4f}")
    for way, found in predicted.items():
        print(f"{way}: mean prediction {mean(found):.4f} ({mean(found) / rate - 1:+.1%}), log loss {loss[way]:.4f}")
    assert mean(predicted["online"]) == pytest.approx(rate, rel=0.05)
    assert loss["online"] < loss["batch"] - 0.02
    assert mean(predicted["hasty"]) < rate / 2
    assert loss["hasty"] > loss["batch"]

    # The model's own scores say the same, of the examples since the cut.
    send(server, day(2, 1)[0], between(START + 12 * HOUR, START + DAY)[1])
    scores, since = model_status(project)["scores"], joined(between(START + 8 * HOUR, START + DAY)[0], clicks)
    positives = sum(label for _, label in since)
    assert (scores["examples"], scores["positives"]) == (len(since), positives)
    assert scores["live"]["mean"] == pytest.approx(positives / len(since), rel=0.05)
    assert scores["live"]["log_loss"] < scores["batch"]["log_loss"]


def test_a_row_waits_for_its_label_and_is_scored_before_it_is_learned(project, trained):
    server, batch = project.up("speed,serving"), dict(trained.batch)
    impressions, clicks = day(2)
    send(server, impressions)
    assert weights(project) == near(trained.live)
    send(server, clicks=clicks)
    assert seen(server) == 201

    scored, labels = defaultdict(list), [label for _, label in joined(impressions, clicks)]
    for row, label in joined(impressions, clicks):
        scored["live"] += trained.predict([row], trained.live)
        scored["batch"] += trained.predict([row], batch)
        trained.learn(row, label)
    position = server.write("impressions", as_json(day(3, 1)[0]))["position"]
    # Only the speed role learns here, since a live read does not.
    wait_until(lambda: seen(server, "live") == 401, "the speed role to learn")
    for read in "live", "strong", "within:1h", f"at_least:{position}":
        assert weights(project, read=read) == near(trained.live)
    for read in "batch", "generation:2":
        assert weights(project, read=read) == near(batch)
    row = {"campaign": "a", "slot": "top"}
    assert [project.value("SELECT m('a', 'top')")] == probabilities(server, "m", [row])
    assert probabilities(server, "m", [row]) == near(trained.predict([row], trained.live))

    status = model_status(project)
    assert (status["trained_examples"], status["learned_examples"]) == (201, 200)
    assert status["scores"]["positives"] == len(clicks)
    for name, found in scored.items():
        assert status["scores"][name]["log_loss"] == near(log_loss(labels, found))
        assert status["scores"][name]["mean"] == pytest.approx(mean(found), rel=0.01)
    assert "Model m: trained on 201 examples, and has learned 200 more" in project.run("status").stdout
    assert "left join by id = impression" in project.run("explain", "m").stdout
    assert "m: 402 rows, as served" in project.run("verify").stdout

    project.run("recompute")
    after = model_status(project)
    assert (after["trained_examples"], after["learned_examples"]) == (402, 0)
    assert after["history"][-1]["scores"] == status["scores"]


def test_each_row_is_learned_once_across_kills_lost_links_and_two_processes(project, trained):
    days, draw = [day(number, 60) for number in range(2, 9)], random.Random(1)
    servers = [project.up("speed,serving"), project.up("speed,serving")]
    with ThreadPoolExecutor(2) as threads:
        for number, (impressions, clicks) in enumerate(days):
            # Both race to learn the day before, while one of them is written to.
            send(draw.choice(servers), impressions, clicks)
            if number % 3 != 1:
                assert list(threads.map(seen, servers)) == [201 + 60 * number] * 2
            if number % 2 == 1:
                servers.pop(0).kill()
                servers.append(project.up("speed,serving"))
    for impressions, clicks in days[:-1]:
        learn(trained, joined(impressions, clicks))
    everything = "SELECT * FROM system.model_weights ORDER BY feature"
    first, second = (server.sql(everything, read="strong") for server in servers)
    assert first == second
    assert {row["feature"]: row["weight"] for row in first} == near(trained.live)

    for server in servers:
        server.kill()
    assert project.sql(everything, "live") == first
    assert model_status(project)["scores"]["examples"] == 360

    lost = list(project.data.glob("links.sqlite*"))
    assert lost
    for file in lost:
        file.unlink()
    assert project.sql(everything) == first


def test_a_late_impression_is_learned_and_a_late_click_waits_for_the_retrain(project, trained):
    (impressions, clicks), (last, _) = day(2), day(3, 1)
    on_time, too_late = clicks[::2], clicks[1::2]
    load(project, impressions + last, on_time)
    learn(trained, joined(impressions, on_time))
    assert weights(project) == near(trained.live)

    # One is for an impression that the batch fit has, and the others for those learned online.
    history, old_clicks = day(0)
    unclicked = min({shown["id"] for shown in history} - {click["impression"] for click in old_clicks})
    too_late.append({"impression": unclicked, "at": START + 2 * DAY})
    before = project.sql("SELECT * FROM system.model_weights ORDER BY feature")
    load(project, clicks=too_late)
    assert project.sql("SELECT * FROM system.model_weights ORDER BY feature") == before

    # Older than the batch fit's rows. The first has the very time of a row whose label has just changed.
    late, late_clicks = generate(9_000, 50, START - DAY, HOUR)
    late[-1] = late[-1] | {"at": history[unclicked]["at"], "campaign": "new"}
    load(project, late, late_clicks)
    learn(trained, joined(late, late_clicks))
    assert weights(project) == near(trained.live)
    assert weights(project, column="examples")[INTERCEPT] == 451

    project.run("recompute")
    rows = joined(history + day(1, 1)[0] + impressions + last + late, old_clicks + on_time + too_late + late_clicks)
    assert weights(project, read="batch") == near(Reference(rows).batch)
    assert model_status(project)["trained_positives"] == sum(label for _, label in rows)


def test_rows_too_young_for_a_recompute_are_learned_online_after_it(project):
    now = datetime.now(UTC)
    old, young = generate(0, 100, now - 2 * DAY, HOUR), generate(100, 50, now - 2 * HOUR, HOUR)
    clock = Clock(project)
    project.apply(STREAMS + model())
    load(project, old[0] + young[0], old[1])
    project.run("recompute")
    load(project, clicks=young[1])
    status = model_status(project)
    assert (status["trained_examples"], status["learned_examples"]) == (100, 0)

    clock.shift("+1d")
    reference = Reference(joined(*old))
    learn(reference, joined(*young))
    assert weights(project) == near(reference.live)
    project.run("recompute")
    status = model_status(project)
    assert (status["trained_examples"], status["learned_examples"]) == (150, 0)


def test_in_real_time_a_row_is_learned_after_its_wait_with_no_further_write(project):
    project.apply(STREAMS + model(wait="2s"))
    server = project.up("speed,serving")
    at = datetime.now(UTC)
    impressions, clicks = generate(0, 40, at, timedelta(0))
    # The clicks go first, so that a slow write cannot make them late.
    send(server, clicks=[click | {"at": at} for click in clicks])
    send(server, impressions)
    wait_until(lambda: seen(server, "live") > 0, "the rows to be old enough")
    assert datetime.now(UTC) >= at + timedelta(seconds=2)
    scores = model_status(project)["scores"]
    assert (scores["examples"], scores["positives"]) == (40, len(clicks))


def test_writes_that_add_no_row_do_not_stop_rows_from_ageing(project):
    clock, now = Clock(project), datetime.now(UTC)
    project.apply(STREAMS + model())
    server = project.up("serving")
    send(server, generate(0, 10, now, timedelta(0))[0])
    assert seen(server) == 0
    for hours, expected in (8, 0), (16, 10):
        clock.shift(f"+{hours}h")
        send(server, clicks=[{"impression": hours + 100, "at": now + hours * HOUR}])
        assert seen(server) == expected


def test_features_from_an_as_of_join_are_those_of_the_examples_moment_and_can_be_exported(project):
    draw, (impressions, clicks), (since, later_clicks) = random.Random(2), day(0), day(2)
    impressions, since = impressions + day(1, 1)[0], since + day(3, 1)[0]
    # Campaign `f` has no bid, and the others have none at first.
    bids = [
        {"campaign": campaign, "at": START + days * DAY + minutes * MINUTE, "bid": round(draw.uniform(1, 9), 2)}
        for days in (0, 2)
        for minutes in range(5, 90, 10)
        for campaign in CAMPAIGNS[:-1]
    ]

    def examples(impressions):
        rows = []
        for shown, (row, label) in zip(impressions, joined(impressions, clicks + later_clicks), strict=True):
            own = sorted((bid["at"], bid["bid"]) for bid in bids if bid["campaign"] == shown["campaign"])
            earlier = own[: bisect_right(own, (shown["at"], math.inf))]
            rows.append(({"slot": row["slot"], "bid": earlier[-1][1] if earlier else None}, label))
        return rows

    def check_export(read, impressions):
        rows = project.sql("SELECT * FROM m ORDER BY at", read)
        assert [datetime.fromisoformat(row.pop("at")) for row in rows] == [shown["at"] for shown in impressions]
        assert rows == [row | {"clicked": label} for row, label in examples(impressions)]

    query = (
        "SELECT i.at, EXISTS (SELECT 1 FROM clicks c WHERE c.impression = i.id) AS clicked, i.slot, b.bid "
        "FROM impressions i ASOF LEFT JOIN bids b ON i.campaign = b.campaign AND i.at >= b.at"
    )
    stream = "CREATE STREAM bids (campaign TEXT, at TIMESTAMP, bid DOUBLE) WITH (event_time = 'at');"
    project.apply(STREAMS + stream + model(query=query))
    project.ingest("bids", as_json(bids))
    # With EXISTS, a second click makes no second example.
    load(project, impressions, clicks + clicks[:5])
    project.run("recompute")
    load(project, since, later_clicks)
    reference = trained_on(examples(impressions), ["bid"])
    learn(reference, examples(since[:-1]))
    assert weights(project, read="batch") == near(reference.batch)
    assert (learned := weights(project)) == near(reference.live)
    check_export("batch", impressions)
    check_export("strong", impressions + since)

    # A bid that is reported late corrects the rows at once, and the weights in the next retrain.
    bids.append({"campaign": "f", "at": START + 30 * MINUTE, "bid": 4.5})
    project.ingest("bids", as_json(bids[-1:]))
    check_export("strong", impressions + since)
    assert weights(project) == learned
    project.run("recompute")
    assert weights(project, read="batch") == near(Reference(examples(impressions + since), ["bid"]).batch)


def test_a_model_over_a_keyed_stream_learns_a_row_when_it_gets_its_label(project):
    project.apply(
        "CREATE STREAM ads (id INT PRIMARY KEY, at TIMESTAMP, campaign TEXT, slot TEXT, clicked BOOLEAN) "
        "WITH (event_time = 'at');"
        + model(wait=None, query="SELECT at, clicked, campaign, slot FROM ads")
        + "CREATE MODEL timeless WITH (label = 'clicked') AS SELECT clicked, campaign, slot FROM ads;"
    )
    server, (impressions, clicks) = project.up("serving"), day(0)
    ads = [
        shown | {"clicked": label} for shown, (_, label) in zip(impressions, joined(impressions, clicks), strict=True)
    ]

    def counts():
        return [seen(server, name=name) for name in ("m", "timeless")]

    server.write("ads", as_json(ads[:100] + [ad | {"clicked": None} for ad in ads[100:]]))
    project.run("recompute")
    assert counts() == [100, 100]
    server.write("ads", as_json(ads))
    assert counts() == [200, 200]
    reference = Reference(joined(impressions[:100], clicks))
    learn(reference, joined(impressions[100:], clicks))
    assert weights(project) == near(reference.live)

    ads[50:150] = [ad | {"clicked": not ad["clicked"]} for ad in ads[50:150]]
    server.write("ads", as_json(ads))
    assert counts() == [200, 200]
    project.run("recompute")
    expected = Reference([(features(ad), ad["clicked"]) for ad in ads]).batch
    assert weights(project, read="batch") == near(expected) == weights(project, "timeless", "batch")


def test_a_model_over_an_aggregate_learns_each_group_once_it_is_complete(project):
    visits = (
        "CREATE MATERIALIZED VIEW visits AS SELECT id / 5 AS visit, min(at) AS at, "
        "bool_or(slot = 'top' AND campaign < 'd') AS clicked, count(*) FILTER (WHERE slot = 'top') AS tops, "
        "min(campaign) AS campaign FROM impressions GROUP BY 1;"
    )

    def examples(impressions):
        groups = [impressions[first : first + 5] for first in range(0, len(impressions), 5)]
        tops = [[shown for shown in group if shown["slot"] == "top"] for group in groups]
        return [
            (
                {"tops": len(top), "campaign": min(shown["campaign"] for shown in group)},
                any(shown["campaign"] < "d" for shown in top),
            )
            for group, top in zip(groups, tops, strict=True)
        ]

    project.apply(STREAMS + visits + model(query="SELECT at, clicked, tops, campaign FROM visits"))
    server, history, since = project.up("serving"), day(0, 500)[0] + day(1, 1)[0], day(2)[0]
    send(server, history)
    project.run("recompute")
    for member in range(5):
        send(server, since[member::5])
        assert seen(server) == 101
    send(server, day(3, 1)[0])
    reference = trained_on(examples(history), ["tops"])
    learn(reference, examples(since))
    assert weights(project, read="batch") == near(reference.batch)
    assert weights(project) == near(reference.live)


def test_a_model_over_a_view_with_no_key_learns_each_row_once(project):
    query = "SELECT at, slot = 'top' AS clicked, lag(campaign) OVER (ORDER BY at) AS previous FROM impressions"
    project.apply(STREAMS + model(query=query))
    server = project.up("serving")
    impressions = [shown for number, count in enumerate([200, 1, 50, 50, 1]) for shown in day(number, count)[0]]
    previous = [None] + [shown["campaign"] for shown in impressions[:-1]]
    rows = [({"previous": one}, shown["slot"] == "top") for one, shown in zip(previous, impressions, strict=True)]
    send(server, impressions[:201])
    project.run("recompute")
    for first, end, expected in (201, 251, 201), (251, 301, 251), (301, 302, 301):
        send(server, impressions[first:end])
        assert seen(server) == expected
    reference = trained_on(rows[:201])
    learn(reference, rows[201:-1])
    assert weights(project) == near(reference.live)


def test_equal_rows_are_each_an_example_and_a_window_goes_by_event_time(project):
    timeless = f"CREATE MODEL timeless WITH (label = 'clicked') AS SELECT clicked, campaign FROM ({JOINED});"
    applied = project.apply(STREAMS + model(more=", window = '36h'") + timeless)
    [warning] = [line for line in applied.stderr.splitlines() if "label_wait" in line]
    assert "`timeless` learns each row online as soon as it appears" in warning

    server, (old, old_clicks), (recent, clicks) = project.up("serving"), day(0), day(2)
    send(server, old + recent, old_clicks + clicks)
    project.run("recompute")
    assert weights(project, read="batch") == near(Reference(joined(recent, clicks)).batch)
    for total in 30, 60:
        send(server, [old[0] | {"id": 5_000 + total + number} for number in range(30)])
        assert [seen(server, name=name) for name in ("m", "timeless")] == [200 + total, 400 + total]


def test_a_failing_expression_fails_its_model_alone_until_it_is_corrected(project):
    def definitions(cast):
        query = f"SELECT at, clicked, {cast}(campaign AS INT) AS n FROM ({JOINED})"
        return STREAMS + model("sound", wait=None) + model(wait=None, query=query)

    project.apply(definitions("CAST"))
    server, (impressions, clicks) = project.up("speed,serving"), day(0, 50)
    send(server, [shown | {"campaign": "x1" if shown["id"] == 30 else "1"} for shown in impressions], clicks)

    def check(read):
        response = server.post("/v1/models/m/predict", json={"rows": [{"n": 1}], "read": read})
        assert response.status_code == 422, response.text
        for message in response.json()["detail"], project.refusal("sql", "--read", read, "SELECT m(1)"):
            assert "`m`" in message
            assert "'x1'" in message
        assert {failure["name"] for failure in project.status(exit_status=1)["failures"]} == {"m"}
        assert 0 < project.value("SELECT sound('1', 'top')", read) < 1
        assert seen(server, read, "sound") == 50

    assert project.value("SELECT m(1)", "batch") == 0.5
    check("strong")
    project.run("recompute")
    check("batch")
    check("strong")

    project.apply(definitions("TRY_CAST"))
    assert weights(project, read="batch", column="examples") == {INTERCEPT: 50, "n": 49}
    assert project.status()["failures"] == []


def test_every_mistake_in_a_model_over_a_view_is_named_at_once(project):
    undated = f"AS SELECT clicked, campaign FROM ({JOINED});\n"
    mistakes = {
        f"CREATE MODEL a WITH (label = 'clicked', label_wait = '1m') {undated}": "needs the option event_time",
        f"CREATE MODEL b WITH (label = 'clicked', window = '1d') {undated}": "needs the option event_time",
        f"CREATE MODEL c WITH (label = 'clicked', event_time = 'campaign') {undated}": "must be TIMESTAMP or DATE",
        model("d", wait="soon"): "label_wait: must be a length of time",
        model("e", query=f"SELECT at AS att, clicked, slot FROM ({JOINED})"): "did you mean `att`?",
        model("f", query=f"SELECT at, clicked FROM ({JOINED})"): "1 to 1000 features",
        model("g", query=f"{JOINED} WHERE i.at < now()"): "`now` gives another value each time",
        model("h", query="SELECT * FROM recent"): "`now`",
        "CREATE MATERIALIZED VIEW i AS SELECT count(*) AS n FROM m;\n": "`m` is a model",
    }
    sound = STREAMS + model() + f"CREATE VIEW recent AS {JOINED} WHERE i.at > now() - INTERVAL '1 day';\n"
    assert_mistakes_named(project, sound, mistakes)

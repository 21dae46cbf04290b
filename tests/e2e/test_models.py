"""Defining, calling and watching models, on generated events. BRACKISH_TEST_FULL=1 runs the large case in full."""

import math
import os
import random
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest
from deltalake import DeltaTable
from harness import Project, wait_until
from learning import (
    FULL,
    INTERCEPT,
    Reference,
    assert_mistakes_named,
    model_status,
    predictions,
    probabilities,
    probability,
    sigmoid,
    terms,
    wait_for_links,
    weights,
)
from sklearn.metrics import log_loss, roc_auc_score

START = datetime(2025, 3, 1, tzinfo=UTC)
EFFECTS = {"red": 1.0, "green": 0.0, "blue": -1.5, None: 0.5}
FEATURES = ("k", "x", "b")
RED = {"k": "red", "x": 50, "b": True}


def stream(partitions=1, more=""):
    return (
        "CREATE STREAM s (at TIMESTAMP, id INT, y BOOLEAN, k TEXT, x DOUBLE, b BOOLEAN, tags TEXT[]) "
        f"WITH (event_time = 'at', partition_by = 'day', partitions = {partitions}{more});\n"
    )


def model(name="m", options="", query="SELECT k, x, y, b FROM s"):
    return f"CREATE MODEL {name} WITH (label = 'y'{options}) AS {query};\n"


KEYED = stream(4, ", dedup_key = 'id'")


def truth(row):
    return sigmoid(EFFECTS[row["k"]] + (0 if row["x"] is None else (row["x"] - 50) / 20) - 0.7 * row["b"])


def generate(first, count, flipped=False):
    """One event a minute, each the same whenever it is asked for."""
    events = []
    for number in range(first, first + count):
        draw = random.Random(number)
        x = None if draw.random() < 0.05 else round(draw.gauss(50, 20), 2)
        row = {"k": draw.choice(list(EFFECTS)), "x": x, "b": draw.random() < 0.3}
        at = (START + timedelta(minutes=number)).isoformat()
        events.append({"at": at, "id": number, "y": (draw.random() < truth(row)) != flipped, **row})
    return events


def examples(events):
    return [({name: event[name] for name in FEATURES}, event["y"]) for event in events]


def width(prediction):
    assert 0 <= prediction["low"] <= prediction["probability"] <= prediction["high"] <= 1
    return prediction["high"] - prediction["low"]


def near(expected):
    """As near as the batch fit comes to the true minimum."""
    return pytest.approx(expected, abs=1e-3)


HISTORY, SINCE = generate(0, 2_000), generate(2_000, 600, flipped=True)
ROWS = [row for row, _ in examples(generate(5_000, 40))]


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    """A project and its server, to be read only. Generation 2 has HISTORY, and the links have SINCE."""
    project = Project(tmp_path_factory.mktemp("settled"))
    scored = "CREATE VIEW scored AS SELECT id, m(k, x, b) AS p FROM s;"
    project.apply(stream() + model() + model("still", ", learning_rate = 0, l2 = 50") + scored)
    project.ingest("s", HISTORY)
    project.run("recompute")
    project.ingest("s", SINCE)
    server = project.up("speed,serving")
    wait_for_links(project)
    yield project, server
    project.close()


@pytest.fixture(scope="module")
def reference():
    reference = Reference(examples(HISTORY), ["x"])
    for row, label in examples(SINCE):
        reference.learn(row, label)
    return reference


def test_every_mistake_in_a_model_is_named_at_once(project):
    mistakes = {
        "CREATE MODEL a AS SELECT y, k FROM s;\n": "a model needs WITH (label = ",
        model("b", query="SELECT y AS yy, k FROM s"): "the label `y` is not a column of the query; did you mean `yy`?",
        model("c", query="SELECT x AS y, k FROM s"): "the label `y` is DOUBLE, and must be BOOLEAN",
        model("d", query="SELECT y FROM s"): "1 to 1000 features",
        model("e", ", l2 = -1"): "l2: must be a number from 0",
        model("f", ", l2 = 'NaN'"): "l2: must be a number from 0",
        model("g", ", learning_rate = 11"): "learning_rate: must be a number from 0 to 10",
        model("h", ", window = 30"): "window: must be a length of time",
        model("i", ", learningrate = 1"): "did you mean `learning_rate`?",
        model("j", query="SELECT y, at FROM s"): "the feature `at` is TIMESTAMP",
        model("k", query="SELECT y, tags FROM s"): "the feature `tags` is TEXT[]",
        model("q", query="SELECT true AS y, 1 AS x"): "a model learns from streams, and this one reads no stream",
        model("r", query="SELECT y, random() AS x FROM s"): "`random` gives another value each time",
        model("t", query="SELECT y, m(k, x, b) AS x FROM s"): "only a query or a plain view can call it",
        model("x", query="SELECT y, x + 1 FROM s"): "needs a name; give it one with AS",
        model("abs"): "there is one called abs already",
        model("s"): "`s` is already a stream",
        "CREATE MATERIALIZED VIEW u AS SELECT avg(m(k, x, b)) FROM s;\n": "only a query or a plain view can call it",
        "CREATE MATERIALIZED VIEW v AS SELECT avg(p) FROM plain;\n": "only a query or a plain view can call it",
        "CREATE VIEW w AS SELECT m(k) FROM s;\n": "the model is m(k TEXT, x DOUBLE, b BOOLEAN)",
    }
    sound = stream() + model() + "CREATE VIEW plain AS SELECT m(k, x, b) AS p FROM s;\n"
    assert_mistakes_named(project, sound, mistakes)


def test_the_weights_are_those_of_a_fit_and_then_a_step_for_each_event(settled, reference):
    project, _ = settled
    assert set(reference.batch) == {INTERCEPT, "x", "k=red", "k=green", "k=blue", "k IS NULL", "b=true", "b=false"}
    assert weights(project, read="batch") == weights(project, column="batch_weight") == near(reference.batch)
    assert weights(project, read="live") == weights(project) == near(reference.live)
    assert reference.live["x"] < 0 < reference.batch["x"]

    for read, events in {"batch": HISTORY, "strong": HISTORY + SINCE}.items():
        seen = weights(project, read=read, column="examples")
        assert seen[INTERCEPT] == len(events)
        assert seen["k=red"] == sum(event["k"] == "red" for event in events)
        assert seen["x"] == sum(event["x"] is not None for event in events)
    assert (weights(project, column="mean")["x"], weights(project, column="scale")["x"]) == near(reference.scales["x"])


def test_l2_shrinks_the_weights_and_a_learning_rate_of_zero_keeps_them(settled):
    project, _ = settled
    assert weights(project, "still") == weights(project, "still", "batch")
    assert weights(project, "still") == near(Reference(examples(HISTORY), ["x"], l2=50).batch)


def test_the_route_answers_at_every_read_level(settled, reference):
    _, server = settled
    position = server.answer("SELECT count(*) FROM s", read="strong")["position"]
    assert probabilities(server, "m", ROWS, "generation:1") == [0.5] * len(ROWS)
    for read in ("batch", "generation:2"):
        assert probabilities(server, "m", ROWS, read) == near(reference.predict(ROWS, reference.batch))
    for read in ("strong", "live", f"at_least:{position}", "within:1h"):
        assert probabilities(server, "m", ROWS, read) == near(reference.predict(ROWS, reference.live))

    answer = server.post("/v1/models/m/predict", json={"rows": ROWS}).json()
    assert answer["predictions"] == predictions(server, "m", ROWS, "live")
    assert (answer["generation"], answer["position"]) == (2, position)
    assert predictions(server, "m", []) == []
    # Values are read as an event's are, and other fields are passed over.
    assert predictions(server, "m", [{"K": "red", "x": "50", "b": "true", "y": 1}]) == predictions(server, "m", [RED])


def test_the_route_says_what_is_wrong(settled):
    _, server = settled
    for name, body, status, detail in [
        ("stil", {"rows": [RED]}, 404, "there is no model `stil`; did you mean `still`?"),
        ("m", RED, 400, 'expected JSON such as {"rows": '),
        ("m", {"rows": [1]}, 400, 'expected JSON such as {"rows": '),
        ("m", {"rows": [RED, {"kk": "red", "x": 1, "b": True}]}, 400, "row 2 lacks the feature `k`"),
        ("m", {"rows": [RED, RED | {"x": "many"}]}, 400, "row 2: "),
        ("m", {"rows": [RED], "read": "soon"}, 400, "the read levels are"),
        ("m", {"rows": [RED], "read": "generation:99"}, 404, "generation 99"),
    ]:
        response = server.post(f"/v1/models/{name}/predict", json=body)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
        assert detail in response.json()["detail"]
    assert server.get("/v1/models/m/predict").status_code == 405


@pytest.mark.parametrize("read", ["batch", "strong"])
def test_the_function_gives_the_routes_probability_wherever_it_is_called(settled, read):
    project, server = settled
    first = probabilities(server, "m", [row for row, _ in examples(HISTORY[:20])], read)
    for query in (
        "SELECT m(k, x, b) AS p FROM s WHERE id < 20 ORDER BY id",
        "SELECT p FROM scored WHERE id < 20 ORDER BY id",
        "SELECT max(m(k, x, b)) AS p FROM s WHERE id < 20 AND still(k, x, b) > 0 GROUP BY id ORDER BY id",
    ):
        assert [row["p"] for row in project.sql(query, read)] == first
    [red, blank] = probabilities(server, "m", [RED, dict.fromkeys(FEATURES)], read)
    assert project.value("SELECT (SELECT m('red', 50, true))", read) == red
    assert project.value("SELECT m(b => true, k => 'red', x => 50)", read) == red
    assert project.value("SELECT m(NULL, NULL, NULL)", read) == blank
    assert server.sql("SELECT m($1, $2, $3) AS p", params=list(RED.values()), read=read) == [{"p": red}]


def test_a_wrong_call_is_told_the_models_features(settled):
    project, _ = settled
    for call in ("m()", "m('red', 50)", "m('red', true, 50)", "m('red', 50, true, 1)"):
        assert "the model is m(k TEXT, x DOUBLE, b BOOLEAN)" in project.refusal("sql", f"SELECT {call}")


def test_status_scores_each_example_before_it_is_learned(project):
    reference, scored = Reference(examples(HISTORY), ["x"]), {"live": [], "batch": [], "base_rate": []}
    later = generate(2_000, 300) + generate(2_300, 300, flipped=True)
    for row, label in examples(later):
        scored["live"] += reference.predict([row], reference.live)
        scored["batch"] += reference.predict([row], reference.batch)
        scored["base_rate"].append(reference.base_rate())
        reference.learn(row, label)
    labels = [event["y"] for event in later]
    expected = {"examples": len(labels), "positives": sum(labels)}
    for name, predicted in scored.items():
        auc = 0.5 if name == "base_rate" else roc_auc_score(labels, predicted)
        average = None if name == "base_rate" else pytest.approx(mean(predicted), rel=0.01)
        expected[name] = {"log_loss": near(log_loss(labels, predicted)), "auc": near(auc), "mean": average}

    project.apply(stream() + model())
    assert model_status(project)["scores"] is None
    project.ingest("s", HISTORY)
    project.run("recompute")
    project.up("speed")
    for part in later[:100], later[100:]:
        project.ingest("s", part)
        wait_for_links(project)
    status = model_status(project)
    assert (status["trained_examples"], status["learned_examples"], status["weights"]) == (2_000, 600, 8)
    assert status["trained_positives"] == sum(event["y"] for event in HISTORY)
    assert status["scores"] == expected
    assert f"live: log loss {status['scores']['live']['log_loss']:.4f}, AUC" in project.run("status").stdout

    # A recompute keeps the scores, also when there is nothing new for it to train on.
    for flags in [], [], ["--full"]:
        project.run("recompute", *flags)
        after = model_status(project)
        assert (after["trained_examples"], after["learned_examples"], after["scores"]) == (2_600, 0, status["scores"])
        assert [(span["generation"], span["scores"]["examples"]) for span in after["history"]] == [(1, 2000), (2, 600)]


def test_it_learns_from_nothing_and_the_weights_table_gives_its_probabilities(project):
    project.apply(KEYED + model())
    server = project.up("speed,serving")
    [blank] = predictions(server, "m", [RED])
    assert blank["probability"] == 0.5
    assert width(blank) > 0.9

    def check_by_hand(read):
        table = project.sql("SELECT * FROM system.model_weights", read)
        scales = {row["feature"]: (row["mean"], row["scale"]) for row in table if row["mean"] is not None}
        found, rows = {row["feature"]: row["weight"] for row in table}, [*ROWS, RED | {"k": "new"}]
        by_hand = [probability(found, terms(row, scales)) for row in rows]
        assert probabilities(server, "m", rows, read) == pytest.approx(by_hand, abs=1e-12)

    server.write("s", HISTORY)
    errors = [abs(found - truth(row)) for found, row in zip(probabilities(server, "m", ROWS), ROWS, strict=True)]
    assert mean(errors) < 0.06
    assert probabilities(server, "m", [RED], "batch") == [0.5]
    check_by_hand("strong")

    project.run("recompute")
    server.write("s", [event | {"k": "new", "y": True} for event in generate(2_000, 200)])
    assert weights(project)["k=new"] > 0.5
    assert weights(project, column="batch_weight")["k=new"] == 0
    assert "k=new" not in weights(project, read="batch")
    check_by_hand("strong")
    check_by_hand("batch")


def test_the_learners_of_partitions_are_averaged_and_see_no_duplicate(project):
    project.apply(KEYED + model())
    project.ingest("s", HISTORY)
    project.run("recompute")
    project.ingest("s", SINCE)
    learned = weights(project)
    project.ingest("s", HISTORY[-100:] + SINCE)
    assert weights(project) == learned

    project.run("recompute")
    places = DeltaTable(project.data / "events/s").to_pyarrow_table(engine="datafusion").to_pylist()
    partitions = {place["id"]: place["_partition"] for place in places}
    average = Counter()
    for partition in range(4):
        own = [event for event in SINCE if partitions[event["id"]] == partition]
        learner = Reference(examples(HISTORY), ["x"])
        learner.learning_rate *= 4**0.75
        for row, label in examples(own):
            learner.learn(row, label)
        average.update({name: weight * len(own) / len(SINCE) for name, weight in learner.live.items()})
    assert learned == near(dict(average))


def test_a_write_without_a_key_gives_each_partition_a_fair_sample(project):
    project.apply(stream(4) + model(query="SELECT y, k FROM s"))
    # As from two sensors in turn. A learner that saw only one of them would learn nothing about `k`.
    project.ingest("s", [event | {"k": "ab"[event["id"] % 2], "y": event["id"] % 2 == 1} for event in HISTORY])
    ends = [partition["end"] for partition in project.status()["streams"][0]["partitions"]]
    assert len(ends) == 4
    assert min(ends) > 300
    assert project.value("SELECT m('a')") < 0.2 < 0.8 < project.value("SELECT m('b')")


def test_a_window_reaches_back_from_the_latest_event_that_is_not_in_the_future(project):
    project.apply(stream() + model("m", ", window = '10 hours'") + model("whole"))
    project.ingest("s", SINCE + HISTORY)
    project.run("recompute")
    assert model_status(project, "whole")["trained_examples"] == 2_600
    assert model_status(project)["trained_examples"] == 600
    assert weights(project, read="batch") == near(Reference(examples(SINCE), ["x"]).batch)

    # One wrong clock must not empty the window.
    project.ingest("s", [SINCE[0] | {"at": "2199-01-01T00:00:00Z", "k": "red"}])
    project.run("recompute")
    assert model_status(project)["trained_examples"] == 601

    project.ingest("s", [event | {"k": "later"} for event in generate(9_000, 50)])
    project.run("recompute")
    assert model_status(project)["trained_examples"] == 51
    assert "k=blue" not in weights(project)


def test_an_event_later_today_does_not_empty_the_window(project):
    now = datetime.now(UTC)
    project.apply(stream() + model(options=", window = '1 hour'"))
    project.ingest("s", [event | {"at": (now - timedelta(minutes=1)).isoformat()} for event in HISTORY[:100]])
    project.ingest("s", [HISTORY[100] | {"at": (now + timedelta(hours=2)).isoformat()}])
    project.run("recompute")
    assert model_status(project)["trained_examples"] == 101


def test_features_may_come_from_views_joins_and_lists(project):
    project.write("shades.csv", "k,shade\nred,warm\nblue,cold\n")
    project.apply(
        stream()
        + "CREATE TABLE shades (k TEXT, shade TEXT) WITH (file = 'shades.csv');"
        + "CREATE VIEW shaded AS SELECT s.*, shade FROM s LEFT JOIN shades ON s.k = shades.k;"
        + model(query="SELECT y, shade, tag FROM shaded, unnest(tags) AS t (tag) WHERE NOT b")
    )
    events = [
        event | {"tags": ["p", "q"][: event["id"] % 3], "y": None if event["id"] % 7 == 0 else event["y"]}
        for event in generate(0, 900)
    ]

    def rows(events, shades):
        labelled = [event for event in events if event["y"] is not None and not event["b"]]
        return [({"shade": shades.get(one["k"]), "tag": tag}, one["y"]) for one in labelled for tag in one["tags"]]

    project.ingest("s", events[:600])
    project.run("recompute")
    project.ingest("s", events[600:])
    shades = {"red": "warm", "blue": "cold"}
    reference = Reference(rows(events[:600], shades))
    for row, label in rows(events[600:], shades):
        reference.learn(row, label)
    assert weights(project, read="batch") == near(reference.batch)
    assert weights(project) == near(reference.live)

    project.write("shades.csv", "k,shade\ngreen,fresh\n")
    project.run("apply")
    project.run("recompute")
    assert weights(project, read="batch") == near(Reference(rows(events, {"green": "fresh"})).batch)


def test_apply_trains_a_new_or_changed_model_on_all_history_and_drops_a_removed_one(project):
    project.apply(stream())
    project.ingest("s", HISTORY)
    project.run("recompute")
    for l2 in 1, 100:
        project.apply(stream() + model(options=f", l2 = {l2}"))
        assert weights(project, read="batch") == near(Reference(examples(HISTORY), ["x"], l2).batch)
    before = project.value("SELECT m('red', 50, true)", "batch")
    generation = project.status()["generation"]["number"]

    project.apply(stream())
    assert project.status()["models"] == project.sql("SELECT * FROM system.model_weights") == []
    assert "Invalid function `m`" in project.refusal("sql", "SELECT m('red', 50, true)")
    assert project.value("SELECT m('red', 50, true)", f"generation:{generation}") == before


def test_a_failing_expression_fails_its_model_alone_until_it_is_corrected(project):
    rest = stream() + model("sound") + "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM s;"
    project.apply(rest + model(query="SELECT y, CAST(k AS INT) AS n FROM s"))
    project.ingest("s", [event | {"k": "x1" if event["id"] == 30 else "1"} for event in HISTORY[:50]])
    server = project.up("speed,serving")
    wait_until(lambda: server.get("/v1/status").json()["streams"][0]["lag"] == 0, "the links")
    assert project.value("SELECT m(1)", "batch") == 0.5

    def check(read):
        response = server.post("/v1/models/m/predict", json={"rows": [{"n": 1}], "read": read})
        assert response.status_code == 422
        refusal = project.refusal("sql", "--read", read, "SELECT m(1)")
        for message in response.json()["detail"], refusal, project.status(exit_status=1)["models"][0]["failure"]:
            for part in "the model `m` failed", "offset 30", "'x1'", "brackish apply":
                assert part in message
        assert [failure["name"] for failure in project.status(exit_status=1)["failures"]] == ["m"]
        assert project.value("SELECT n FROM total", read) == 50
        assert project.sql("SELECT DISTINCT model FROM system.model_weights", read) == [{"model": "sound"}]
        assert weights(project, "sound", read, "examples")[INTERCEPT] == 50

    check("strong")
    project.run("recompute")
    check("batch")
    check("strong")

    project.apply(rest + model(query="SELECT y, TRY_CAST(k AS INT) AS n FROM s"))
    assert weights(project, read="batch", column="examples") == {INTERCEPT: 50, "n": 49}
    assert project.status()["failures"] == []


def test_weights_stay_finite_on_extreme_input(project):
    extremes = [1e308, -1e308, 5e-324, 1e-300, 0.0, -0.0, "NaN", "inf", "-inf", None, 1e100, 1.0]
    query = "SELECT y, k, CAST(tags[1] AS DOUBLE) AS x, y AS leak, id * 1e-300 AS tiny FROM s"
    options = {"m": "", "wild": ", l2 = 0, learning_rate = 10", "stiff": ", l2 = 1e9, learning_rate = 10"}
    project.apply(KEYED + "".join(model(name, more, query) for name, more in options.items()))
    server = project.up("speed,serving")

    def write(first, values):
        events = generate(first, 240)
        for event in events:
            value = values[event["id"] % len(values)]
            event |= {"tags": [None if value is None else str(value)], "k": ["", "é" * 5_000][event["id"] % 2]}
        server.write("s", events)

    def check():
        numbers = [value for value in extremes if not isinstance(value, str)]
        rows = [{"k": "", "x": value, "leak": True, "tiny": value} for value in numbers]
        for read in "batch", "strong":
            # JSON has null for NaN and infinity.
            for row in server.sql("SELECT * FROM system.model_weights", read=read):
                assert None not in (row["weight"], row["batch_weight"]), row
                assert row["feature"] not in ("x", "tiny") or None not in (row["mean"], row["scale"]), row
            for name in options:
                assert all(width(prediction) >= 0 for prediction in predictions(server, name, rows, read))
        wait_for_links(project)
        for status in project.status()["models"]:
            assert math.isfinite(status["scores"]["live"]["log_loss"] + status["scores"]["batch"]["log_loss"])

    # The scale is first that of ordinary numbers, and then that of the extremes.
    for first, values in (0, [1.0, 1.0 + 1e-15]), (1_000, extremes), (2_000, extremes):
        write(first, values)
        check()
        project.run("recompute")
    check()
    assert project.value("SELECT m('', CAST('NaN' AS DOUBLE), true, 0) = m('', NULL, true, 0)") is True


def test_an_interval_holds_the_truth_and_is_wide_where_examples_are_few(project):
    project.apply(stream() + model())
    project.ingest("s", HISTORY + [event | {"k": "rare"} for event in generate(2_000, 4)])
    project.run("recompute")
    server = project.up("serving")
    found = predictions(server, "m", ROWS, "batch")
    assert mean(one["low"] < truth(row) < one["high"] for one, row in zip(found, ROWS, strict=True)) >= 0.9

    rows = [RED | {"k": k} for k in ("green", "rare", "unseen")]
    common, rare, unseen = map(width, predictions(server, "m", rows))
    assert common < 0.2 < 0.4 < rare < unseen

    def logit_width(x):
        [one] = predictions(server, "m", [RED | {"x": x}])
        return math.log(one["high"] / (1 - one["high"]) * (1 - one["low"]) / one["low"])

    assert logit_width(250) > 2 * logit_width(50)

    server.write("s", [event | {"k": "unseen"} for event in generate(3_000, 300)])
    assert width(predictions(server, "m", rows)[2]) < unseen / 2
    assert width(predictions(server, "m", rows, "batch")[2]) > 0.4


@pytest.mark.parametrize("label", [False, True])
def test_one_class_so_far_gives_a_sensible_probability_and_a_wide_interval(project, label):
    project.apply(KEYED + model())
    project.ingest("s", [event | {"y": label} for event in HISTORY[:20]])
    server = project.up("serving")

    def check(read):
        [one] = predictions(server, "m", [RED], read)
        assert 0.005 < abs(one["probability"] - label) < 0.1
        assert width(one) > 0.1

    check("strong")
    project.run("recompute")
    check("batch")
    check("strong")
    assert model_status(project)["scores"]["live"]["auc"] is None

    # The other class is not ruled out.
    server.write("s", [event | {"y": not label} for event in HISTORY[20:220]])
    assert abs(probabilities(server, "m", [RED])[0] - label) > 0.8


def test_a_constant_feature_changes_nothing_until_it_varies(project):
    with_constants = model(query="SELECT y, b, k, x FROM s")
    project.apply(stream() + with_constants + model("bare", query="SELECT y, b FROM s"))
    project.ingest("s", [event | {"k": "same", "x": 0.1} for event in HISTORY])
    project.run("recompute")
    server, usual = project.up("serving"), {"b": True, "k": "same", "x": 0.1}
    [bare] = predictions(server, "bare", [usual], "batch")
    same, *others = predictions(server, "m", [usual, usual | {"x": 1e9}, usual | {"k": "other"}], "batch")
    assert same["probability"] == near(bare["probability"])
    for other in others:
        assert other["probability"] == near(bare["probability"])
        assert width(other) > 0.5 > 0.15 > width(same)

    server.write("s", [event | {"k": "same", "x": 10 * event["y"]} for event in SINCE])
    low, high = probabilities(server, "m", [usual | {"x": 0}, usual | {"x": 10}])
    assert low < 0.2 < 0.8 < high


def test_a_scale_from_two_examples_does_not_make_certainties_of_ordinary_numbers(project):
    project.apply(stream() + model())
    project.ingest("s", [HISTORY[0] | {"x": 50, "y": False}, HISTORY[1] | {"x": 50.01, "y": True}])
    project.run("recompute")
    project.ingest("s", HISTORY[2:])
    project.run("recompute")
    scores = model_status(project)["scores"]
    assert scores["live"]["log_loss"] < scores["base_rate"]["log_loss"]


@pytest.mark.parametrize("trained", [False, True], ids=["from nothing", "from a generation"])
def test_a_restart_halfway_through_a_partition_changes_no_weight(project, tmp_path, trained):
    steady, events = Project(tmp_path / "steady"), [*SINCE, *(event | {"k": "new"} for event in generate(3_000, 60))]
    random.Random(1).shuffle(events)
    for one in project, steady:
        one.apply(KEYED + model())
        if trained:
            one.ingest("s", HISTORY)
            one.run("recompute")
    steady.ingest("s", events)

    for first in range(0, len(events), 220):
        project.ingest("s", events[first : first + 220])
        worker = project.up("speed")
        wait_for_links(project)
        worker.kill()
    everything = "SELECT * FROM system.model_weights ORDER BY feature"
    assert project.sql(everything, "live") == steady.sql(everything)

    scores = model_status(project)["scores"]
    steady.run("recompute")
    assert model_status(steady)["scores"] == scores


def peak_bytes(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss * 1024


def many_values(each):
    """A model with `each` values of its own for every event."""
    values = f"SELECT y, k, id, unnest(range({each})) AS n FROM s"
    return model(query=f"SELECT y <> (n % 5 = 0) AS y, k, concat(id, '-', n) AS visitor FROM ({values})")


def test_a_feature_with_very_many_values_trains_within_memory(project):
    each = 1_000 if FULL else 20
    project.apply(stream() + many_values(each))
    project.ingest("s", HISTORY[:1_000])
    count = "SELECT count(*) FROM system.model_weights WHERE feature LIKE 'visitor=%'"
    assert project.value(count) == 1_000 * each
    peak = peak_bytes(project.command("recompute"))
    print(f"{1_000 * each} values: {peak >> 20} MiB")
    assert peak < 1 << 30
    assert model_status(project)["converged"]
    assert project.value(count, "batch") == 1_000 * each
    assert project.value("SELECT m('red', '0-0') > m('red', '0-1')", "batch") != HISTORY[0]["y"]


def test_apply_names_the_limit_on_weights(project):
    project.apply(stream())
    project.ingest("s", HISTORY[:201])
    project.run("recompute")
    limit = "the model `m` has more than the limit of 2000000 weights"
    project.write("project.sql", stream() + many_values(10_000))
    assert limit in project.refusal("apply")
    assert project.value("SELECT count(*) FROM s") == 201

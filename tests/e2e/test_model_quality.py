"""Models on public data: as good as scikit-learn's in a batch, better online, and calibrated on rare clicks.

BRACKISH_TEST_FULL=1 takes the whole year of flights, for which an optimised binary is best.
"""

import csv
import gzip
from datetime import date
from itertools import groupby, product
from statistics import mean

import pytest
from learning import FULL, Reference, model_status, probabilities
from sklearn.metrics import log_loss

FIRST_DAY, JULY, LAST_DAY = ("2013-01-01", "2013-07-01", "2013-12-31")
if not FULL:
    FIRST_DAY, LAST_DAY = "2013-06-17", "2013-07-07"

STREAM = """
CREATE STREAM flights (
  time_hour TIMESTAMP, carrier TEXT, flight INT, origin TEXT, dest TEXT, hour INT, distance INT, dep_delay INT,
  arr_delay INT
) WITH (event_time = 'time_hour', partition_by = 'day', {});
CREATE VIEW examples AS
SELECT time_hour, arr_delay > 15 AS late, arr_delay <= 15 AS on_time, carrier, origin, dest, distance, dep_delay,
       CAST(hour AS TEXT) AS hour, to_char(time_hour AT TIME ZONE 'America/New_York', '%a') AS weekday
FROM flights;
"""
FEATURES = ("carrier", "origin", "dest", "hour", "weekday")
NUMBERS = ("distance", "dep_delay")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def model(name, label, features, options="", condition="true"):
    return (
        f"CREATE MODEL {name} WITH (label = '{label}'{options}) AS "
        f"SELECT {label}, {', '.join(features)} FROM examples WHERE {condition};\n"
    )


@pytest.fixture(scope="module")
def flights(data):
    """In the order of their scheduled times. `date` and `weekday` are New York's, and the stream has neither.

    The file's own order is that of the actual departures, which puts each hour's late flights last.
    """
    found = []
    with gzip.open(data / "flights/flights.csv.gz", "rt") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: (int(row["minute"]), int(row["flight"]))):
            day = date(2013, int(row["month"]), int(row["day"]))
            if FIRST_DAY <= day.isoformat() <= LAST_DAY:
                texts = {name: row[name] for name in ("time_hour", "carrier", "flight", "origin", "dest", "hour")}
                numbers = {name: None if row[name] == "NA" else int(row[name]) for name in (*NUMBERS, "arr_delay")}
                found.append(texts | numbers | {"date": day.isoformat(), "weekday": WEEKDAYS[day.weekday()]})
    return sorted(found, key=lambda flight: flight["time_hour"])


def examples(flights, features=FEATURES, label="late"):
    return [
        ({name: flight[name] for name in features}, (flight["arr_delay"] > 15) == (label == "late"))
        for flight in flights
        if flight["arr_delay"] is not None
    ]


def test_batch_probabilities_are_scikit_learns(project, flights):
    # A few hours of flights are few enough for a dense matrix, which goes to linfa.
    noon, few = f"{FIRST_DAY}T17:00:00Z", ("carrier", "origin", "distance")
    cases = {
        "late": ("late", FEATURES, 1, None),
        "on_time": ("on_time", FEATURES, 1, None),
        "with_numbers": ("late", FEATURES + NUMBERS, 1, None),
        "penalised": ("late", FEATURES, 300, None),
        "dense_late": ("late", few, 1, noon),
        "dense_on_time": ("on_time", few, 0.1, noon),
    }
    models = [
        model(name, label, features, f", l2 = {l2}", f"time_hour < '{until}'" if until else "true")
        for name, (label, features, l2, until) in cases.items()
    ]
    project.apply(STREAM.format("partitions = 4") + "".join(models))
    project.ingest("flights", flights)
    project.run("recompute")

    server = project.up("serving")
    for name, (label, features, l2, until) in cases.items():
        chosen = examples([flight for flight in flights if not until or flight["time_hour"] < until], features, label)
        status = model_status(project, name)
        assert (status["trained_examples"], status["converged"]) == (len(chosen), True)
        assert (status["trained_examples"] * status["weights"] <= 100_000) == name.startswith("dense")
        assert (2 * status["trained_positives"] > len(chosen)) == (label == "on_time")

        reference = Reference(chosen, [number for number in NUMBERS if number in features], l2)
        rows, worst = list({tuple(row.values()): row for row, _ in chosen}.values()), 0
        for first in range(0, len(rows), 20_000):
            some = rows[first : first + 20_000]
            pairs = zip(
                probabilities(server, name, some, "batch"), reference.predict(some, reference.batch), strict=True
            )
            worst = max(worst, *(abs(ours - theirs) for ours, theirs in pairs))
        print(f"{name}: {len(chosen)} examples, largest difference {worst:.6f}")
        assert worst < 0.002, name


@pytest.fixture(scope="module")
def halves(flights):
    """The flights before July, and the rest as a list of hours for each day."""
    later = groupby((flight for flight in flights if flight["date"] >= JULY), key=lambda flight: flight["date"])
    days = [[list(hour) for _, hour in groupby(day, key=lambda flight: flight["time_hour"])] for _, day in later]
    return [flight for flight in flights if flight["date"] < JULY], days


@pytest.fixture(scope="module")
def reference_losses(halves):
    """Of one learner that is never retrained, and of the batch weights alone."""
    history, days = halves
    reference, labels, live, batch = Reference(examples(history)), [], [], []
    for hour in (examples(hour) for day in days for hour in day):
        live += reference.predict([row for row, _ in hour], reference.live)
        batch += reference.predict([row for row, _ in hour], reference.batch)
        for row, label in hour:
            labels.append(label)
            reference.learn(row, label)
    return log_loss(labels, live), log_loss(labels, batch)


# Partitions, whether the stream has a dedup key, and whether each day ends in a recompute. The four have every pair.
REPLAYS = [(1, False, False), (1, True, True), (4, False, True), (4, True, False)]
if FULL:
    REPLAYS = list(product((1, 4), (False, True), (False, True)))


@pytest.mark.parametrize(("partitions", "keyed", "recomputes"), REPLAYS)
def test_each_hour_is_predicted_well_before_it_is_learned(
    project, halves, reference_losses, partitions, keyed, recomputes
):
    key = ", dedup_key = 'carrier, flight'" if keyed else ""
    history, days = halves
    project.apply(STREAM.format(f"partitions = {partitions}{key}") + model("m", "late", FEATURES))
    project.ingest("flights", history)
    project.run("recompute")

    server, labels, predicted = project.up("speed,serving"), [], []
    for day in days:
        for hour in day:
            known = examples(hour)
            predicted += probabilities(server, "m", [row for row, _ in known])
            labels += [label for _, label in known]
            server.write("flights", hour)
        if recomputes:
            project.run("recompute")

    loss, (one_learner, batch_alone) = log_loss(labels, predicted), reference_losses
    print(f"{len(labels)} flights: log loss {loss:.4f}; one learner {one_learner:.4f}, batch alone {batch_alone:.4f}")
    if partitions == 1 and not recomputes:
        assert loss == pytest.approx(one_learner, abs=1e-4)
    if FULL:
        assert loss <= (0.440 if partitions == 1 else 0.445)
    else:
        assert loss < one_learner + 0.015 < batch_alone - 0.02


@pytest.mark.parametrize("partitions", [1, 4])
def test_the_mean_prediction_of_a_rare_click_is_near_the_click_rate(project, data, partitions):
    features = ["item_id", "position", *(f"user_feature_{number}" for number in range(4))]
    with gzip.open(data / "clicks/random-men.csv.gz", "rt") as file:
        shown = [{name: row[name] for name in ("timestamp", "click", *features)} for row in csv.DictReader(file)]
    assert (len(shown), sum(row["click"] == "1" for row in shown)) == (10_000, 46)
    # The key fixes each event's partition, so that every run learns the same.
    stream = (
        f"(timestamp TIMESTAMP, click INT, {' TEXT, '.join(features)} TEXT) WITH (event_time = 'timestamp', "
        f"partition_by = 'day', partitions = {partitions}, dedup_key = 'timestamp, item_id, position')"
    )
    project.apply(
        "".join(
            f"CREATE STREAM {name}_shown {stream}; CREATE MODEL {name} WITH (label = 'clicked') AS "
            f"SELECT click = 1 AS clicked, {', '.join(features)} FROM {name}_shown;"
            for name in ("from_half", "from_nothing")
        )
    )

    def check(name, read):
        predicted = mean(
            row["p"] for row in project.sql(f"SELECT {name}({', '.join(features)}) AS p FROM {name}_shown", read)
        )
        print(f"{name} at {read}: mean prediction {predicted:.5f}")
        assert predicted == pytest.approx(0.0046, rel=0.25), (name, read)

    project.ingest("from_half_shown", shown[:5_000])
    project.run("recompute")
    project.ingest("from_half_shown", shown[5_000:])
    project.ingest("from_nothing_shown", shown)
    check("from_half", "strong")
    check("from_nothing", "strong")
    project.run("recompute")
    check("from_nothing", "batch")
    check("from_nothing", "strong")

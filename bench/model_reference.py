"""River's and scikit-learn's side of the model benchmark, and the checks that Brackish's answers agree with theirs.

Each step is a process of its own, and writes what it found as JSON. Its times leave out starting Python.
"""

import csv
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from scipy.sparse import csr_matrix  # type: ignore[import-untyped]
from scipy.special import expit  # type: ignore[import-untyped]
from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

# The query of examples/flights/late.sql.
FEATURES = ("carrier", "origin", "dest", "hour", "weekday")
EXAMPLES = """
SELECT arr_delay > 15 AS is_late, carrier, origin, dest, CAST(hour AS TEXT) AS hour,
       strftime(timezone('America/New_York', time_hour), '%a') AS weekday
FROM {} WHERE arr_delay IS NOT NULL
"""
LEARNING_RATE = 0.03
INTERCEPT = "(intercept)"


def online(flights: str) -> dict[str, float]:
    """Predicts and then learns each example. They are ready in memory before the clock starts."""
    from river import linear_model, optim, preprocessing

    rows = duckdb.execute(EXAMPLES.format("read_csv(?, nullstr = 'NA')"), [flights]).fetchall()
    examples = [(dict(zip(FEATURES, features, strict=True)), label) for label, *features in rows]

    def new_parts() -> tuple[Any, Any]:
        model = linear_model.LogisticRegression(optimizer=optim.SGD(LEARNING_RATE), intercept_lr=LEARNING_RATE)
        # By default it writes a zero for every other category, which is far slower.
        return preprocessing.OneHotEncoder(drop_zeros=True), model

    def timed(model: Any, encode: Callable[[Any], Any]) -> tuple[float, float]:
        start, loss = time.perf_counter(), 0.0
        for features, label in examples:
            encoded = encode(features)
            loss -= math.log(model.predict_proba_one(encoded)[label])
            model.learn_one(encoded, label)
        return time.perf_counter() - start, loss / len(examples)

    encoder, model = new_parts()
    pipeline, loss = timed(encoder | model, lambda features: features)
    # A pipeline is the usual way, and encodes each example twice.
    encoder, model = new_parts()
    by_hand, _ = timed(model, encoder.transform_one)
    return {"pipeline": pipeline, "by_hand": by_hand, "examples": len(examples), "log_loss": loss}


def retrain(events: str, weights: str) -> dict[str, float]:
    """Fits the generation's Parquet files, and compares its probabilities with those of Brackish's `weights`."""
    start = time.perf_counter()
    query = EXAMPLES.format("read_parquet(?, hive_partitioning = false)")
    table: Any = duckdb.execute(query, [f"{events}/*/*.parquet"]).to_arrow_table()
    labels = table["is_late"].to_numpy()
    # The same matrix as OneHotEncoder's, in a fraction of its time.
    names: list[str] = []
    columns = np.empty((len(labels), len(FEATURES)), np.int32)
    for index, feature in enumerate(FEATURES):
        encoded = table[feature].combine_chunks().dictionary_encode()
        columns[:, index] = encoded.indices.to_numpy() + len(names)
        names += [f"{feature}={value}" for value in encoded.dictionary.to_pylist()]
    del table
    matrix = csr_matrix((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, len(FEATURES))))
    read = time.perf_counter()
    fitted = LogisticRegression(C=1.0, solver="newton-cholesky", tol=1e-8).fit(matrix, labels)
    end = time.perf_counter()

    with open(weights, newline="") as file:
        ours = {row["feature"]: float(row["weight"]) for row in csv.DictReader(file)}
    if set(ours) != {INTERCEPT, *names}:
        sys.exit(f"the features differ in {set(ours) ^ {INTERCEPT, *names}}")
    predicted = expit(matrix @ np.array([ours[name] for name in names]) + ours[INTERCEPT])
    difference = np.abs(predicted - fitted.predict_proba(matrix)[:, 1]).max()
    return {"seconds": end - start, "fit_seconds": end - read, "examples": len(labels), "difference": float(difference)}


STEPS: dict[str, Callable[..., dict[str, float]]] = {step.__name__: step for step in (online, retrain)}

if __name__ == "__main__":
    duckdb.execute("SET enable_progress_bar = false")
    Path(sys.argv[2]).write_text(json.dumps(STEPS[sys.argv[1]](*sys.argv[3:])))

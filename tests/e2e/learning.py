"""What a model should come to, worked out without Brackish. An example is a dict of features, and its label."""

import math
import os
from collections import Counter

import numpy as np
from harness import wait_until
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

# Runs the scaled-down cases at their full size.
FULL = os.environ.get("BRACKISH_TEST_FULL") == "1"
INTERCEPT = "(intercept)"
WARM_UP = 500


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def terms(features, scales):
    """The value of each weight that a row has, by its name. `scales` has each number's mean and deviation."""
    values = {INTERCEPT: 1.0}
    for name, value in features.items():
        if name in scales:
            mean, deviation = scales[name]
            values[name] = (value - mean) / deviation if value is not None and deviation else 0.0
        elif value is None:
            values[f"{name} IS NULL"] = 1.0
        else:
            values[f"{name}={str(value).lower() if isinstance(value, bool) else value}"] = 1.0
    return values


def probability(weights, values):
    return sigmoid(sum(weights.get(name, 0.0) * value for name, value in values.items()))


class Reference:
    """scikit-learn's fit, and one learner that goes on from it."""

    def __init__(self, examples, numbers=(), l2=1.0, learning_rate=0.03):
        known = {name: [row[name] for row, _ in examples if row[name] is not None] for name in numbers}
        self.scales = {name: (np.mean(values), np.std(values)) for name, values in known.items()}
        names, labels = DictVectorizer(), [label for _, label in examples]
        matrix = names.fit_transform(terms(row, self.scales) | {INTERCEPT: 0.0} for row, _ in examples)
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        fitted = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-10).fit(matrix, labels)
        self.batch = dict(zip(names.feature_names_, fitted.coef_[0], strict=True)) | {INTERCEPT: fitted.intercept_[0]}
        self.live, self.learning_rate, self.labels = dict(self.batch), learning_rate, Counter(labels)
        for row, label in examples[-WARM_UP:]:
            self.learn(row, label)
        self.labels = Counter(labels)

    def base_rate(self):
        return (self.labels[True] + 0.5) / (self.labels.total() + 1)

    def predict(self, rows, weights):
        return [probability(weights, terms(row, self.scales)) for row in rows]

    def learn(self, row, label):
        values, rarer = terms(row, self.scales), min(self.base_rate(), 1 - self.base_rate())
        step = self.learning_rate * math.sqrt(min(1, rarer / 0.1)) * (label - probability(self.live, values))
        for name, value in values.items():
            self.live[name] = self.live.get(name, 0.0) + step * value / max(1, (value / 3) ** 2)
        self.labels[label] += 1


def predictions(server, model, rows, read="strong"):
    response = server.post(f"/v1/models/{model}/predict", json={"rows": rows, "read": read})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def probabilities(server, model, rows, read="strong"):
    return [prediction["probability"] for prediction in predictions(server, model, rows, read)]


def weights(project, model="m", read="strong", column="weight"):
    rows = project.sql(f"SELECT * FROM system.model_weights WHERE model = '{model}'", read)
    return {row["feature"]: row[column] for row in rows}


def model_status(project, model="m"):
    [status] = [status for status in project.status()["models"] if status["name"] == model]
    return status


def wait_for_links(project):
    def are_complete():
        streams = project.status()["streams"]
        return streams and all(stream["lag"] == 0 for stream in streams)

    wait_until(are_complete, "the links to reach the end of the log")


def assert_mistakes_named(project, sound, mistakes):
    """Each mistake is one line, after the `sound` definitions, and maps to words of its message."""
    project.write("project.sql", sound + "".join(mistakes))
    lines = project.refusal("apply").splitlines()
    assert f"{len(mistakes)} mistakes" in lines[0]
    for number, message in enumerate(mistakes.values(), sound.count("\n") + 1):
        [line] = [line for line in lines if line.startswith(f"project.sql:{number}:")]
        assert message in line

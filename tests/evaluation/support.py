"""Minimal classifiers and a synthetic table whose label has a known cause."""

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from qfraud.core.base import FraudClassifier
from qfraud.data import Columns, load_dataset

ROLE_OPTIONS = ("--label", "fraud", "--id", "ref", "--time", "when", "--amount", "amount")


class LinearClassifier(FraudClassifier):
    """Logistic regression. With `backend="remote"` it records each fit and score as a paid call."""

    paid_calls = []  # noqa: RUF012

    def __init__(self, backend="statevector", pos_label=None, random_state=None):
        self.backend, self.pos_label, self.random_state = backend, pos_label, random_state

    def _fit(self, samples):
        if self.count_paid_jobs():
            self.paid_calls.append("fit")
        regression = LogisticRegression().fit(np.nan_to_num(samples.matrix), samples.is_fraud, samples.weight)
        self.coef_, self.intercept_ = regression.coef_[0], regression.intercept_[0]
        self.training_matrix_ = samples.matrix

    def _compute_margin(self, matrix):
        if self.count_paid_jobs():
            self.paid_calls.append("score")
        return np.nan_to_num(matrix) @ self.coef_ + self.intercept_

    def count_paid_jobs(self):
        return int(self.backend == "remote")

    def get_local_params(self):
        return {"backend": "statevector"} if self.count_paid_jobs() else {}


class LookupClassifier(LinearClassifier):
    """Returns the label of a training row, and a constant margin for any other row."""

    def _fit(self, samples):
        self.labels_ = dict(zip(map(tuple, samples.matrix), samples.is_fraud, strict=True))

    def _compute_margin(self, matrix):
        return np.array(
            [{True: 9.0, False: -9.0, None: -2.0}[self.labels_.get(tuple(row))] for row in matrix]
        )


def make_ledger(row_count=3000, seed=0, signal=2.5):
    """Return ten days of rows whose fraud probability increases with `risk`."""
    generator = np.random.default_rng(seed)
    risk = generator.normal(size=row_count)
    seconds = np.sort(generator.integers(0, 10 * 86_400, row_count))
    return pl.DataFrame(
        {
            "ref": [f"T{seed}-{index:05}" for index in range(row_count)],
            "when": np.datetime64("2024-03-01", "ms") + seconds * 1000,
            "risk": risk,
            "noise": generator.normal(size=row_count),
            "shop": generator.choice(["books", "food", "fuel"], row_count),
            "amount": generator.uniform(1, 9, row_count).round(2),
            "fraud": (generator.random(row_count) < 1 / (1 + np.exp(2 + signal * (1 - risk)))).astype(int),
        }
    )


def load_ledger(frame):
    """Load a frame with the roles in `ROLE_OPTIONS`."""
    return load_dataset(frame, Columns(label="fraud", ids="ref", time="when", amount="amount"))

"""Shapley values and reasons."""

import itertools

import numpy as np
import polars as pl
import pytest

from qfraud import FraudDetector, QBoostClassifier, QSVMClassifier, load, save
from qfraud.data import Columns, load_dataset
from qfraud.ensemble.constants import MODEL_NAMES
from qfraud.ensemble.registry import make_model
from qfraud.evaluation import reasons

MODELS = {name: make_model(name) for name in MODEL_NAMES if name != "xgboost-search"} | {
    "published": QBoostClassifier(learner="tree"),
    "shots": QSVMClassifier(backend="shots"),
}


def make_rows_with_causes(rows, seed):
    """Return rows whose frauds have a large sum or one shop, and the column that causes each fraud."""
    rng = np.random.default_rng(seed)
    cause = rng.choice(["", "Sum paid", "Shop"], rows, p=[0.88, 0.06, 0.06])
    columns = {
        "Age": rng.normal(40, 9, rows).round(1),
        "Sum paid": (rng.normal(1200, 100, rows) + 600 * (cause == "Sum paid")).round(2),
        "Shop": np.where(cause == "Shop", "Gold & Co", rng.choice(["books", "food", "fuel"], rows)),
        "Distance": rng.exponential(5, rows),
        "fraud": (cause != "").astype(int),
    }
    return pl.DataFrame(columns), cause


@pytest.mark.parametrize("kind", MODELS)
def test_first_reason_is_injected_cause(kind, tmp_path):
    fitted = FraudDetector(MODELS[kind]).fit(
        load_dataset(make_rows_with_causes(800, 0)[0], Columns(label="fraud", keep=["Shop"]))
    )
    save(fitted, tmp_path / "model")
    rows, cause = make_rows_with_causes(300, 1)
    frauds, cause = rows.filter(cause != ""), cause[cause != ""].tolist()
    expected = [(name, str(frauds[row, name])) for row, name in enumerate(cause)]
    actual = load(tmp_path / "model").reasons(frauds)
    assert np.mean([given[:1] == [first] for given, first in zip(actual, expected, strict=True)]) > 0.9


def test_shapley_values_are_exact_for_pairwise_interactions(monkeypatch):
    monkeypatch.setattr(reasons, "BLOCK_CELLS", 12)
    rng = np.random.default_rng(0)
    coupling, reference_row = rng.normal(size=(4, 4)), np.array([0.5, np.nan, 1, 2])
    rows = np.where(rng.random((6, 4)) < 0.3, reference_row, rng.normal(size=(6, 4)))

    def compute_margin(matrix):
        values = np.sin(np.nan_to_num(matrix, nan=3))
        return np.einsum("ri,ij,rj->r", values, coupling, values)

    expected = np.zeros(rows.shape)
    for order in itertools.permutations(range(4)):
        coalition = np.tile(reference_row, (6, 1))
        for column in order:
            before = compute_margin(coalition)
            coalition[:, column] = rows[:, column]
            expected[:, column] += (compute_margin(coalition) - before) / 24
    assert reasons.compute_shapley_values(compute_margin, rows, reference_row) == pytest.approx(expected)


def test_redundant_features_are_both_selected():
    shapley_values = reasons.compute_shapley_values(
        lambda rows: rows[:, :2].max(axis=1), np.ones((1, 3)), np.zeros(3)
    )
    assert reasons.select_top_columns(shapley_values, 3) == [[0, 1]]


@pytest.mark.parametrize(
    ("value", "text"), [(None, "missing"), (np.nan, "missing"), (1234567.89, "1234567.89"), (7.0, "7")]
)
def test_format_value(value, text):
    assert reasons.format_value(value) == text


def test_grouping_of_unimportant_features_keeps_top_columns():
    rng = np.random.default_rng(0)
    coefficients = np.r_[np.full(5, 3.0), np.full(95, 0.01)]
    rows = np.abs(rng.normal(size=(20, 100)))
    rows[0, 90] = 5_000
    values = reasons.compute_shapley_values(
        lambda matrix: matrix @ coefficients, rows, np.zeros(100), coefficients
    )
    assert reasons.select_top_columns(values, 3) == reasons.select_top_columns(rows * coefficients, 3)
    assert values[0, 90] == pytest.approx(50) and not values[1:, 90].any()

"""Rejection of evidently broken input."""

import polars as pl
import pytest

from qfraud import FraudDetector, QBoostClassifier
from qfraud.data import load_dataset
from qfraud.errors import InputError
from qfraud.evaluation.monitoring import evaluate_detector
from qfraud.evaluation.scoring import score_file
from qfraud.partitioned import score_partitions
from tests.evaluation.support import make_ledger

RISK, AMOUNT, INDEX = pl.col("risk"), pl.col("amount"), pl.int_range(pl.len())


def make_rows(row_count, seed):
    """Return rows whose label depends on the signed `risk`, the positive `amount` and the category `shop`."""
    rows = make_ledger(row_count, seed)
    is_fraud = (pl.col("fraud") == 1) | (AMOUNT > 8.5) | ((pl.col("shop") == "fuel") & (AMOUNT > 3))
    return rows.with_columns(fraud=is_fraud.cast(pl.Int8))


@pytest.fixture(scope="module")
def fitted():
    return FraudDetector(QBoostClassifier(random_state=0)).fit(load_dataset(make_rows(3_000, 0)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"amount": pl.when(INDEX < 5).then(AMOUNT)}, "'amount' is empty"),
        ({"amount": AMOUNT * 100}, "'amount' has values about"),
        ({"amount": AMOUNT / 1_000}, "'amount' has values about"),
        ({"amount": 0}, "'amount' has values about 0 times"),
        ({"amount": -AMOUNT}, "'amount' has the opposite sign"),
        ({"amount": -999}, "'amount' has the opposite sign"),
        ({"risk": RISK * 100}, "'risk' has values about"),
        ({"shop": pl.col("shop") + "_v2"}, "'shop' has almost only values that training did not have"),
    ],
)
def test_broken_feature_is_rejected_on_every_path(fitted, tmp_path, changes, message):
    rows, source, output = (
        make_rows(500, 1).with_columns(**changes),
        tmp_path / "new.parquet",
        tmp_path / "out.csv",
    )
    rows.write_parquet(source)
    for call in (
        lambda **options: score_file(fitted, rows, output, reasons=0, **options),
        lambda **options: score_partitions(fitted, source, output, reasons=0, **options),
        lambda **options: evaluate_detector(fitted, fitted.schema_.load(rows), **options),
        lambda **options: fitted.scores(rows, **options),
    ):
        with pytest.raises(InputError, match=f"{message}.*allow_drift"):
            call()
        assert not output.exists()
        call(allow_drift=True)
        output.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("row_count", "changes"),
    [
        (500, {"amount": AMOUNT * 3, "risk": RISK + 2}),
        (500, {"amount": pl.when(INDEX % 3 == 0).then(AMOUNT).otherwise(AMOUNT * 200)}),
        (500, {"amount": pl.when(INDEX % 2 == 0).then(AMOUNT)}),
        (500, {"noise": None}),
        (500, {"shop": pl.lit("fuel")}),
        (20, {"amount": None}),
    ],
    ids=["drift", "fraud wave", "half missing", "unimportant", "one category", "few rows"],
)
def test_drifted_input_is_scored(fitted, tmp_path, row_count, changes):
    rows = make_rows(row_count, 1).with_columns(**changes)
    assert score_file(fitted, rows, tmp_path / "out.csv", reasons=0).written == row_count

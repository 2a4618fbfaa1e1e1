import numpy as np
import polars as pl
import pytest

from qfraud.data import Columns, load_dataset
from qfraud.errors import InputError

IS_FRAUD = np.arange(200) % 10 == 3
IS_BUSINESS = np.arange(200) % 7 == 0
CABIN = np.where(IS_BUSINESS, "business", "economy")


@pytest.fixture
def unlabeled(clean):
    return clean.drop("is_fraud")


@pytest.mark.parametrize(
    "columns",
    [
        {"class": CABIN, "chargeback": IS_FRAUD},
        {"class": CABIN, "written_off": IS_FRAUD},
        {"Class": IS_BUSINESS * 1, "fraud_flag": IS_FRAUD},
        {"fraud_team": IS_BUSINESS, "chargeback": IS_FRAUD},
        {"target": IS_BUSINESS, "is_disputed": IS_FRAUD},
    ],
)
def test_ambiguous_label_column_is_rejected(unlabeled, columns):
    with pytest.raises(InputError, match="could be any of {!r}, {!r}".format(*columns)):
        load_dataset(unlabeled.drop("verified").with_columns(**columns))


@pytest.mark.parametrize(
    "columns",
    [
        {"is_fraud": IS_FRAUD, "class": CABIN},
        {"class": np.where(IS_FRAUD, "bad", "good"), "prior_fraud": IS_BUSINESS},
        {"label": IS_FRAUD, "prior_fraud": IS_BUSINESS},
        {"label": IS_FRAUD, "chargeback": IS_FRAUD & IS_BUSINESS},
    ],
)
def test_evident_label_column_is_inferred(unlabeled, columns):
    assert load_dataset(unlabeled.with_columns(**columns)).schema.label == next(iter(columns))


@pytest.mark.parametrize("name", ["approved", "not_fraud", "Class"])
def test_majority_of_ones_requires_positive(unlabeled, name):
    rows = unlabeled.with_columns(pl.Series(name, ~IS_FRAUD))
    with pytest.raises(InputError, match=r"90% of the rows.*Set `positive`"):
        load_dataset(rows, Columns(name))
    np.testing.assert_array_equal(load_dataset(rows, Columns(name, positive=0)).is_fraud, IS_FRAUD)


@pytest.mark.parametrize(
    ("pair", "positive"), [("FN", "F"), ("FN", None), ("FG", "f"), ("TF", None), ("FT", "F")]
)
def test_letter_labels(unlabeled, pair, positive):
    rows = unlabeled.with_columns(label=np.where(IS_FRAUD, *pair))
    dataset = load_dataset(rows, Columns(positive=positive))
    np.testing.assert_array_equal(dataset.is_fraud, IS_FRAUD)
    np.testing.assert_array_equal(dataset.schema.load(rows).is_fraud, IS_FRAUD)


@pytest.mark.parametrize("label_columns", [["transaction_id"], ["transaction_id", "is_fraud"]])
def test_labels_of_frauds_only_require_unlabelled(clean, unlabeled, label_columns):
    schema, frauds = load_dataset(clean).schema, clean.filter(IS_FRAUD)[label_columns]
    with pytest.raises(InputError, match="`unlabelled='legitimate'`"):
        schema.load(unlabeled, labels=frauds)
    dataset = schema.override(unlabelled="legitimate").load(unlabeled, labels=frauds)
    np.testing.assert_array_equal(dataset.is_fraud, IS_FRAUD)

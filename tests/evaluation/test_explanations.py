"""Reasons with the usual value of a card, a category or all rows."""

import re

import numpy as np
import polars as pl
import pytest

from qfraud import FraudDetector, QBoostClassifier, load, save
from qfraud.data import Columns, load_dataset, load_with_history
from qfraud.evaluation.explanations import explain_rows
from tests.transactions import DAY, TRAINING_ROW_COUNT, get_detector, make_transactions


def test_reason_names_amount_and_card_mean():
    rows, detector = make_transactions(), get_detector()
    test = load_with_history(detector.schema_, rows[TRAINING_ROW_COUNT:], rows)
    frauds = test.take(test.is_fraud & detector.predict(test))
    checked_count = 0
    for index, reasons in zip(frauds.source_indices, explain_rows(detector, frauds.features, 9), strict=True):
        row = rows.row(TRAINING_ROW_COUNT + index, named=True)
        is_in_window = pl.col("timestamp").is_between(row["timestamp"] - 5 * DAY, row["timestamp"], "left")
        for name, text in reasons[:1]:
            if re.fullmatch(r"amount|card_id_(legitimate_)?(ratio|zscore)_5d", name) and row["card_id"]:
                card_rows = rows.filter(card_id=row["card_id"])
                if "legitimate" in name:
                    card_rows = card_rows.filter(is_fraud=0).with_columns(pl.col("timestamp") + 2 * DAY)
                mean = card_rows.filter(is_in_window)["amount"].mean()
                match = re.search(r"([\d.]+)(?:, | \()usual for this card_id: ([\d.]+)\)$", text)
                assert (float(match[1]), float(match[2])) == (row["amount"], pytest.approx(mean, rel=0.01))
                checked_count += 1
    assert checked_count > 5


def test_reason_names_median_of_category_or_of_all_rows(tmp_path):
    rng = np.random.default_rng(0)
    price_by_product = {"pen": 2.0, "book": 20.0, "bike": 400.0}
    product, is_fraud = rng.choice(list(price_by_product), 1_500), rng.random(1_500) < 0.1
    price = np.array([price_by_product[name] for name in product]) * (1 + 3 * is_fraud)
    rows = pl.DataFrame(
        {"product": product, "price": price, "noise": rng.normal(size=1_500), "is_fraud": is_fraud}
    )
    save(FraudDetector(QBoostClassifier()).fit(load_dataset(rows, Columns(keep="price"))), tmp_path / "model")
    features = pl.DataFrame({"product": ["book", "boat"], "price": [80.0, 1_600.0], "noise": 0.0})
    known, unseen = map(dict, explain_rows(load(tmp_path / "model"), features, 2))
    assert (known["price"], unseen["price"]) == ("80 (usual for product book: 20)", "1600 (usual: 20)")

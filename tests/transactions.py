"""Raw transactions with every column role, and a detector with history features that is fitted on them."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

from qfraud import FraudDetector, QBoostClassifier
from qfraud.data import FeatureSettings, load_dataset_with_features

START, DAY = datetime(2024, 3, 1), timedelta(days=1)
SETTINGS = FeatureSettings(windows=("1d", "5d"), label_delay="2d", home_currency="usd")
FEATURE_OPTIONS = ("--window", "1d", "--window", "5d", "--label-delay", "2d", "--home-currency", "usd")
TRAINING_ROW_COUNT = 1_500


@cache
def make_transactions(row_count=2_000, day_count=40):
    """Return rows in time order, with ties and missing values. Fraud is a large amount for the card."""
    rng = np.random.default_rng(0)

    def add_nulls(values):
        return pl.Series(values).scatter(rng.choice(row_count, row_count // 50, replace=False), None)

    card, is_fraud = rng.integers(12, size=row_count), rng.random(row_count) < 0.08
    minutes = np.sort(rng.integers(day_count * 144, size=row_count)) * 10
    return pl.DataFrame(
        {
            "transaction_id": np.arange(row_count) + 1_000,
            "timestamp": [START + timedelta(minutes=int(minute)) for minute in minutes],
            "card_id": add_nulls([f"card {index}" for index in card]),
            "merchant_id": add_nulls(rng.integers(40, size=row_count) * 1_000),
            "amount": add_nulls((1.4**card * rng.lognormal(2 + 1.8 * is_fraud, 0.3)).round(2)),
            "currency": add_nulls(rng.choice(["USD", "EUR"], row_count)),
            "type": add_nulls(rng.choice(["Wire transfer", "card"], row_count)),
            "country": add_nulls(rng.choice(["US", "FR", "JP"], row_count)),
            "lat": add_nulls(rng.uniform(-80, 80, row_count).round(3)),
            "lon": rng.uniform(-180, 180, row_count).round(3),
            "is_fraud": add_nulls(is_fraud.astype(int)),
        }
    )


def fit_detector(rows, settings=SETTINGS, columns=None):
    """Fit QBoost with history features on raw rows."""
    return FraudDetector(QBoostClassifier(random_state=0)).fit(
        load_dataset_with_features(rows, columns, settings)
    )


@cache
def get_detector():
    """Return the detector of the first `TRAINING_ROW_COUNT` transactions. Tests must not modify it."""
    return fit_detector(make_transactions()[:TRAINING_ROW_COUNT])

"""Seeded tables whose labels have a known cause."""

import numpy as np
import polars as pl
from scipy.special import expit


def make_numeric_table(rows=1500, columns=6, rate=0.1, seed=0):
    """Normally distributed columns, of which the first two determine the label."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    risk = 2.5 * X[:, 0] - 2 * X[:, min(1, columns - 1)] ** 2 + generator.logistic(size=rows) / 2
    return X, (risk > np.quantile(risk, 1 - rate)).astype(int)


def make_mixed_frame(rows=1200, seed=0):
    """A polars frame of numbers, missing values, text and booleans."""
    generator = np.random.default_rng(seed)
    amount = generator.lognormal(3, 1, rows)
    channel = generator.choice(["web", "shop", "phone"], rows)
    margin = 2 * (np.log(amount) - 3) + 3 * (channel == "phone") - 5
    frame = pl.DataFrame(
        {
            "amount": amount,
            "channel": channel,
            "age": np.where(generator.random(rows) < 0.1, np.nan, generator.integers(18, 90, rows)),
            "merchant": [f"m{code}" for code in generator.integers(90, size=rows)],
            "abroad": generator.random(rows) < 0.2,
        }
    )
    return frame, (generator.random(rows) < expit(margin)).astype(int)


def make_two_region_table(rows, seed):
    """Column 1 predicts the label where column 0 is positive, and column 2 elsewhere."""
    generator = np.random.default_rng(seed)
    region, y = generator.normal(size=rows), generator.random(rows) < 0.15
    noise_labels = generator.random(rows) < 0.15
    first, second = np.where(region > 0, y, noise_labels), np.where(region > 0, noise_labels, y)
    signals = np.column_stack([first, second]) * 5 + generator.normal(size=(rows, 2))
    return np.column_stack([region, signals]), y.astype(int)

"""A seeded table on which QBoost derives every kind of feature."""

import numpy as np
import polars as pl
from scipy.special import expit


def make_transactions(row_count=6000, seed=0):
    """Fraud depends on (terminal, channel), on the amount relative to its merchant's, and on a sum."""
    structure, generator = np.random.default_rng(0), np.random.default_rng(seed + 1)
    prices, is_risky = structure.lognormal(3, 1.5, 80), structure.random((100, 3)) < 0.15
    merchant, terminal, channel = generator.integers([[80], [100], [3]], size=(3, row_count))
    markup, a, b, c = generator.normal(size=(4, row_count))
    is_abroad = generator.random(row_count) < 0.3
    amount = prices[merchant] * np.exp(markup / 4)
    margin = 4 * is_risky[terminal, channel] + 1.5 * markup + a + b - c + 2 * is_abroad * (channel == 1) - 5
    frame = pl.DataFrame(
        {
            "amount": amount,
            "fee": amount * np.exp(generator.normal(size=row_count) / 8 - markup / 8),
            "merchant": [f"m{code}" for code in merchant],
            "terminal": [f"t{code}" if code else None for code in terminal],
            "channel": np.array(["web", "shop", "phone"])[channel],
            "abroad": is_abroad,
            "a": np.where(generator.random(row_count) < 0.05, np.nan, a),
            "b": b,
            "c": c,
        }
    )
    return frame, (generator.random(row_count) < expit(margin)).astype(int)

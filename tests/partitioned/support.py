"""Synthetic transactions, written as a directory of files."""

from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import expit


def make_transactions(row_count, seed=0, intercept=-7.0):
    generator = np.random.default_rng(seed)
    a, b, c = generator.normal(size=(3, row_count))
    channel = generator.choice(["web", "shop", "phone"], row_count)
    probability = expit(intercept + 2 * a + 1.2 * b * c + 1.5 * (channel == "web"))
    columns = {
        "transaction_id": np.arange(row_count) + seed * 10**7,
        "card_id": generator.integers(row_count // 20, size=row_count),
        "Time": np.sort(generator.integers(30 * 86_400, size=row_count)),
        "a": a,
        "b": b,
        "c": np.where(generator.random(row_count) < 0.05, np.nan, c),
        "channel": channel,
        "Amount": generator.lognormal(3, 1, row_count).round(2),
        "is_fraud": (generator.random(row_count) < probability).astype(int),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def write_directory(directory, frame, boundaries, suffix="parquet"):
    directory.mkdir(exist_ok=True)
    for index, (start, stop) in enumerate(pairwise([0, *boundaries, len(frame)])):
        getattr(frame[start:stop], f"write_{suffix}")(directory / f"{index:02}.{suffix}")
    return directory

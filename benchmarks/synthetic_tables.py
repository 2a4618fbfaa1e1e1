"""Synthetic tables of any size, on which no default was tuned."""

import numpy as np
import polars as pl

# Shape -> the number of numeric columns and of text columns.
COLUMN_COUNTS = {"narrow": (10, 0), "wide": (200, 0), "text": (6, 14)}


def make_table(shape, row_count):
    """Features, and the label `is_fraud`, which depends on single columns, pairs and one triple."""
    generator, (numeric_count, text_count) = np.random.default_rng(row_count), COLUMN_COUNTS[shape]
    x = generator.standard_t(5, (numeric_count, row_count))
    risk = x[0] + np.abs(x[1]) + 2 * (x[2] > 1) * (x[3] < 0) + np.tanh(x[3] * x[4] * x[5])
    columns = {f"x{index}": (np.exp(row / 2) if index % 2 else row).round(4) for index, row in enumerate(x)}
    for index, category_count in enumerate(np.geomspace(3, 20_000, text_count).astype(int)):
        codes = (category_count * generator.random(row_count) ** 3).astype(int)
        risk += 0.8 * generator.normal(size=category_count)[codes] * (index % 4 == 0)
        columns[f"t{index}"] = "c" + pl.Series(codes).cast(pl.String)
    risk += generator.logistic(size=row_count) / 2
    fraud_rate = 0.1 if row_count <= 10_000 else 0.005
    return pl.DataFrame(columns).with_columns(is_fraud=(risk > np.quantile(risk, 1 - fraud_rate)).astype(int))

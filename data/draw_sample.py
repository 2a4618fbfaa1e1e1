"""Draw the bundled sample from the full ULB file: python data/draw_sample.py creditcard.csv"""

import sys

import numpy as np
import polars as pl

from qfraud.data.sources import SAMPLE

LEGITIMATE_ROW_COUNT = 20_000
SEED = 0


def draw_sample(path):
    """Return all frauds and a seeded, weighted sample of the legitimate rows, in file order."""
    full = pl.read_csv(path, infer_schema=False).cast(pl.Float64)
    is_fraud = full["Class"].to_numpy() == 1
    legitimate_indices = np.flatnonzero(~is_fraud)
    # Unlike Generator's, RandomState's stream is the same in every NumPy version.
    sampled_indices = np.random.RandomState(SEED).choice(
        legitimate_indices, LEGITIMATE_ROW_COUNT, replace=False
    )
    return full[np.sort(np.r_[np.flatnonzero(is_fraud), sampled_indices])].with_columns(
        pl.col("^V.*$").cast(pl.Float32),  # seven digits, at half the size
        pl.col("Time", "Class").cast(pl.Int32),
        sample_weight=pl.when(pl.col("Class") == 1)
        .then(1.0)
        .otherwise(len(legitimate_indices) / LEGITIMATE_ROW_COUNT),
    )


if __name__ == "__main__":
    draw_sample(sys.argv[1]).write_parquet(SAMPLE, compression_level=19)

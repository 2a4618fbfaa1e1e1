"""History features on the Handbook's transactions: their speed, and detection from raw rows."""

import json
import subprocess

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import datasets
from benchmarks.harness import QFRAUD, Table, format_duration, format_ratio, measure_median_seconds, time_call
from qfraud.data import FeatureSettings, add_features

FILE = "handbook_transactions.parquet"
WINDOWS, DELAY = (1, 7, 30), 7
PROTOCOL = (
    "--features --drop TX_FRAUD_SCENARIO --group CUSTOMER_ID --from 2018-07-25 --until 2018-08-14 "
    "--split time --test-from 2018-08-08 --label-delay 7d --skip-known --xgboost"
)
SEEDS = range(3)
PUBLISHED = {
    "Logistic regression": (0.871, 0.606, 0.291),
    "Random forest": (0.867, 0.658, 0.287),
    "XGBoost": (0.862, 0.639, 0.273),
}


def run():
    yield measure_speed()
    yield measure_detection()


def compute_with_pandas(frame):
    """Counts, means, deviations, ratios and delayed fraud rates by `groupby().rolling()`."""
    features = {}
    for entity in ("CUSTOMER_ID", "TERMINAL_ID"):
        groups = frame.groupby(entity)[["TX_DATETIME", "TX_AMOUNT", "TX_FRAUD"]]
        inverse_order = np.empty(len(frame), np.int64)
        inverse_order[np.argsort(frame[entity].to_numpy(), kind="stable")] = np.arange(len(frame))

        def compute_rolling(days, column, *statistics, groups=groups, inverse_order=inverse_order):
            window = groups.rolling(f"{days}D", on="TX_DATETIME", closed="left", min_periods=0)[column]
            return [getattr(window, statistic)().to_numpy()[inverse_order] for statistic in statistics]

        recent_frauds, recent_rows = compute_rolling(DELAY, "TX_FRAUD", "sum", "count")
        for days in WINDOWS:
            count, mean, std = compute_rolling(days, "TX_AMOUNT", "count", "mean", "std")
            frauds, rows = compute_rolling(days + DELAY, "TX_FRAUD", "sum", "count")
            with np.errstate(all="ignore"):
                figures = {"count": count, "mean": mean, "std": std}
                figures["ratio"] = frame["TX_AMOUNT"].to_numpy() / mean
                figures["fraud_rate"] = (frauds - recent_frauds) / (rows - recent_rows)
            features |= {f"{entity}_{name}_{days}d": values for name, values in figures.items()}
    return features


def measure_speed():
    pandas_frame, polars_frame = (
        pd.read_parquet(datasets.get_path(FILE)),
        pl.read_parquet(datasets.get_path(FILE)),
    )
    settings = FeatureSettings(label="TX_FRAUD")
    peer_seconds, expected = time_call(lambda: compute_with_pandas(pandas_frame))
    actual = add_features(polars_frame, settings).features
    agreement = np.mean(
        [
            np.isclose(actual[name], values, rtol=1e-4, atol=1e-3, equal_nan=True)
            for name, values in expected.items()
        ]
    )
    counts = len(expected), actual.width
    del expected, actual
    seconds = measure_median_seconds({"ours": lambda: add_features(polars_frame, settings)}, repeats=3)[
        "ours"
    ]
    return Table(
        "History features",
        f"{len(polars_frame):,} Handbook transactions, from a frame in memory to features in the rows' "
        "order. pandas computes the rolling statistics alone (one run); qfraud also computes the calendar, "
        "graph and streak features (median of three, compiled). "
        f"Of the values that both compute, {agreement:.3%} agree.",
        ["", "Features", "Time", "Speed-up"],
        [
            ["pandas `groupby().rolling()`", counts[0], format_duration(peer_seconds), ""],
            [
                "qfraud `add_features`",
                counts[1],
                format_duration(seconds),
                format_ratio(peer_seconds, seconds),
            ],
        ],
    )


def measure_detection():
    command = [*QFRAUD, "qboost", datasets.get_path(FILE), *PROTOCOL.split(), "--json", "--seed"]
    runs = [
        json.loads(subprocess.run([*command, str(seed)], check=True, capture_output=True).stdout)
        for seed in SEEDS
    ]
    keys = ("roc_auc", "average_precision", "card_precision_at_k")
    rows = {
        f"{name}, our features": [np.mean([run[part][key] for run in runs]) for key in keys]
        for name, part in (("QBoost", "metrics"), ("XGBoost", "xgboost"))
    } | {f"{name}, as published": figures for name, figures in PUBLISHED.items()}
    split = runs[0]["split"]
    return Table(
        "The Handbook's protocol",
        f"`qfraud qboost {FILE} {PROTOCOL}`: "
        f"{split['train_rows']:,} rows to train and {split['test_rows']:,} to test, of which "
        f"{split['test_positives']} are fraud. Mean of {len(SEEDS)} seeds on this one split. The published "
        "figures, on the book's own features, are from Le Borgne, Siblini, Lebichot and Bontempi, "
        "*Reproducible Machine Learning for Credit Card Fraud Detection* (2022). The data is simulated.",
        ["", "ROC AUC", "AP", "Card precision at 100"],
        [[name, *(f"{figure:.3f}" for figure in figures)] for name, figures in rows.items()],
    )

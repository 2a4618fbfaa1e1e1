"""The QSVM's defaults: detection compared with its controls and with boosted trees, and scoring time."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import datasets, suite
from benchmarks.harness import Table, format_duration, format_ratio, measure_median_seconds
from benchmarks.synthetic_tables import make_table
from qfraud import Baseline, QSVMClassifier
from qfraud.qkernel import review_qsvm

CONTROL_TITLES = {"model": "QSVM", "unentangled": "Unentangled", "rbf": "RBF"}
PEER_TITLES = {"xgboost": "XGBoost", "catboost": "CatBoost"}
ULB_SEEDS = range(5)
TRAINING_ROW_COUNT, SCORED_ROW_COUNT = 20_000, 50_000


def run():
    yield measure_detection()
    yield measure_scoring()


def evaluate_split(X_train, X_test, y_train, y_test):
    """Return the test AP of the QSVM, of its control kernels and of its tree input alone."""
    summary = review_qsvm(QSVMClassifier().fit(X_train, y_train), X_test, y_test == 1)
    precisions = {
        title: summary["controls"][name]["average_precision"] for name, title in CONTROL_TITLES.items()
    }
    return precisions | {"(trees) alone": summary["input_average_precision"]["(trees)"]}


def measure_detection():
    results = pd.DataFrame.from_dict(
        {(name, seed): evaluate_split(*split) for name, seed, *split in suite.iterate_splits()},
        orient="index",
    ).rename_axis(["dataset", "seed"])
    for name, title in PEER_TITLES.items():
        results[title] = suite.get_peer_ap(name)
    means = results.groupby("dataset").mean()
    means.loc["**Suite mean**"] = means.mean()
    means.loc["ULB"] = pd.DataFrame(
        evaluate_split(*datasets.split_table("ulb", seed)) for seed in ULB_SEEDS
    ).mean()
    return Table(
        "Detection",
        f"Mean test AP over {len(suite.SEEDS)} stratified 75/25 splits of each suite table, and "
        f"{len(ULB_SEEDS)} 80/20 splits of ULB. The unentangled map and RBF get the QSVM's rows, inputs, "
        "kernel training and tuning. `(trees) alone` ranks by that classical input, without any kernel. "
        "The peers' figures are those recorded with the suite. The QSVM's design was chosen with these "
        "tables in view.",
        ["Data", *means.columns],
        [
            [name, *("" if np.isnan(value) else f"{value:.3f}" for value in row)]
            for name, row in means.iterrows()
        ],
    )


def measure_scoring():
    table = Table(
        "Scoring time",
        f"`fraud_margin` per row on {SCORED_ROW_COUNT:,} rows of a synthetic polars frame, after training on "
        f"{TRAINING_ROW_COUNT:,} others. XGBoost is `Baseline()`.",
        ["Table", "Columns", "XGBoost", "QSVM", "Speed-up"],
    )
    for shape in ("narrow", "wide", "text"):
        frame = make_table(shape, TRAINING_ROW_COUNT + SCORED_ROW_COUNT)
        labels = frame.drop_in_place("is_fraud").to_numpy()[:TRAINING_ROW_COUNT]
        training, scored = frame[:TRAINING_ROW_COUNT], frame[TRAINING_ROW_COUNT:]
        calls = {
            type(model): partial(model.fit(training, labels).fraud_margin, scored)
            for model in (Baseline(), QSVMClassifier())
        }
        seconds = [total / SCORED_ROW_COUNT for total in measure_median_seconds(calls, repeats=3).values()]
        table.rows.append([shape, frame.width, *map(format_duration, seconds), format_ratio(*seconds)])
    return table

"""Out-of-core training and scoring."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks import datasets
from benchmarks.harness import QFRAUD, ROOT, Table, format_duration, format_ratio, measure_process
from qfraud import QBoostClassifier
from qfraud.evaluation.experiment import run_experiment
from qfraud.partitioned import sampled_parts

COPY_COUNTS = (5, 50)
SPLIT_COUNT = 5
ULB_ROW_COUNT, ULB_SECONDS = 284_807, 2 * 86_400
ROWS_IN_MEMORY = 40_000
PEER_COMMAND = (sys.executable, ROOT / "benchmarks" / "peers" / "xgboost_external_memory.py")


def write_copies(directory, copy_count):
    """Write one file per copy of ULB, each shifted by two days and with independent noise."""
    ulb = pl.read_csv(datasets.get_path("creditcard.csv.gz"), schema_overrides={"Time": pl.Float64})
    noisy_names = ulb.columns[1:-2]
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * len(ulb))
    starts = np.random.default_rng(1).integers(len(ulb), size=(copy_count, len(noisy_names)))
    directory.mkdir()
    for copy in range(copy_count):
        columns = [
            ulb[name] + pl.Series(noise[start : start + len(ulb)])
            for name, start in zip(noisy_names, starts[copy], strict=True)
        ]
        frame = ulb.with_columns(*columns, pl.col("Time") + copy * ULB_SECONDS)
        frame.write_parquet(directory / f"{copy:03}.parquet", compression="snappy")


def link_first_copies(source, copy_count):
    directory = source.with_name(f"first-{copy_count}")
    directory.mkdir()
    for path in sorted(source.iterdir())[:copy_count]:
        os.link(path, directory / path.name)
    return directory


def measure_scaling(temporary_directory):
    table = Table(
        "Training and scoring up to 50 times ULB",
        "Whole processes without Dask, one run each, on a directory of Parquet files. Each file is ULB with "
        "noise of its own. `qfraud qboost` includes its test on a fifth of the rows; `qfraud score` writes "
        "every row to Parquet, with reasons for alerts. Reference XGBoost (200 trees) trains on four fifths "
        "of the files in external memory, and writes scores alone.",
        ["Command", "Rows", "Time", "A million rows", "Peak memory", "Faster than XGBoost"],
    )
    source, model, trees, output = (
        temporary_directory / name for name in ("all", "model", "trees.ubj", "out.parquet")
    )
    write_copies(source, max(COPY_COUNTS))
    os.sync()
    directories = {copy_count: link_first_copies(source, copy_count) for copy_count in COPY_COUNTS}
    commands = {
        "`qfraud qboost`": lambda directory: (*QFRAUD, "qboost", directory, "--save", model),
        "`qfraud score`": lambda directory: (*QFRAUD, "score", model, directory, "-o", output),
    }
    peers = {
        "XGBoost, training": (*PEER_COMMAND, "train", trees, directories[COPY_COUNTS[0]]),
        "XGBoost, scoring": (
            *PEER_COMMAND,
            "score",
            trees,
            directories[COPY_COUNTS[0]],
            output.with_stem("peer"),
        ),
    }

    def add_row(title, copy_count, command, peer_seconds=None):
        seconds, peak = measure_process(*command)
        rows, speed = copy_count * ULB_ROW_COUNT, format_ratio(peer_seconds, seconds) if peer_seconds else ""
        table.rows.append(
            [
                title,
                f"{rows:,}",
                format_duration(seconds),
                format_duration(seconds / rows * 1e6),
                f"{peak:,.0f} MiB",
                speed,
            ]
        )
        return seconds

    for (title, command), (peer_title, peer) in zip(commands.items(), peers.items(), strict=True):
        peer_seconds = add_row(peer_title, COPY_COUNTS[0], peer)
        for copy_count, directory in directories.items():
            add_row(
                title, copy_count, command(directory), peer_seconds if copy_count == COPY_COUNTS[0] else None
            )
    return table


def measure_sampling_error(temporary_directory):
    table = Table(
        "What sampling costs",
        f"ULB, mean of {SPLIT_COUNT} splits, default QBoost. Read in passes with "
        f"`--rows-in-memory {ROWS_IN_MEMORY}`, so that sampling is forced. The estimate is the AP that the "
        "command reports, from its weighted sample of the test rows.",
        [
            "Training",
            "Rows trained on",
            "AP on all test rows",
            "Estimated AP",
            "Largest error of the estimate",
        ],
    )
    train, test, results = temporary_directory / "train.parquet", temporary_directory / "test.parquet", []
    for seed in range(SPLIT_COUNT):
        features, test_features, labels, test_labels = datasets.split_table("ulb", seed)
        features.assign(Class=labels).to_parquet(train, index=False, use_dictionary=False)
        test_features.assign(Class=test_labels).to_parquet(test, index=False, use_dictionary=False)
        data_split = sampled_parts(train, seed=seed, test=test, rows_in_memory=ROWS_IN_MEMORY)
        sampled = run_experiment(QBoostClassifier(random_state=seed), data_split)
        full_model = QBoostClassifier(random_state=seed).fit(features, labels)
        scores = full_model.fraud_margin(test_features), sampled.detector.scores(test_features)
        precisions = [average_precision_score(test_labels, score) for score in scores]
        results.append(
            [len(labels), len(data_split.train), *precisions, sampled.metrics["average_precision"]]
        )
    rows, sample_sizes, in_memory, in_passes, estimate = np.transpose(results)
    error = np.abs(estimate - in_passes).max()
    table.rows += [
        ["In memory", f"{rows.mean():,.0f}", f"{in_memory.mean():.4f}", "", ""],
        [
            "In passes",
            f"{sample_sizes.mean():,.0f}",
            *(f"{x:.4f}" for x in (in_passes.mean(), estimate.mean(), error)),
        ],
    ]
    return table


def run():
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield measure_sampling_error(Path(temporary_directory))
        yield measure_scaling(Path(temporary_directory))

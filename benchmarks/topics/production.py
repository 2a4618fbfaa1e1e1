"""Scoring raw transactions: one event at a time, and one day with its history."""

import statistics
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from xgboost import XGBClassifier

import qfraud
from benchmarks import datasets
from benchmarks.harness import QFRAUD, Table, format_duration, format_ratio, measure_process, time_call
from qfraud.data import load_with_history

TRAINING = "--features --drop TX_FRAUD_SCENARIO --from 2018-07-25 --until 2018-07-31 --label-delay 7d"
DAY_START, HISTORY_LENGTH = datetime(2018, 8, 8), timedelta(days=40)
EVENT_COUNT, REPEAT_COUNT = 2_000, 3
TIME = pl.col("TX_DATETIME")


def run():
    path = datasets.get_path("handbook_transactions.parquet")
    rows = pl.read_parquet(path)
    past = rows.filter(TIME < DAY_START)
    day = rows.filter(TIME.dt.date() == DAY_START.date())
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        day.write_parquet(directory / "test.parquet")
        past.write_parquet(directory / "past.parquet")
        arguments = (*TRAINING.split(), "--test", directory / "test.parquet", "--save", directory / "model")
        measure_process(*QFRAUD, "qboost", directory / "past.parquet", *arguments)
        yield measure_events(directory, past, day)
        yield measure_day(directory, day)


def measure_events(directory, past, day):
    detector, new = qfraud.load(directory / "model"), day.head(EVENT_COUNT)
    history = past.filter(TIME >= DAY_START - HISTORY_LENGTH)
    earlier_copies = (
        history.with_columns(TIME - index * HISTORY_LENGTH, pl.col("TRANSACTION_ID") - index * len(past))
        for index in range(10)
    )
    scorers = {
        "`OnlineScorer.score`, state in memory": qfraud.OnlineScorer(detector, history),
        "with 10 times the history": qfraud.OnlineScorer(detector, pl.concat(earlier_copies)),
        "with the state in a file": qfraud.OnlineScorer(detector, history, directory / "state"),
    }
    dataset = load_with_history(detector.schema_, day, history)
    features = dataset.features.to_pandas()
    peer, peer_row = XGBClassifier(n_jobs=1).fit(features, dataset.is_fraud), features[:1]

    # Each contender scores 100 events in turn, so that a change in the machine's speed affects all alike.
    times, scores = {name: [] for name in ["peer", *scorers]}, {name: [] for name in scorers}
    for events in new.drop("TX_FRAUD").iter_slices(100):
        times["peer"] += [time_call(peer.predict_proba, peer_row)[0] for _ in range(len(events))]
        for name, scorer in scorers.items():
            for event in events.to_dicts():
                seconds, result = time_call(scorer.score, event)
                times[name].append(seconds)
                scores[name].append(result.score)
    for scorer in scorers.values():
        scorer.close()

    expected, peer_seconds = detector.scores(dataset)[:EVENT_COUNT], statistics.median(times["peer"])
    table_rows = [["XGBoost's `predict_proba`, features given", format_duration(peer_seconds), "", "", ""]]
    for name in scorers:
        seconds, difference = statistics.median(times[name]), np.abs(scores[name] - expected).max()
        tail = format_duration(np.quantile(times[name], 0.99))
        table_rows.append(
            [name, format_duration(seconds), tail, format_ratio(peer_seconds, seconds), f"{difference:.1g}"]
        )
    return Table(
        "One event",
        f"{EVENT_COUNT:,} consecutive Handbook transactions, as dicts, after {HISTORY_LENGTH.days} days of "
        f"history ({len(history):,} rows); the longer history repeats those days. "
        "qfraud parses the row, computes "
        f"{features.shape[1]} features, scores it with default QBoost and stores it. "
        "Reasons are not read. "
        "Default XGBoost, on one thread, gets the finished features as a one-row pandas frame.",
        ["", "Median", "99th percentile", "Faster than XGBoost", "Largest difference from batch"],
        table_rows,
    )


def measure_day(directory, day):
    model, new, past, featured, output = (
        directory / name for name in ("model", "new.csv", "past.parquet", "featured.parquet", "scores.csv")
    )
    day.drop("TX_FRAUD").write_csv(new)
    pipelines = {
        "`features --history`, then `score`": [
            ("features", new, "--history", past, "-o", featured),
            ("score", model, featured, "-o", output),
        ],
        "`score --history`": [("score", model, new, "--history", past, "-o", output)],
    }
    times = {name: [] for name in pipelines}
    for _ in range(REPEAT_COUNT):
        for name, commands in pipelines.items():
            times[name].append(sum(measure_process(*QFRAUD, *command)[0] for command in commands))
    seconds = {name: statistics.median(values) for name, values in times.items()}
    return Table(
        "One day",
        f"{len(day):,} raw Handbook transactions in a CSV file, with all earlier ones as a Parquet file. "
        f"Whole processes, with reasons; median of {REPEAT_COUNT} runs.",
        ["", "Time", "Speed-up"],
        [
            [name, format_duration(value), format_ratio(next(iter(seconds.values())), value)]
            for name, value in seconds.items()
        ],
    )

"""QBoost against gradient boosting on 14 imbalanced tables."""

import pandas as pd

from benchmarks import suite
from benchmarks.harness import Table, format_duration, format_ratio
from qfraud import QBoostClassifier


def run():
    _, _, *split = next(suite.iterate_splits())
    suite.measure_fit(QBoostClassifier(), *split)  # compilation is not timed
    results = suite.measure_model(QBoostClassifier)
    yield tabulate_detection(results)
    yield tabulate_times(results, "fit", "Fit time", "`fit`")
    yield tabulate_times(
        results, "score", "Scoring time", "`predict_proba` on the test rows, best of three calls"
    )


def tabulate_detection(results):
    columns = {"QBoost": results["ap"]} | {
        title: suite.get_peer_ap(name) for name, title in suite.PEERS.items()
    }
    means = pd.DataFrame(columns).groupby("dataset").mean()
    means.loc["**Mean**"] = means.mean()
    source = "measured in this run" if suite.PEER_SEEDS == suite.SEEDS else "from the suite's `peers.csv`"
    return Table(
        "Detection",
        "Mean test AP over three stratified 75/25 splits, with default settings. XGBoost has 400 trees of "
        f"depth 5 and LightGBM 400 trees, both with native categories. The peers' AP is {source}.",
        ["Table", *columns, "Against CatBoost"],
        [
            [name, *(f"{ap:.3f}" for ap in row), f"{row['QBoost'] - row['CatBoost']:+.3f}"]
            for name, row in means.iterrows()
        ],
    )


def tabulate_times(results, column, title, call):
    peer_times = {title: suite.measure_peer(name)[column] for name, title in suite.PEERS.items()}
    times = pd.DataFrame({"QBoost": results[column]} | peer_times).dropna().groupby("dataset").mean()
    times.loc["**Total**"] = times.sum()
    return Table(
        title,
        f"CPU time of {call}, from a pandas frame, on seeds {list(suite.PEER_SEEDS)}. In parentheses: the "
        "multiple of QBoost's time. QBoost's time includes encoding text; the peers' conversions are free.",
        ["Table", *times],
        [
            [
                name,
                format_duration(row["QBoost"]),
                *(
                    f"{format_duration(row[peer])} ({format_ratio(row[peer], row['QBoost'])})"
                    for peer in peer_times
                ),
            ]
            for name, row in times.iterrows()
        ],
    )

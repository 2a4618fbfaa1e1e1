"""The disagreement ensemble against its members and CatBoost, on 14 imbalanced tables."""

import time

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks import suite
from benchmarks.harness import Table, format_duration, format_ratio
from qfraud import DisagreementEnsemble
from qfraud.ensemble import review_ensemble
from qfraud.ensemble.constants import DEFAULT_MEMBERS, META_NAMES
from tests.tables import make_two_region_table


def run():
    measure_ensemble(DisagreementEnsemble(), *next(suite.iterate_splits())[2:])  # compilation is not timed
    results = pd.DataFrame.from_dict(
        {
            (name, seed): measure_ensemble(DisagreementEnsemble(), *split)
            for name, seed, *split in suite.iterate_splits()
        },
        orient="index",
    ).rename_axis(["dataset", "seed"])
    yield tabulate_detection(results)
    yield tabulate_meta_classifier(results)
    yield tabulate_fit_time(results)
    yield tabulate_disjoint_regions()


def measure_ensemble(model, X_train, X_test, y_train, y_test):
    """Fit an ensemble; return the test AP of each member and combination, CPU seconds and changed alerts."""
    start = time.process_time()
    model.fit(X_train, y_train)
    fit_seconds, summary = time.process_time() - start, review_ensemble(model, X_test, y_test)
    methods, stage = summary["members"] | summary["alternatives"], summary["second_stage"]
    return {name: metrics["average_precision"] for name, metrics in methods.items()} | {
        "fit": fit_seconds,
        "has_meta": model.fallback_ is None,
        "changed": stage["changed_alerts"],
        "correct": stage["changed_alerts_right"],
    }


def tabulate_detection(results):
    peers = {"Plain XGBoost": suite.get_peer_ap("xgboost"), "CatBoost": suite.get_peer_ap("catboost")}
    means = results[[*DEFAULT_MEMBERS, "stacking", "ensemble"]].assign(**peers).groupby("dataset").mean()
    means.loc["**Mean**"] = means.mean()
    return Table(
        "Detection",
        "Mean test AP over three stratified 75/25 splits, with default settings. The members are those "
        "inside the ensemble. The peers are as in [QBoost's comparison](suite.md).",
        ["Table", *means, "Against CatBoost"],
        [
            [name, *(f"{ap:.3f}" for ap in row), f"{row['ensemble'] - row['CatBoost']:+.3f}"]
            for name, row in means.iterrows()
        ],
    )


def tabulate_meta_classifier(results):
    gains = results["ensemble"] - results["blend"]
    figures = {
        "Fits in which it decides": f"{results['has_meta'].sum()} of {len(results)}",
        "Fits in which it changes an alert": f"{(results['changed'] > 0).sum()} of {len(results)}",
        "Alert decisions changed": f"{results['changed'].sum():,.0f}",
        "Changed correctly": f"{results['correct'].sum():,.0f}",
        "Mean AP with it": f"{results['ensemble'].mean():.4f}",
        "Mean AP without it": f"{results['blend'].mean():.4f}",
        "Difference (standard error)": f"{gains.mean():+.4f} ({gains.sem():.4f})",
    }
    return Table(
        "The meta-classifier",
        "The same fits, against the blend alone at the same threshold.",
        ["Figure", "Value"],
        [list(item) for item in figures.items()],
    )


def tabulate_fit_time(results):
    times = pd.DataFrame({"Ensemble": results["fit"], "CatBoost": suite.measure_peer("catboost")["fit"]})
    times = times.dropna().groupby("dataset").mean()
    times.loc["**Total**"] = times.sum()
    return Table(
        "Fit time",
        f"CPU time of `fit`, on seeds {list(suite.PEER_SEEDS)}.",
        ["Table", *times, "Faster"],
        [
            [name, format_duration(own), format_duration(peer), format_ratio(peer, own)]
            for name, (own, peer) in times.iterrows()
        ],
    )


def tabulate_disjoint_regions():
    members = [
        (name, make_pipeline(make_column_transformer(("passthrough", [column])), LogisticRegression()))
        for name, column in (("east", 1), ("west", 2))
    ]
    (X_train, y_train), (X_test, y_test) = (make_two_region_table(8_000, seed) for seed in (0, 1))
    methods = ["east", "west", "averaging", "stacking", "ensemble", "oracle"]
    table = Table(
        "Members that are accurate in different regions",
        "Test AP on a synthetic table of 8,000 + 8,000 rows. Each of two logistic members reads a column "
        "that predicts the label in one half of the space and is noise in the other.",
        ["Meta-classifier", *methods],
    )
    for meta in META_NAMES:
        result = measure_ensemble(DisagreementEnsemble(members, meta=meta), X_train, X_test, y_train, y_test)
        table.rows.append([meta, *(f"{result[method]:.3f}" for method in methods)])
    return table

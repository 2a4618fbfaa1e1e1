"""The feature search: its speed, the score lost by shortlisting, and the test AP of its selections."""

import tempfile
from math import comb
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score

from benchmarks import datasets
from benchmarks.harness import Table, format_duration, format_ratio, prepare_peer_python, run_peer, time_call
from qfraud import QuantumFeatureSelector, QuantumKernel
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.qkernel.selection.candidates import prepare_search_rows
from qfraud.qkernel.selection.summary import select_classical_features
from qfraud.qkernel.selection.trials import SubsetBatch, ValidationSplit, score_with_svm

PAPER_PARAMS = {"metric": "accuracy", "sampling": "balanced", "scaling": (-1, 1), "bandwidth": 1}


def run():
    yield measure_speed()
    yield measure_shortlist_loss()
    yield compare_selections()


def measure_speed():
    X, y = make_classification(2_500, 69, n_informative=8, flip_y=0, random_state=0)
    selector = QuantumFeatureSelector(3, feature_maps="zz:2", **PAPER_PARAMS)
    selector.fit(X[:, :9], y)  # loads the compiled loops
    seconds, _ = time_call(lambda: selector.fit(X, y))
    training, validation = prepare_search_rows(
        EncodedSamples(X, y == 1, np.ones(len(y))), Encoder(X), 2_500, "balanced", (-1, 1), 0
    )
    triples = np.array([[0, 1, 2], selector.get_support(indices=True)])
    split, batch = (
        ValidationSplit(training, validation, 1.0, "accuracy"),
        SubsetBatch(QuantumKernel("zz"), triples),
    )
    svm_seconds, accuracies = time_call(lambda: score_with_svm(split, batch))
    python = prepare_peer_python(
        "qiskit-ml", "qiskit-machine-learning>=0.9", "qiskit-aer", "qiskit-ibm-runtime"
    )
    with tempfile.TemporaryDirectory() as directory:
        arrays = {"training": training.matrix, "training_labels": training.is_fraud, "triples": triples}
        arrays |= {"validation": validation.matrix, "validation_labels": validation.is_fraud}
        np.savez(path := Path(directory, "rows.npz"), **arrays)
        peer = run_peer(python, "qsvc_triples.py", path)
    count = comb(69, 3)
    seconds_per_triple = {
        "QSVC": peer["seconds"],
        "qfraud, hinge SVM alone": svm_seconds / 2,
        "qfraud, with the shortlist": seconds / count,
    }
    return Table(
        "The paper's search of triples",
        f"Synthetic data of the paper's size: 69 features, {count:,} triples, {len(training):,} + "
        f"{len(validation):,} rows, ZZ with 2 repetitions. The shortlist's row is a screened `fit` on all "
        "cores. The others are projected from two triples, QSVC's (qiskit-machine-learning, "
        "`FidelityStatevectorKernel`) from the faster one. On those two the accuracies differ by at most "
        f"{np.abs(accuracies - peer['accuracies']).max():.3f}.",
        ["", "A triple", "All triples", "Against QSVC"],
        [
            [name, format_duration(time), format_duration(time * count), format_ratio(peer["seconds"], time)]
            for name, time in seconds_per_triple.items()
        ],
    )


def measure_shortlist_loss():
    table = Table(
        "Score lost by shortlisting",
        "The best triple's validation score with the default shortlist and with the hinge SVM on all 220 "
        "triples of the first 12 columns; 800 rows, ZZ with 2 repetitions.",
        ["Data", "Metric", "Exhaustive", "Shortlist", "Same triple"],
    )
    for name, title in datasets.TITLES.items():
        X, _, y, _ = datasets.split_table(name, 0)
        for metric in ("average_precision", "accuracy"):
            params = {"feature_maps": "zz:2", "metric": metric, "max_rows": 800}
            full, short = (
                QuantumFeatureSelector(3, **params, **change).fit(X.iloc[:, :12], y)
                for change in ({"shortlist": None}, {})
            )
            same = "yes" if full.selected_ == short.selected_ else "no"
            table.rows.append([title, metric, f"{full.score_:.3f}", f"{short.score_:.3f}", same])
    return table


def compare_selections():
    table = Table(
        "Test AP by selection method",
        "Test AP of one QSVM on each method's features, as `qfraud select` reports it, with the default "
        "search. One split each, so differences of a few hundredths may be noise.",
        ["Data", "Features", "Search time", "Quantum search", "XGBoost", "Random forest"],
    )
    for name, title in datasets.TITLES.items():
        X, test, y, y_test = datasets.split_table(name, 0)
        seconds, selector = time_call(lambda: QuantumFeatureSelector().fit(X, y))  # noqa: B023
        selections = [selector.selected_, *select_classical_features(X, y, len(selector.selected_)).values()]
        scores = (
            selector.classifier(features).fit(X[features], y).fraud_margin(test) for features in selections
        )
        precisions = [f"{average_precision_score(y_test, score):.3f}" for score in scores]
        table.rows.append([title, len(selections[0]), format_duration(seconds), *precisions])
    return table

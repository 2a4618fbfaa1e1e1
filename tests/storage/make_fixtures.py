"""Write a file of every stored class in the current format: `python -m tests.storage.make_fixtures`.

Run it when the format version rises. The directory of a released format is never written again.
"""

import json
from functools import partial
from pathlib import Path

import dimod
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import qfraud
from qfraud import Baseline, DisagreementEnsemble, QBoostClassifier, QSVMClassifier, RuleClassifier, solvers
from qfraud.data import FeatureSettings, load_with_history, synthetic
from qfraud.evaluation.thresholds import ThresholdRule
from qfraud.evaluation.training import Preparation
from qfraud.qkernel import IBMDevice
from qfraud.storage import FORMAT_VERSION
from tests import tables
from tests.qboost.tables import make_transactions

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
SCORED_ROW_COUNT = 40
KERNEL_INPUTS = np.linspace(0, 1, 10).reshape(5, 2)
SmallQSVM = partial(QSVMClassifier, qubits=3, landmarks=16, max_rows=120)


def make_mixed_table():
    frame, y = tables.make_mixed_frame(600)
    return frame.with_columns(is_fraud=y)


def make_regions_table():
    X, y = tables.make_two_region_table(3000, seed=0)
    return pl.DataFrame(X, ["region", "east", "west"]).with_columns(is_fraud=y)


def make_interaction_table():
    """Fraud depends on a date, two equal text columns, a pair of categories and a difference of numbers."""
    generator = np.random.default_rng(0)
    row_count = 4000
    frame = synthetic.ledger(row_count).head(row_count).drop("is_fraud")
    billing, shipping = generator.choice(list("ABCDEF"), (2, len(frame)))
    shop, item = generator.integers(6, size=(2, len(frame)))
    balance = generator.normal(0, 100, len(frame))
    limit = balance + generator.normal(size=len(frame))
    margin = 3 * (billing == shipping) + 3 * ((shop + item) % 3 == 0) + 2 * (limit - balance) - 6
    return frame.with_columns(
        billing=billing,
        shipping=shipping,
        shop=np.char.add("s", shop.astype(str)),
        item=np.char.add("i", item.astype(str)),
        balance=balance,
        limit=limit,
        is_fraud=(margin + generator.logistic(size=len(frame)) > 0).astype(int),
    )


def make_derived_table():
    frame, y = make_transactions()
    return frame.with_columns(is_fraud=y)


def make_circuit():
    from qiskit.circuit.library import zz_feature_map

    return zz_feature_map(2)


def make_regional_ensemble(meta):
    members = [
        (name, make_pipeline(make_column_transformer(("passthrough", [index])), LogisticRegression()))
        for index, name in ((1, "east"), (2, "west"))
    ]
    return DisagreementEnsemble(members, meta=meta)


def list_detector_sets():
    """Directory name -> (training table, file name -> model or detector)."""
    mixed_models = {
        "qboost": QBoostClassifier(max_learners=6),
        "qboost-logistic": QBoostClassifier("anneal", learner="logistic"),
        "qboost-tree": QBoostClassifier(learner="tree", max_learners=2),
        "qsvm": SmallQSVM(),
        "ensemble": DisagreementEnsemble([QBoostClassifier(max_learners=4), SmallQSVM(), "xgboost"]),
        "logistic": Baseline("logistic"),
        "svm": Baseline("svm-rbf"),
        "rules": RuleClassifier(),
    }
    region_models = {
        "ensemble-logistic": make_regional_ensemble("logistic"),
        "ensemble-svm": make_regional_ensemble("svm"),
        "qboost-binary": QBoostClassifier(solvers.AnnealSolver(), weights="binary", learner="logistic"),
        "qboost-capped": QBoostClassifier(solvers.GreedySolver(), max_nonzero=2),
        "qboost-dimod": QBoostClassifier(
            solvers.DimodSolver(dimod.ExactSolver()), weights="binary", learner="logistic"
        ),
        "qsvm-circuit": SmallQSVM(make_circuit(), qubits=2),
        "qsvm-hinge": SmallQSVM(loss="hinge", landmarks=None, reduction="pca", scaling=(0, 1)),
        "qsvm-noisy": SmallQSVM(qubits=2, backend="noisy:manila"),
        "qsvm-projected": SmallQSVM(kernel="projected"),
        "qsvm-rbf": SmallQSVM(kernel="rbf"),
    }
    interaction_models = {
        "qboost": QBoostClassifier(max_learners=8),
        "qboost-resampled": qfraud.FraudDetector(
            QBoostClassifier(max_learners=2), ThresholdRule("alert_rate", 0.1), Preparation(undersample=2)
        ),
        "qsvm": SmallQSVM(),
    }
    history_detector = qfraud.FraudDetector(
        QBoostClassifier(max_learners=4), features=FeatureSettings(windows=("1d",), label_delay="1d")
    )
    return {
        "mixed": (make_mixed_table(), mixed_models),
        "regions": (make_regions_table(), region_models),
        "interactions": (make_interaction_table(), interaction_models),
        "derived": (make_derived_table(), {"qboost": QBoostClassifier(max_learners=12)}),
        "history": (synthetic.ledger(2000).drop("pattern"), {"qboost": history_detector}),
    }


def list_parameter_objects():
    """Objects that are saved unfitted."""
    return [
        QBoostClassifier(solvers.ExactSolver(), max_learners=7),
        QBoostClassifier(solvers.Dirac3Solver(samples=3)),
        QBoostClassifier(solvers.Dirac3Emulator(samples=4)),
        QBoostClassifier(solvers.NealSolver(sweeps=5)),
        QBoostClassifier(solvers.TabuSolver()),
        QBoostClassifier(solvers.EqualWeights()),
        QSVMClassifier(backend=IBMDevice("ibm_fez"), shots=6),
        DisagreementEnsemble(folds=4),
        Baseline("forest"),
        RuleClassifier(max_rules=2),
        qfraud.QuantumFeatureSelector(2),
        qfraud.QuantumKernel("z", reps=3),
    ]


def describe_parameters(estimator):
    """The scalar parameters, nested ones included."""
    return {
        name: type(value).__name__ if isinstance(value, BaseEstimator | IBMDevice) else value
        for name, value in estimator.get_params().items()
        if isinstance(value, BaseEstimator | IBMDevice | str | int | float)
    }


def write_detectors(directory, table, models):
    directory.mkdir(parents=True)
    rows_path = directory / "rows.csv"
    table.write_csv(rows_path, float_precision=2)
    detectors = {
        name: (model if isinstance(model, qfraud.FraudDetector) else qfraud.FraudDetector(model)).fit(
            rows_path
        )
        for name, model in models.items()
    }
    table.head(SCORED_ROW_COUNT).write_csv(rows_path, float_precision=2)
    expected = {}
    for name, detector in detectors.items():
        qfraud.save(detector, directory / f"{name}.qfraud")
        rows = load_with_history(detector.schema_, rows_path)
        expected[name] = {
            "scores": detector.scores(rows).tolist(),
            "alerts": detector.predict(rows).tolist(),
            "first_reasons": [[name for name, _ in reasons[:1]] for reasons in detector.reasons(rows)],
        }
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


def write_objects(directory):
    directory.mkdir(parents=True)
    selector = qfraud.QuantumFeatureSelector(3).fit(*tables.make_mixed_frame(600))
    kernel = qfraud.QuantumKernel(make_circuit())
    estimators = list_parameter_objects()
    qfraud.save({"selector": selector, "kernel": kernel, "estimators": estimators}, directory / "objects.zip")
    expected = {
        "selected": list(selector.get_feature_names_out()),
        "gram": kernel(KERNEL_INPUTS).tolist(),
        "parameters": [describe_parameters(estimator) for estimator in estimators],
    }
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


def main():
    directory = FIXTURE_DIRECTORY / f"format-{FORMAT_VERSION}"
    for name, (table, models) in list_detector_sets().items():
        write_detectors(directory / name, table, models)
    write_objects(directory / "objects")


if __name__ == "__main__":
    main()

"""`python -m benchmarks.library_calls COMMAND FILE MODEL`: the library's counterpart of a command."""

import sys
from pathlib import Path

import qfraud
from qfraud.data import load_dataset


def run_experiment(model, path):
    from qfraud.evaluation import experiment, parts

    experiment.run_experiment(
        qfraud.FraudDetector(model), parts.split_dataset(load_dataset(path), parts.Splitting())
    )


def run_score(path, model_path):
    from qfraud.evaluation.scoring import score_file

    score_file(qfraud.load(model_path), path, Path(path).with_name("library_scores.csv"))


def run_evaluate(path, model_path):
    from qfraud.evaluation.monitoring import evaluate_detector

    detector = qfraud.load(model_path)
    evaluate_detector(detector, detector.schema_.load(path))


def run_select(path, _):
    dataset = load_dataset(path)
    qfraud.QuantumFeatureSelector().fit(dataset.features, dataset.is_fraud)


def run_audit(path, _):
    from qfraud.audit import Audit, AuditSettings

    Audit(load_dataset(path), AuditSettings())


CALLS = {
    "data check": lambda path, _: qfraud.data.check_data(path),
    "qboost": lambda path, _: run_experiment(qfraud.QBoostClassifier(), path),
    "qsvm": lambda path, _: run_experiment(qfraud.QSVMClassifier(), path),
    "ensemble": lambda path, _: run_experiment(qfraud.DisagreementEnsemble(), path),
    "score": run_score,
    "evaluate": run_evaluate,
    "select": run_select,
    "audit": run_audit,
}

if __name__ == "__main__":
    CALLS[sys.argv[1]](*sys.argv[2:])

"""The score functions of column subsets, against scikit-learn on the kernel's own matrices."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score
from sklearn.svm import SVC

from qfraud import QuantumKernel
from qfraud.core.samples import EncodedSamples
from qfraud.qkernel.selection.trials import (
    SubsetBatch,
    ValidationSplit,
    score_with_least_squares,
    score_with_svm,
)
from tests.tables import make_numeric_table

SUBSETS = np.array([[0, 1, 2], [4, 1, 3], [2, 3, 5]])


@pytest.fixture(scope="module")
def split():
    X, y = make_numeric_table(400, rate=0.3)
    samples = EncodedSamples(X, y == 1, np.random.default_rng(0).uniform(1, 3, len(y)))
    return ValidationSplit(samples.take(slice(250)), samples.take(slice(250, None)), 2.0, "roc_auc")


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("average_precision", average_precision_score),
        ("roc_auc", roc_auc_score),
        ("accuracy", lambda y, decision, **weight: balanced_accuracy_score(y, decision > 0, **weight)),
    ],
)
def test_scores_match_scikit_learn_with_ties_and_weights(split, metric, reference):
    samples = split.validation
    decisions = np.vstack([samples.matrix.T.round(), samples.matrix.T.round(3), np.zeros(len(samples))])
    expected = [reference(samples.is_fraud, decision, sample_weight=samples.weight) for decision in decisions]
    np.testing.assert_allclose(replace(split, metric=metric).compute_scores(decisions), expected, atol=1e-12)


@pytest.mark.parametrize("feature_map", ["z", "zz", "angle"])
def test_score_functions_match_kernel_formulations(split, feature_map):
    kernel, training, validation = QuantumKernel(feature_map, bandwidth=0.3), split.training, split.validation
    hinge, least_squares = [], []
    for subset in SUBSETS:
        gram, cross = (
            kernel(training.matrix[:, subset]),
            kernel(validation.matrix[:, subset], training.matrix[:, subset]),
        )
        svm = SVC(kernel="precomputed", C=split.C, class_weight="balanced").fit(gram, training.is_fraud)
        hinge.append(
            roc_auc_score(validation.is_fraud, svm.decision_function(cross), sample_weight=validation.weight)
        )
        ones = np.ones((len(gram), 1))
        system = np.block(
            [[gram + np.diag(1 / split.C / split.training_weight), ones], [ones.T, np.zeros((1, 1))]]
        )
        dual = np.linalg.solve(system, np.append(2.0 * training.is_fraud - 1, 0))[:-1]
        least_squares.append(
            roc_auc_score(validation.is_fraud, cross @ dual, sample_weight=validation.weight)
        )
    np.testing.assert_allclose(score_with_svm(split, SubsetBatch(kernel, SUBSETS)), hinge, atol=1e-3)
    np.testing.assert_allclose(
        score_with_least_squares(split, SubsetBatch(kernel, SUBSETS)), least_squares, atol=1e-3
    )

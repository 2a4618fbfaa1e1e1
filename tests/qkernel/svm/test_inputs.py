"""The boosters and reducers that produce a QSVM's inputs."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from qfraud import QSVMClassifier
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.qkernel.svm.booster import CrossFittedBooster, DecisionTables


def make_interaction_table(row_count, seed=0):
    """The label depends on the sign of a product of two of 10 columns."""
    X = np.random.default_rng(seed).normal(size=(row_count, 10))
    return X, (X[:, 2] - 0.5) * (X[:, 7] + 0.5) > 0.3


def test_decision_tables_match_indexing_by_bits():
    generator = np.random.default_rng(0)
    X, indices = generator.normal(size=(50, 9)), generator.integers(9, size=(4, 3))
    tables = DecisionTables(indices, generator.normal(size=(4, 3)), generator.normal(size=(4, 8)))
    tables.add_outputs(X, actual := np.zeros(50))
    leaves = (X[:, indices] > tables.thresholds) @ [4, 2, 1]
    np.testing.assert_allclose(actual, tables.values[np.arange(4), leaves].sum(axis=1))


def test_cross_fitted_booster_learns_interaction_but_not_own_fold():
    (X, y), folds = make_interaction_table(800), np.arange(800) % 4
    y[folds == 0] = np.random.default_rng(1).permutation(y[folds == 0])
    booster = CrossFittedBooster(EncodedSamples(X, y, np.ones(800)), folds, 0)
    X_test, y_test = make_interaction_table(500, seed=1)
    assert roc_auc_score(y_test, booster.predict_margin(X_test)) > 0.9
    in_sample, out_of_fold = (booster.predict_margin(X, indices)[folds == 0] for indices in (None, folds))
    assert roc_auc_score(y[folds == 0], out_of_fold) == pytest.approx(0.5, abs=0.1)
    assert roc_auc_score(y[folds == 0], in_sample) > 0.65


def test_prescribed_folds_score_every_row_without_its_group():
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), 10)
    X, y = generator.normal(size=(500, 5))[groups], (generator.random(500) < 0.3)[groups]
    samples = EncodedSamples(X, y, np.ones(len(y)), (groups % 3).astype(np.uint8))
    scores = QSVMClassifier(qubits=3, train_kernel=False).fit_encoded(samples, Encoder(X)).out_of_fold_scores_
    np.testing.assert_array_equal(scores.rows, np.arange(5000))
    assert roc_auc_score(y, scores.margin) == pytest.approx(0.5, abs=0.08)


def test_famd_matches_definition():
    generator = np.random.default_rng(0)
    codes = generator.choice(3, 300, p=[0.6, 0.3, 0.1])
    numbers = generator.normal(size=(300, 2)) * [1, 100] + codes[:, None]
    frame = pl.DataFrame(numbers).with_columns(channel=pl.Series(np.array(["a", "b", "c"])[codes]))
    indicators = np.eye(3)[codes]
    matrix = np.hstack([numbers / numbers.std(axis=0), indicators / np.sqrt(indicators.mean(axis=0))])
    expected = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False).U[:, :3]
    model = QSVMClassifier(qubits=3, reduction="famd", scaling="minmax", bandwidth=1, C=1)
    actual = model.fit(frame, numbers[:, 0] > 1).compute_kernel_inputs(frame)
    np.testing.assert_allclose(np.abs(np.corrcoef(actual.T, expected.T)[:3, 3:]), np.eye(3), atol=1e-6)

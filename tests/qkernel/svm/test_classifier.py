"""QSVMClassifier's parameters and components. Shared behavior is tested in tests/core."""

import numpy as np
import polars as pl
import pytest
from qiskit.circuit.library import zz_feature_map
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import qfraud
from qfraud import QSVMClassifier, QuantumKernel
from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.qkernel.svm.config import KernelSettings
from qfraud.qkernel.svm.row_sampler import draw_weighted_sample
from qfraud.qkernel.svm.smooth import SmoothSVM
from qfraud.qkernel.svm.trainer import SVMTrainer
from tests.qkernel.inputs import make_angles
from tests.tables import make_mixed_frame, make_numeric_table


@pytest.mark.parametrize(
    "params",
    [
        *({"feature_map": name} for name in ("angle", "z", "iqp", zz_feature_map(3, reps=1))),
        *({"kernel": kind} for kind in ("projected", "rbf")),
        *({"reduction": method} for method in ("trees", "mutual_information", [1, 0])),
        {"reduction": "pca", "qubits": 5, "feature_map": "z"},
        *({"scaling": method} for method in ("standard", "minmax", (-1, 1))),
        *({"sampling": method, "max_rows": 300} for method in ("hard", "balanced", "random")),
        {"reduction": "famd", "qubits": 5, "feature_map": "z"},
        {"smote": True},
        {"loss": "hinge"},
        {"loss": "hinge", "landmarks": None},
        {"backend": "shots"},
        {"backend": "noisy:cairo", "mitigation": True},
    ],
    ids=lambda params: "-".join(str(value) for value in params.values() if not hasattr(value, "data")),
)
def test_fit_learns_calibrates_and_round_trips(params, tmp_path):
    model = clone(QSVMClassifier(qubits=3, train_kernel="kernel" in params).set_params(**params)).fit(
        *make_numeric_table(500, 5)
    )
    X, y = make_numeric_table(1500, 5, seed=1)
    scores = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, scores) > 0.9
    assert scores.mean() == pytest.approx(y.mean(), rel=0.3)
    qfraud.save(model, tmp_path / "model")
    np.testing.assert_allclose(qfraud.load(tmp_path / "model").predict_proba(X)[:, 1], scores, atol=1e-12)


def test_fit_with_fraud_in_both_tails_of_many_columns():
    generator = np.random.default_rng(0)
    y = generator.random(3000) < 0.1
    X = generator.normal(size=(3000, 16)) * np.where(y, 2, 1)[:, None]
    model = QSVMClassifier(qubits=3).fit(X[:1500], y[:1500])
    assert average_precision_score(y[1500:], model.fraud_margin(X[1500:])) > 0.85


@pytest.mark.parametrize(("fraud_count", "row_count"), [(1, 2), (2, 5), (3, 30), (8, 20)])
def test_fit_ranks_distant_clusters_of_few_rows(fraud_count, row_count):
    y = np.arange(row_count) < fraud_count
    X, X_test = (make_angles(row_count, 3, seed) + 10 * y[:, None] for seed in (0, 1))
    assert roc_auc_score(y, QSVMClassifier(pos_label=True).fit(X, y).fraud_margin(X_test)) == 1


def test_fit_subsamples_long_table_and_stays_calibrated():
    X, y = make_numeric_table(60_000, 4, rate=0.005)
    model = QSVMClassifier(qubits=3).fit(X, y)
    assert (len(model.training_inputs_), model.training_inputs_.is_fraud.sum()) == (4000, 300)
    assert model.predict_proba(make_numeric_table(60_000, 4, seed=1)[0])[:, 1].mean() == pytest.approx(
        0.005, rel=0.2
    )


def test_out_of_fold_scores_with_random_labels():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(generator.normal(size=(800, 60))).with_columns(
        code=pl.Series(generator.integers(400, size=800)).cast(pl.String)
    )
    y = generator.random(800) < 0.2
    out_of_fold = QSVMClassifier(qubits=4, smote=True).fit(frame, y).out_of_fold_scores_
    np.testing.assert_array_equal(out_of_fold.rows, np.arange(800))
    assert roc_auc_score(y, out_of_fold.margin) == pytest.approx(0.5, abs=0.08)


def test_top_categories_become_inputs():
    model = QSVMClassifier(qubits=2, categories="top", reduction="trees").fit(*make_mixed_frame())
    assert set(model.input_names_) == {"amount", "channel=phone"}


def test_parallel_grid_search_matches_serial():
    def run_search(n_jobs):
        grid = {"feature_map": ["z", "iqp"], "reps": [3]}
        return GridSearchCV(QSVMClassifier(), grid, cv=2, n_jobs=n_jobs, scoring="neg_log_loss").fit(
            *make_numeric_table(200, 3)
        )

    serial, parallel = run_search(1), run_search(2)
    scores = serial.cv_results_["mean_test_score"]
    np.testing.assert_allclose(parallel.cv_results_["mean_test_score"], scores, rtol=1e-6)
    assert scores[0] != scores[1]
    assert serial.best_estimator_.kernel_.reps == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"qubits": 21}, "`qubits` is 21.*1 to 20"),
        ({"max_rows": 9000, "landmarks": None}, "`max_rows` is 9000.*8,000"),
        ({"reduction": ["price"]}, "'price'.*amount, channel"),
        ({"reduction": "lda"}, "'lda'.*'pca'"),
        ({"kernel": "rbf", "backend": "shots"}, "requires `backend='statevector'`"),
        ({"feature_map": zz_feature_map(6), "reduction": ["amount", "age"]}, "6 parameters.*2 columns"),
        ({"feature_map": zz_feature_map(9)}, "9 parameters.*8 columns"),
    ],
)
def test_fit_rejects_invalid_parameters(params, message):
    with pytest.raises(InputError, match=message):
        QSVMClassifier(**params).fit(*make_mixed_frame(200))


@pytest.mark.parametrize("landmarks", [None, 40])  # 2 qubits span 16 directions, so Nystroem is exact
def test_hinge_svm_matches_scikit_learn(landmarks):
    X, test, kernel = make_angles(80, 2), make_angles(30, 2, seed=1), QuantumKernel()
    y = X[:, 0] > 0.3
    svm = SVMTrainer(kernel, KernelSettings(1.0), EncodedSamples(X, y, np.ones(80)), landmarks, "hinge").fit(
        2.0
    )
    expected = SVC(kernel=kernel, C=2.0).fit(X, y).decision_function(test)
    np.testing.assert_allclose(svm.compute_scores(test) / 2, expected, atol=0.01)


def test_smooth_svm_optimum_and_leave_one_out_scores():
    X, y = make_numeric_table(60, 4, rate=0.3)
    sign, weight = 2 * y - 1, np.random.default_rng(0).uniform(0.5, 2, 60)

    def minimize_objective(weight):
        def compute_objective(w):
            return 0.5 * weight @ np.logaddexp(0, 1 - sign * (X @ w[:-1] + w[-1])) + w[:-1] @ w[:-1] / 2

        return minimize(compute_objective, np.zeros(5)).x

    svm = SmoothSVM(X, y == 1, weight)
    np.testing.assert_allclose(np.append(*svm.fit(0.5)), minimize_objective(weight), atol=0.01)
    refitted = [
        minimize_objective(weight * (np.arange(60) != row)) @ np.append(X[row], 1) for row in range(20)
    ]
    in_sample = np.c_[X, np.ones(60)][:20] @ minimize_objective(weight)
    assert np.abs(svm.predict_leave_one_out()[:20] - refitted).sum() < np.abs(in_sample - refitted).sum() / 3


def test_hard_sample_weights_are_unbiased():
    generator = np.random.default_rng(0)
    probability = generator.random(20_000) ** 8
    samples = EncodedSamples(probability[:, None], np.arange(20_000) < 100, np.ones(20_000))
    indices, weight = draw_weighted_sample(samples, 2000, "hard", generator, lambda: probability)
    assert (len(set(indices)), samples.is_fraud[indices].sum()) == (2000, 100)
    assert probability[indices].mean() > 3 * probability.mean()
    assert weight @ probability[indices] == pytest.approx(probability.sum(), rel=0.1)


@pytest.mark.parametrize("loss", ["smooth", "hinge"])
def test_calibration_on_noisy_device_and_on_statevector(loss, caplog):
    model = QSVMClassifier(entanglement="full", backend="noisy:cairo", loss=loss, landmarks=None, C=1)
    model.set_params(reduction="trees", train_kernel=False)
    X, y = make_numeric_table(1500, 5, rate=0.3, seed=1)
    model.fit(*make_numeric_table(400, 5, rate=0.3))
    assert "of their contrast" in caplog.text
    for backend in ("noisy:cairo", "statevector"):
        scores = model.set_params(backend=backend).predict_proba(X)[:, 1]
        assert scores.mean() == pytest.approx(0.3, abs=0.05 if backend == "statevector" else 0.15)
        assert scores[y == 1].mean() > 0.55

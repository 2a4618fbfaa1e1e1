"""A summary of a fitted QSVM, and its comparison with control kernels on the same inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.evaluation.metrics import rank_scores
from qfraud.parallel import limit_blas_threads, limit_threads
from qfraud.qkernel.circuits.feature_maps import NamedMap, UnentangledMap
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.diagnostics import concentration, geometric_difference, target_alignment
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.kernels.gaussian import RBFKernel
from qfraud.qkernel.svm.classifier import QSVMClassifier
from qfraud.qkernel.svm.columns import BLEND_NAME, TREE_SCORE_NAME
from qfraud.qkernel.svm.pipeline import fit_svm
from qfraud.qkernel.svm.trainer import FittedSVM
from qfraud.qkernel.svm.tuning import build_exact_kernel, take_per_class, tune_kernel
from qfraud.utils.progress import track_step

_DIAGNOSTIC_ROW_COUNT = 400


def review_qsvm(
    model: QSVMClassifier, X: Any, is_fraud: ArrayLike, weight: ArrayLike | None = None
) -> dict[str, Any]:
    """Evaluate a QSVM and control kernels that share its inputs, loss, landmarks and tuning.

    Args:
        model: A classifier fitted in this process.
        X: Test rows.
        is_fraud: Label of each test row.
        weight: Weight of each test row.

    Returns:
        JSON-serializable data: `kernel` describes the model, `controls` has each kernel's test metrics
        and Gram matrix statistics, `input_average_precision` has the test AP of each classical score
        among the inputs, and `geometric_difference` compares the model's kernel with RBF.

    Raises:
        InputError: If the model was loaded from a file, which holds no training rows.
    """
    test_inputs, training = model.compute_kernel_inputs(X), _get_training_inputs(model)
    exact_kernel, subset = build_exact_kernel(model.kernel_), training.take(slice(_DIAGNOSTIC_ROW_COUNT))
    config = replace(model.build_config(), bandwidth=None, C=None)
    results, grams = {}, {}

    def record_result(name: str, kernel: Kernel, svm: FittedSVM, C: float, scores: np.ndarray) -> None:
        ranking = rank_scores(is_fraud, scores, weight)
        grams[name] = kernel(svm.scale_inputs(subset.matrix))
        mean, std = concentration(grams[name])
        results[name] = {
            "average_precision": ranking.average_precision,
            "roc_auc": ranking.roc_auc,
            "bandwidth": kernel.bandwidth,
            "C": C,
            "trained": svm.feature_scales is not None,
            "alignment": target_alignment(grams[name], subset.is_fraud),
            "mean_entry": mean,
            "entry_spread": std,
        }

    with limit_blas_threads(), limit_threads(model.n_jobs), track_step("Fitting control kernels"):
        scores = model.fraud_margin(X)  # on hardware, previously scored rows come from the cache
        record_result("model", exact_kernel, model.svm_, model.tuned_params_["C"], scores)
        for name, kernel in _build_control_kernels(model).items():
            settings = tune_kernel(kernel, training, config)
            svm = fit_svm(kernel, settings, training, config)
            record_result(name, kernel, svm, settings.C, svm.compute_scores(test_inputs))
        difference = geometric_difference(grams["rbf"], grams["model"]) if "rbf" in grams else None
    return {
        "kernel": _describe_model(model),
        "controls": results,
        "input_average_precision": {
            name: rank_scores(is_fraud, column, weight).average_precision
            for name, column in zip(model.input_names_, test_inputs.T, strict=True)
            if name in (TREE_SCORE_NAME, BLEND_NAME)
        },
        "geometric_difference": {"value": difference, "rows": len(subset)},
    }


def compute_sample_gram(model: QSVMClassifier, rows_per_class: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Compute the exact Gram matrix of some training rows, fraud first.

    Args:
        model: A classifier fitted in this process.
        rows_per_class: Maximum number of rows of each class.

    Returns:
        The matrix, and the label of each row.

    Raises:
        InputError: If the model was loaded from a file, which holds no training rows.
    """
    subset = take_per_class(_get_training_inputs(model), rows_per_class)
    return build_exact_kernel(model.kernel_)(model.svm_.scale_inputs(subset.matrix)), subset.is_fraud


def _get_training_inputs(model: QSVMClassifier) -> EncodedSamples:
    """Return the model's training inputs, which a loaded model lacks."""
    if model.training_inputs_ is None:
        raise InputError("Comparing kernels requires training rows, which a loaded model lacks; refit it.")
    return model.training_inputs_


def _build_control_kernels(model: QSVMClassifier) -> dict[str, Kernel]:
    """Return the untrained controls by name; a classical model has none."""
    if model.kernel == "rbf":
        return {}
    exact = build_exact_kernel(model.kernel_).set_params(couplings=None)
    feature_map = UnentangledMap(model.build_quantum_kernel().get_feature_map())
    unentangled = clone(exact).set_params(feature_map=feature_map, reps=None, entanglement=None, alpha=None)
    noiseless = {} if model.backend == "statevector" else {"exact": exact}
    return noiseless | {"unentangled": unentangled, "rbf": RBFKernel()}


def _describe_model(model: QSVMClassifier) -> dict[str, Any]:
    """Return the `kernel` item of `review_qsvm`."""
    feature_map, training = model.build_quantum_kernel().get_feature_map(), model.training_inputs_
    description: dict[str, Any] = {"kind": model.kernel, "backend": str(model.backend)}
    if model.kernel != "rbf":
        qubit_count = feature_map.count_qubits(len(model.input_names_))
        description |= {"map": "custom", "qubits": qubit_count, "reps": feature_map.reps}
        if isinstance(feature_map, NamedMap):
            entanglement = "none" if feature_map.name == "z" else feature_map.entanglement
            description |= {"map": feature_map.name, "entanglement": entanglement}
    if isinstance(kernel := model.kernel_, QuantumKernel) and model.backend != "statevector":
        description |= {
            "shots": kernel.shots,
            "mitigation": kernel.mitigation,
            "diagonal": kernel.diagonal,
            "repair": kernel.repair_,
            "budget_spent": kernel.spent_,
            "contrast": kernel.contrast_ and kernel.contrast_.slope,
        }
    return description | {
        "inputs": model.input_names_,
        "feature_scales": model.feature_scales_.tolist(),
        "couplings": getattr(model.kernel_, "couplings", None),
        "tuned": model.bandwidth is None and model.C is None,
        "loss": model.loss,
        "training_rows": len(training),
        "training_positives": int(training.is_fraud.sum()),
        "support_vectors": len(model.support_vectors_),
    }

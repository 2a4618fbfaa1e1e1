"""Score functions of column subsets: the hinge-loss SVM, and a much cheaper least-squares approximation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import int64
from scipy.linalg.lapack import dposv

from qfraud.core.samples import EncodedSamples
from qfraud.evaluation.metrics import compute_batch_metric
from qfraud.parallel import split_range
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.simulation.statevector import simulate_states
from qfraud.qkernel.svm.hinge import HingeSVM
from qfraud.utils.jit import compile_loop, make_array_type

_BATCH_ROW_COUNT = 2**14  # the states of this many rows fit in the cache


@dataclass(frozen=True)
class ValidationSplit:
    """The data and settings that all trials share.

    Attributes:
        training: Scaled training rows.
        validation: Scaled validation rows.
        C: Inverse regularization strength.
        metric: Name of the validation metric.
    """

    training: EncodedSamples
    validation: EncodedSamples
    C: float
    metric: str

    @property
    def training_weight(self) -> np.ndarray:
        """Class-balanced weights, without which a weak subset would predict no fraud at all."""
        return _balance_weights(self.training.is_fraud, np.ones(len(self.training)))

    def compute_scores(self, decisions: np.ndarray) -> np.ndarray:
        """Evaluate a batch of models on the validation rows.

        Args:
            decisions: Decision values of shape `(model_count, len(validation))`.

        Returns:
            The metric of each model. Accuracy is balanced.
        """
        is_fraud, weight = self.validation.is_fraud, self.validation.weight
        if self.metric == "accuracy":
            return ((decisions > 0) == is_fraud) @ _balance_weights(is_fraud, weight) / len(weight)
        return compute_batch_metric(self.metric, is_fraud, decisions.astype(np.float32, copy=False), weight)


class SubsetBatch(NamedTuple):
    """Column subsets to score with one kernel.

    Attributes:
        kernel: An exact kernel.
        subsets: Column indices, one subset per row.
    """

    kernel: QuantumKernel
    subsets: np.ndarray


def score_with_svm(split: ValidationSplit, batch: SubsetBatch) -> np.ndarray:
    """Fit a hinge-loss SVM on each subset's full Gram matrix.

    Args:
        split: The rows and settings.
        batch: The kernel and the subsets.

    Returns:
        The validation score of each subset.
    """
    decisions = []
    for subset in batch.subsets:
        inputs, validation_inputs = split.training.matrix[:, subset], split.validation.matrix[:, subset]
        svm = HingeSVM(batch.kernel(inputs), split.training.is_fraud, split.training_weight)
        coefficients, intercept = svm.fit(split.C)
        support = np.flatnonzero(coefficients)
        sums = batch.kernel.compute_weighted_sums(validation_inputs, inputs[support], coefficients[support])
        decisions.append(sums + intercept)
    return split.compute_scores(np.array(decisions))


def score_with_least_squares(split: ValidationSplit, batch: SubsetBatch) -> np.ndarray:
    """Fit a least-squares SVM on each subset's density matrices.

    The fidelity is the inner product of density matrices, so the hypothesis space is that of
    `score_with_svm`. On three qubits it has 64 dimensions, and a fit is one small linear system.

    Args:
        split: The rows and settings.
        batch: The kernel and the subsets.

    Returns:
        The validation score of each subset.
    """
    columns = np.vstack([split.training.matrix, split.validation.matrix]).T * batch.kernel.bandwidth
    feature_map, (subset_count, qubit_count) = batch.kernel.get_feature_map(), batch.subsets.shape
    row_count, training_count, dimension = columns.shape[1], len(split.training), 4**qubit_count
    sqrt_weight = np.sqrt(split.training_weight, dtype=np.float32)
    # The rows are the features, the intercept and the target, so one product gives the normal equations.
    design = np.empty((dimension + 2, training_count), np.float32)
    design[-2:] = sqrt_weight, np.where(split.training.is_fraud, sqrt_weight, -sqrt_weight)
    validation_features = np.empty((dimension, len(split.validation)), np.float32)
    unit_weight = np.ones(len(split.validation), np.float32)
    l2_penalty = np.diag(np.append(np.full(dimension, 1 / split.C + 1e-6 * training_count), 0.0))
    decisions = np.empty((subset_count, len(split.validation)), np.float32)
    for block in split_range(subset_count, max(1, _BATCH_ROW_COUNT // row_count)):
        inputs = columns[batch.subsets[block].T].reshape(qubit_count, -1).T
        states = simulate_states(feature_map, inputs)
        for index, decision in enumerate(decisions[block]):
            _write_densities(states, index * row_count, sqrt_weight, design)
            _write_densities(states, index * row_count + training_count, unit_weight, validation_features)
            products = design @ design.T
            solution = dposv(products[:-1, :-1] + l2_penalty, products[:-1, -1])[1].astype(np.float32)
            decision[:] = solution[:-1] @ validation_features + solution[-1]
    return split.compute_scores(decisions)


def _balance_weights(is_fraud: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Rescale weights to mean 1 and equal totals for both classes."""
    return weight * (len(weight) / 2 / np.bincount(is_fraud, weight))[is_fraud.astype(np.intp)]


@compile_loop(
    make_array_type("float64", 3),
    int64,
    make_array_type("float32", 1),
    make_array_type("float32", 2, writable=True),
    fast=True,
)
def _write_densities(states: np.ndarray, start: int, factor: np.ndarray, out: np.ndarray) -> None:
    """Write the sum of the real and imaginary parts of each row's density matrix, times its factor."""
    amplitude_count, row_count = states.shape[1], len(factor)
    parts = np.empty((4, amplitude_count, row_count), np.float32)
    for i in range(amplitude_count):
        a, b = states[0, i, start : start + row_count], states[1, i, start : start + row_count]
        for k in range(row_count):
            parts[0, i, k], parts[1, i, k] = a[k], b[k]
        for k in range(row_count):
            parts[2, i, k] = (parts[0, i, k] + parts[1, i, k]) * factor[k]
            parts[3, i, k] = (parts[1, i, k] - parts[0, i, k]) * factor[k]
    for i in range(amplitude_count):
        for j in range(amplitude_count):
            real, imaginary, total, difference = parts[0, j], parts[1, j], parts[2, i], parts[3, i]
            target = out[i * amplitude_count + j]
            for k in range(row_count):
                target[k] = total[k] * real[k] + difference[k] * imaginary[k]

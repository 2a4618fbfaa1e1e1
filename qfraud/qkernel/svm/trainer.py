"""A kernel SVM on prepared inputs, with the full Gram matrix or Nystroem landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from qfraud.core.calibration import normalize_weights
from qfraud.core.samples import EncodedSamples
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.svm.config import KernelSettings
from qfraud.qkernel.svm.hinge import HingeSVM
from qfraud.qkernel.svm.smooth import SmoothSVM, convert_to_log_odds
from qfraud.utils.stored import Stored

_ROWS_PER_LANDMARK = 4
_MAX_NEIGHBOR_ROWS = 2_000  # searched for each landmark, unless there are more landmarks


@dataclass(frozen=True)
class FittedSVM(Stored):
    """A weighted sum of kernel values.

    Attributes:
        kernel: The kernel.
        support_vectors: The scaled inputs that new rows are compared with; None if `observable` is set.
        coefficients: Weight of each support vector.
        intercept: Constant term.
        loss: "smooth" or "hinge".
        feature_scales: Multiplier of each input before the kernel; None is 1.
        has_training_rows: Whether the support vectors are training rows. Saving then replaces them by
            `observable`, if the kernel allows it.
        observable: The weighted sum as one matrix, from `QuantumKernel.build_observable`.
    """

    kernel: Kernel
    support_vectors: np.ndarray
    coefficients: np.ndarray
    intercept: float
    loss: str
    feature_scales: np.ndarray | None = None
    has_training_rows: bool = True
    observable: np.ndarray | None = None

    def compute_scores(self, inputs: np.ndarray) -> np.ndarray:
        """Score rows.

        Args:
            inputs: Inputs before `feature_scales`.

        Returns:
            Uncalibrated log-odds of fraud.
        """
        scaled = self.scale_inputs(inputs)
        if self.observable is not None and isinstance(self.kernel, QuantumKernel):
            sums = self.kernel.compute_expectations(scaled, self.observable)
        else:
            sums = self.kernel.compute_weighted_sums(scaled, self.support_vectors, self.coefficients)
        decision = sums + self.intercept
        return convert_to_log_odds(decision) if self.loss == "smooth" else 2 * decision

    def scale_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Apply `feature_scales`.

        Args:
            inputs: One column per input.

        Returns:
            The inputs of `kernel`.
        """
        return inputs if self.feature_scales is None else inputs * self.feature_scales

    def _get_stored_state(self) -> dict[str, Any]:
        state = super()._get_stored_state()
        if self.has_training_rows and isinstance(self.kernel, QuantumKernel):
            observable = self.kernel.build_observable(self.support_vectors, self.coefficients)
            if observable is not None:
                state.update(observable=observable, has_training_rows=False)
                state.update(support_vectors=None, coefficients=None)
        return state


class SVMTrainer:
    """Evaluates the kernel on the training rows once, for fits at any C.

    Args:
        kernel: The kernel, which is modified to have `settings`.
        settings: The bandwidth, feature scales and couplings.
        samples: Training inputs in random order.
        landmark_count: Number of Nystroem landmarks; None uses the full Gram matrix.
        loss: "smooth" or "hinge".

    Attributes:
        svm: The optimizer for `loss`.
    """

    def __init__(
        self,
        kernel: Kernel,
        settings: KernelSettings,
        samples: EncodedSamples,
        landmark_count: int | None,
        loss: str,
    ) -> None:
        self._kernel, self._settings, self._loss = settings.configure_kernel(kernel), settings, loss
        inputs, is_fraud = settings.scale_inputs(samples.matrix), samples.is_fraud
        self._is_full_gram = landmark_count is None
        self._centers = inputs if landmark_count is None else _compute_landmarks(inputs, landmark_count)
        self._to_center_basis: np.ndarray | None = None
        gram, weight = kernel(self._centers), normalize_weights(is_fraud, samples.weight)
        # Eigenvalues below the shot noise are damped, or the fit would amplify that noise.
        noise_floor = kernel.estimate_standard_error(gram) * np.sqrt(len(gram))
        self.svm: HingeSVM | SmoothSVM
        if loss == "hinge" and self._is_full_gram:
            gram[np.diag_indices_from(gram)] += noise_floor
            self.svm = HingeSVM(gram, is_fraud, weight)
            return
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        is_kept = eigenvalues > 1e-7 * eigenvalues[-1]
        whitening = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept] + noise_floor)
        features = (
            gram if self._is_full_gram else kernel.compute_cross_matrix(inputs, self._centers)
        ) @ whitening
        if loss == "smooth":
            self.svm, self._to_center_basis = SmoothSVM(features, is_fraud, weight), whitening
        else:
            self.svm = HingeSVM(features @ features.T, is_fraud, weight)
            self._to_center_basis = whitening @ features.T

    def fit(self, C: float) -> FittedSVM:
        """Fit the SVM.

        Args:
            C: Inverse regularization strength.

        Returns:
            The SVM, whose support vectors are the landmarks or rows with a nonzero coefficient.
        """
        coefficients, intercept = self.svm.fit(C)
        if self._to_center_basis is not None:
            coefficients = self._to_center_basis @ coefficients
        support = np.flatnonzero(coefficients) if coefficients.any() else [0]
        return FittedSVM(
            self._kernel,
            self._centers[support],
            coefficients[support],
            intercept,
            self._loss,
            self._settings.feature_scales,
            has_training_rows=self._is_full_gram,
        )


def select_c(svm: HingeSVM | SmoothSVM, c_grid: Sequence[float]) -> tuple[float, float]:
    """Search a grid of C until the validation loss increases.

    Args:
        svm: The optimizer.
        c_grid: Values of C in ascending order.

    Returns:
        The lowest validation loss, and its C.
    """
    best = (np.inf, c_grid[0])
    for C in c_grid:
        if (loss := svm.compute_validation_loss(C)) > best[0]:
            break
        best = (loss, C)
    return best


def _compute_landmarks(inputs: np.ndarray, count: int) -> np.ndarray:
    """Average each of the first `count` rows with its nearest neighbors, so that no row is stored."""
    neighbors = inputs[: max(_MAX_NEIGHBOR_ROWS, _ROWS_PER_LANDMARK * count)]
    size = min(_ROWS_PER_LANDMARK, max(len(neighbors) // 2, 1))
    indices = cdist(inputs[:count], neighbors, "sqeuclidean").argpartition(size - 1)[:, :size]
    return neighbors[np.sort(indices)].mean(axis=1)

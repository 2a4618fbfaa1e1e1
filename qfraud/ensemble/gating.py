"""The default meta-classifier: a correction of the blend that shrinks to zero where evidence is thin."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from qfraud.core.calibration import compute_log_loss
from qfraud.ensemble.local_residuals import LocalResiduals
from qfraud.ensemble.meta_features import MetaFeatures, clip_z_scores
from qfraud.utils.stored import Stored

_CORRECTION_VARIANCES = np.geomspace(1e-5, 1, 16)  # Prior variances of the gate, in squared log-odds.
# Out-of-fold margins of one fold share their training rows, so the evidence overstates weak effects.
_LOG_HYPERPRIOR = -1.5 * np.log(_CORRECTION_VARIANCES)
_MIN_RETAINED_DISTANCE = 0.1  # Fraction of a unanimous row's distance to the threshold.


class GatingMetaClassifier(Stored):
    """Shifts weight between the members by the features, then corrects the errors that neighbors share.

    The gate is the sum over members of the member's deviation from the mean margin, times a linear
    function of the features. It is a ridge logistic regression with the blend as offset, whose penalty is
    chosen by marginal likelihood. `LocalResiduals` is fitted to the result.

    Args:
        columns: Indices of the features to use.
        inputs: Out-of-fold inputs.
        is_fraud: Their labels.
        weight: Their sample weights.
    """

    def __init__(
        self, columns: np.ndarray, inputs: MetaFeatures, is_fraud: np.ndarray, weight: np.ndarray
    ) -> None:
        self.columns = columns
        deviations, features = self._build_factors(inputs)
        design = (deviations[:, :, None] * features[:, None, :]).reshape(len(features), -1)
        offset = inputs.blend_margin
        curvature = weight * expit(offset) * expit(-offset) + 1e-12
        mean = np.average(design, axis=0, weights=curvature)
        coefficients = _fit_ridge(design - mean, offset, curvature, is_fraud, weight)
        self.slopes = coefficients.reshape(deviations.shape[1], -1)
        self.intercept = -float(mean @ coefficients)
        margin = offset + self.intercept + design @ coefficients
        self.local_residuals = LocalResiduals(features[:, 1:], margin, is_fraud, weight)

    def predict_margin(self, inputs: MetaFeatures) -> np.ndarray:
        """Correct the blend. A row on which the votes are unanimous stays on its side of the threshold.

        Args:
            inputs: The rows' meta-features.

        Returns:
            Log-odds of fraud per row.
        """
        deviations, features = self._build_factors(inputs)
        blend, blend_margin = inputs.blend, inputs.blend_margin
        margin = blend_margin + self.intercept + np.einsum("im,mj,ij->i", deviations, self.slopes, features)
        margin += self.local_residuals.predict_correction(features[:, 1:])
        bound = blend.threshold + _MIN_RETAINED_DISTANCE * (blend_margin - blend.threshold)
        is_pass, is_alert = blend.find_unanimous_rows(inputs.margins)
        return np.clip(margin, np.where(is_alert, bound, -np.inf), np.where(is_pass, bound, np.inf))

    def _build_factors(self, inputs: MetaFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's deviation from the mean margin, and the features after a constant 1."""
        features = clip_z_scores(inputs.z_scores[:, self.columns])
        deviations = inputs.margins - inputs.margins.mean(axis=1, keepdims=True)
        return deviations, np.column_stack([np.ones(len(features)), features])


def _fit_ridge(
    design: np.ndarray, offset: np.ndarray, curvature: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fit logistic coefficients, with the L2 penalty that a Laplace approximation of the evidence gives."""
    eigenvalues, eigenvectors = np.linalg.eigh((design.T * curvature) @ design)
    eigenvalues = np.maximum(eigenvalues, 1e-12)
    gradient = eigenvectors.T @ (design.T @ (weight * (is_fraud - expit(offset))))
    penalties = eigenvalues.sum() / curvature.sum() / _CORRECTION_VARIANCES[:, None]
    log_evidence = (gradient**2 / (eigenvalues + penalties) - np.log1p(eigenvalues / penalties)).sum(
        axis=1
    ) / 2
    penalty = 1 / (softmax(log_evidence + _LOG_HYPERPRIOR) @ (1 / penalties[:, 0]))
    basis = eigenvectors / np.sqrt(
        eigenvalues + penalty
    )  # In this basis the initial Hessian is the identity.

    def compute_loss_and_gradient(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = basis @ coordinates
        margin = offset + design @ coefficients
        loss = compute_log_loss(margin, is_fraud, weight) + penalty * coefficients @ coefficients / 2
        return loss, basis.T @ (design.T @ (weight * (expit(margin) - is_fraud)) + penalty * coefficients)

    start = np.zeros(len(basis))
    return basis @ minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6).x

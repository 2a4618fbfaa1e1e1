"""A linear SVM with the smoothed hinge loss log(1 + exp(1 - y f)) of Lee and Mangasarian (2001).

The plain hinge loss is zero beyond the margin, so it cannot rank the easy majority of an imbalanced
table. The smoothed loss can, and its Hessian gives approximate leave-one-out scores from one fit.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.blas import strmm
from scipy.linalg.lapack import dtrtri
from scipy.special import expit

from qfraud.core.calibration import compute_base_margin, compute_log_loss

_TOLERANCE = 0.02  # of the Newton decrement; one minority-class row has weight 1
_MAX_ITERATIONS = 50


def convert_to_log_odds(decision: np.ndarray) -> np.ndarray:
    """Invert the link function of the smoothed hinge loss.

    Args:
        decision: Decision values.

    Returns:
        The log-odds of fraud for which each decision value minimizes the expected loss.
    """
    return np.logaddexp(0, decision - 1) - np.logaddexp(0, -decision - 1)


class SmoothSVM:
    """Newton's method on the primal problem, warm-started from the previous fit.

    Args:
        features: Training features.
        is_fraud: Label of each row.
        weight: Weight of each row.
    """

    def __init__(self, features: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray) -> None:
        self._center = features.mean(axis=0)
        # float32 halves the time; centering keeps it accurate enough.
        self._design = np.ones((len(features), features.shape[1] + 1), np.float32)
        np.subtract(features, self._center, out=self._design[:, :-1])
        self._is_fraud, self._weight, self._sign = is_fraud, weight, np.where(is_fraud, 1.0, -1.0)
        self._solution = np.append(np.zeros(features.shape[1]), compute_base_margin(is_fraud, weight))

    def fit(self, C: float) -> tuple[np.ndarray, float]:
        """Minimize `C * loss + |coefficients|^2 / 2`.

        Args:
            C: Inverse regularization strength.

        Returns:
            The coefficients and the intercept.
        """
        l2_penalty = np.append(np.full(len(self._center), 1 / C), 1e-6)
        solution = self._solution
        for _ in range(_MAX_ITERATIONS):
            self._decision = self._design @ solution.astype(np.float32)
            error = expit(1 - self._sign * self._decision)
            self._residual = self._weight * self._sign * error
            self._curvature = self._weight * error * (1 - error)
            scaled = self._design * np.sqrt(self._curvature, dtype=np.float32)[:, None]
            hessian = (scaled.T @ scaled).astype(np.float64)
            hessian[np.diag_indices_from(hessian)] += l2_penalty + 1e-5 * hessian.diagonal()
            self._cholesky = cholesky(hessian.T, lower=True, overwrite_a=True, check_finite=False)
            negative_gradient = self._residual.astype(np.float32) @ self._design - l2_penalty * solution
            direction = cho_solve((self._cholesky, True), negative_gradient, check_finite=False)
            if negative_gradient @ direction < _TOLERANCE:
                solution = solution + direction
                break
            solution = solution + self._search_step_size(solution, direction, l2_penalty) * direction
        self._solution = solution
        return solution[:-1], float(solution[-1] - solution[:-1] @ self._center)

    def predict_leave_one_out(self) -> np.ndarray:
        """Approximate leave-one-out scores by one Newton step from the last fit.

        Returns:
            Each training row's decision value from a fit without that row.
        """
        inverse = dtrtri(self._cholesky, lower=True)[0].astype(np.float32)
        whitened = strmm(1.0, inverse, self._design.T, lower=True)
        leverage = np.einsum("ij,ij->j", whitened, whitened)
        return self._decision - self._residual * leverage / np.maximum(1 - self._curvature * leverage, 1e-3)

    def compute_validation_loss(self, C: float) -> float:
        """Fit and evaluate one value of C.

        Args:
            C: Inverse regularization strength.

        Returns:
            The approximate leave-one-out loss.
        """
        self.fit(C)
        return self._compute_loss(self.predict_leave_one_out())

    def _compute_loss(self, decision: np.ndarray) -> float:
        """Return the weighted smoothed hinge loss."""
        return compute_log_loss(decision - self._sign, self._is_fraud, self._weight)

    def _search_step_size(self, solution: np.ndarray, direction: np.ndarray, l2_penalty: np.ndarray) -> float:
        """Expand or shrink the Newton step while the objective decreases."""
        decision_change = self._design @ direction.astype(np.float32)

        def compute_objective(step_size: float) -> float:
            loss = self._compute_loss(self._decision + step_size * decision_change)
            return loss + l2_penalty @ (solution + step_size * direction) ** 2 / 2

        step_size, best_objective = 1.0, compute_objective(1.0)
        for factor in (1.5, 0.5):
            while step_size > 1e-9 and (objective := compute_objective(step_size * factor)) < best_objective:
                step_size, best_objective = step_size * factor, objective
        return step_size

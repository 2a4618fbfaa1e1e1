"""Logistic and naive Bayes learners, vectorized over all feature subsets."""

from typing import Any

import numba
import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.parallel import map_in_threads, split_range
from qfraud.utils.jit import compile_loop, make_array_type
from qfraud.utils.stored import Stored

_VARIANCE_FLOOR = 1e-9


class BatchedLearners(Stored):
    """Learners whose log-odds on their features `x` are `constant + x'linear + (x*x)'square`.

    Args:
        subsets: Three column indices per learner, padded with -1, whose coefficients are zero.
        constant: Intercept of each learner.
        linear: Linear coefficients.
        square: Quadratic coefficients.
    """

    def __init__(
        self, subsets: np.ndarray, constant: np.ndarray, linear: np.ndarray, square: np.ndarray
    ) -> None:
        self.subsets, self.constant, self.linear, self.square = subsets, constant, linear, square

    def take(self, indices: np.ndarray) -> BatchedLearners:
        """Select learners.

        Args:
            indices: Learner indices.

        Returns:
            The selected learners.
        """
        return BatchedLearners(
            self.subsets[indices], self.constant[indices], self.linear[indices], self.square[indices]
        )

    def compute_votes(self, matrix: np.ndarray, soft: bool) -> np.ndarray:
        """Evaluate every learner.

        Args:
            matrix: Standardized rows.
            soft: Whether votes are `2 * probability - 1` instead of -1 or 1.

        Returns:
            Votes of shape (row_count, learner_count).
        """
        columns = np.ascontiguousarray(matrix.T)
        margin = _compute_margins(
            columns, self.subsets % len(columns), self.constant, self.linear, self.square, not soft
        )
        return (np.tanh(margin / 2) if soft else margin).T

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        if not self.subsets.shape == self.linear.shape == self.square.shape == (*self.constant.shape, 3):
            raise ValueError("the coefficients do not match the feature subsets")


def fit_bayes_learners(samples: EncodedSamples, subsets: np.ndarray) -> BatchedLearners:
    """Fit Gaussian naive Bayes on every subset, from one pass over the rows.

    Args:
        samples: Standardized training rows.
        subsets: Three column indices per learner, padded with -1.

    Returns:
        The fitted learners.
    """
    terms = np.zeros((3, samples.matrix.shape[1] + 1))
    prior = 0.0
    for sign, is_member in ((1, samples.is_fraud), (-1, ~samples.is_fraud)):
        rows, weight = samples.matrix[is_member], samples.weight[is_member]
        mean = np.average(rows, axis=0, weights=weight)
        variance = np.average((rows - mean) ** 2, axis=0, weights=weight) + _VARIANCE_FLOOR
        terms[:, :-1] += sign * np.array(
            [-(np.log(variance) + mean**2 / variance) / 2, mean / variance, -0.5 / variance]
        )
        prior += sign * np.log(weight.sum())
    return BatchedLearners(
        subsets, prior + terms[0][subsets].sum(axis=1), terms[1][subsets], terms[2][subsets]
    )


def fit_logistic_learners(samples: EncodedSamples, subsets: np.ndarray) -> BatchedLearners:
    """Fit logistic regression with scikit-learn's default L2 penalty on every subset.

    Args:
        samples: Standardized training rows.
        subsets: Three column indices per learner, padded with -1.

    Returns:
        The fitted learners.
    """
    columns = np.zeros((samples.matrix.shape[1] + 1, len(samples)), np.float32)
    columns[:-1] = samples.matrix.T
    target, weight = samples.is_fraud.astype(np.float32), samples.weight.astype(np.float32)
    padded = subsets % len(columns)
    batches = [padded[block] for block in split_range(len(subsets), max(4, 2**17 // len(samples)))]
    coefficients = np.concatenate(
        map_in_threads(lambda batch: _run_newton(columns, batch, target, weight), batches)
    )
    return BatchedLearners(
        subsets, coefficients[:, 0].copy(), coefficients[:, 1:].copy(), np.zeros(subsets.shape)
    )


def _run_newton(
    columns: np.ndarray, subsets: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fit each subset's intercept and three coefficients by Newton's method with a trust region."""
    penalty = np.array([1e-9, 1, 1, 1])
    coefficients = np.zeros((len(subsets), 4))
    coefficients[:, 0] = np.log((weight * target).sum() / (weight * (1 - target)).sum())
    active = np.arange(len(subsets))
    trust_radius, previous_steps = np.full(len(subsets), 1.0), np.zeros_like(coefficients)
    for _ in range(100):
        odds = _compute_negated_margins(columns, subsets[active], coefficients[active].astype(np.float32))
        gradient, hessian = _compute_derivatives(
            columns, subsets[active], np.exp(odds, out=odds), target, weight
        )
        gradient -= penalty * coefficients[active]
        steps = np.linalg.solve(hessian + np.diag(penalty), gradient[:, :, None])[:, :, 0]
        # Heavy tails cause overshoot: the radius halves when a step reverses, and otherwise doubles.
        trust_radius[active] *= np.where((steps * previous_steps[active]).sum(axis=1) < 0, 0.5, 2)
        step_sizes = np.abs(steps).max(axis=1)
        steps *= np.minimum(1, trust_radius[active] / np.maximum(step_sizes, 1e-30))[:, None]
        coefficients[active] += steps
        previous_steps[active] = steps
        if not len(active := active[step_sizes > 2e-3]):
            break
    return coefficients


@compile_loop(
    make_array_type("float32", 2), make_array_type("int64", 2), make_array_type("float32", 2), fast=True
)
def _compute_negated_margins(
    columns: np.ndarray, subsets: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Compute each learner's negated log-odds, clipped to [-30, 30]."""
    out = np.empty((len(subsets), columns.shape[1]), np.float32)
    for index in range(len(subsets)):
        a, b, c = columns[subsets[index, 0]], columns[subsets[index, 1]], columns[subsets[index, 2]]
        constant, wa, wb, wc = (
            coefficients[index, 0],
            coefficients[index, 1],
            coefficients[index, 2],
            coefficients[index, 3],
        )
        for row in range(len(a)):
            margin = constant + wa * a[row] + wb * b[row] + wc * c[row]
            out[index, row] = max(min(-margin, np.float32(30)), np.float32(-30))
    return out


@compile_loop(
    make_array_type("float32", 2),
    make_array_type("int64", 2),
    make_array_type("float32", 2),
    make_array_type("float32", 1),
    make_array_type("float32", 1),
    fast=True,
)
def _compute_derivatives(
    columns: np.ndarray, subsets: np.ndarray, inverse_odds: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the gradient and hessian of each learner's log-likelihood."""
    gradients, hessians = np.empty((len(subsets), 4)), np.empty((len(subsets), 4, 4))
    for index in range(len(subsets)):
        a, b, c = columns[subsets[index, 0]], columns[subsets[index, 1]], columns[subsets[index, 2]]
        g = ga = gb = gc = h = ha = hb = hc = haa = hab = hac = hbb = hbc = hcc = np.float32(0)
        for row in range(len(a)):
            probability = np.float32(1) / (np.float32(1) + inverse_odds[index, row])
            row_gradient = weight[row] * (target[row] - probability)
            row_hessian = weight[row] * probability * probability * inverse_odds[index, row]
            x, y, z = a[row], b[row], c[row]
            g, ga, gb, gc = (
                g + row_gradient,
                ga + row_gradient * x,
                gb + row_gradient * y,
                gc + row_gradient * z,
            )
            h, ha, hb, hc = h + row_hessian, ha + row_hessian * x, hb + row_hessian * y, hc + row_hessian * z
            haa, hab, hac = haa + row_hessian * x * x, hab + row_hessian * x * y, hac + row_hessian * x * z
            hbb, hbc, hcc = hbb + row_hessian * y * y, hbc + row_hessian * y * z, hcc + row_hessian * z * z
        gradient_terms = (g, ga, gb, gc)
        hessian_terms = (h, ha, hb, hc, ha, haa, hab, hac, hb, hab, hbb, hbc, hc, hac, hbc, hcc)
        for i in range(4):
            gradients[index, i] = gradient_terms[i]
            for j in range(4):
                hessians[index, i, j] = hessian_terms[4 * i + j]
    return gradients, hessians


@compile_loop(
    make_array_type("float64", 2),
    make_array_type("int64", 2),
    make_array_type("float64", 1),
    make_array_type("float64", 2),
    make_array_type("float64", 2),
    numba.boolean,
)
def _compute_margins(
    columns: np.ndarray,
    subsets: np.ndarray,
    constant: np.ndarray,
    linear: np.ndarray,
    square: np.ndarray,
    return_signs: bool,
) -> np.ndarray:
    """Compute each learner's log-odds, or their signs, on each row."""
    out = np.empty((len(subsets), columns.shape[1]))
    for index in range(len(subsets)):
        a, b, c = columns[subsets[index, 0]], columns[subsets[index, 1]], columns[subsets[index, 2]]
        for row in range(len(a)):
            margin = constant[index] + a[row] * (linear[index, 0] + a[row] * square[index, 0])
            margin += b[row] * (linear[index, 1] + b[row] * square[index, 1])
            margin += c[row] * (linear[index, 2] + c[row] * square[index, 2])
            out[index, row] = (1.0 if margin > 0 else -1.0) if return_signs else margin
    return out

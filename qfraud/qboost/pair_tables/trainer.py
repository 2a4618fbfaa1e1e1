"""The weight problem of boosted pair tables."""

import numpy as np
from scipy.special import expit

from qfraud.core.calibration import compute_log_loss, fit_platt_scaling
from qfraud.core.samples import OutOfFoldScores
from qfraud.parallel import limit_blas_threads
from qfraud.qboost.constants import BIN_COUNT, FOLD_COUNT
from qfraud.qboost.learners import QuadraticLoss
from qfraud.qboost.pair_tables.booster import Booster
from qfraud.qboost.pair_tables.tables import PairTables, read_cells

_L2_PENALTY = 10.0  # deviance cost of removing or doubling one table
_RELATIVE_L2_PENALTY = 0.05  # of the mean diagonal entry
_LEARNER_PENALTY = 0.5
_CALIBRATION_L2_PENALTY = 4.0
_MIN_ASSOCIATION = 2.0  # standard errors
_MIN_DEVIANCE = 2.0
_ATTRIBUTION_ROW_COUNT = 1000


class PairTableTrainer:
    """A `LearnerTrainer` whose loss is the second-order expansion of the out-of-fold deviance.

    This is the published J and C with row weights and a real-valued target. Equal weights reproduce the
    calibrated boosted model.

    Args:
        booster: A trained booster.
        column_names: The names of the input columns.
        sample_weight: The weights to report with the out-of-fold scores.
        max_nonzero: The problem's cardinality limit, if any.
    """

    @limit_blas_threads()
    def __init__(
        self, booster: Booster, column_names: list[str], sample_weight: np.ndarray, max_nonzero: int | None
    ) -> None:
        self._booster, self._sample_weight = booster, sample_weight
        self._sample = sample = booster.row_sample
        self._is_fraud, self._weight = booster.is_fraud[sample.rows], sample.weight.astype(np.float64)
        tables, bins, lanes = booster.pool.tables, sample.bins, sample.lanes
        votes = np.empty((len(tables), len(self._sample.rows)))
        for table_votes, table in zip(votes, tables, strict=True):
            first, second = table.pair
            table_votes[:] = table.cells.take(
                (bins[first].astype(np.intp) * BIN_COUNT + bins[second]) * FOLD_COUNT + lanes
            )
        indices = self._select_supported_tables(votes)
        self._tables, votes = [tables[index] for index in indices], votes[indices]

        vote_sums = votes.sum(axis=0)
        slope, intercept = self._fit_calibration(vote_sums)
        margin = intercept + slope * vote_sums
        probability = expit(margin)
        hessian = np.maximum(self._weight * probability * (1 - probability), 1e-12)
        # Centered votes make the mean margin independent of the weights.
        self._centers = votes @ hessian / hessian.sum()
        votes -= self._centers[:, None]
        gradient = slope * (votes @ (self._weight * (self._is_fraud - probability)))
        votes *= slope * np.sqrt(hessian)
        # The deviance is a'Ga - 2 linear_term'a + offset, where `a` multiplies each boosted table.
        G = votes @ votes.T
        linear_term = gradient + G.sum(axis=1)
        is_capped = max_nonzero is not None and max_nonzero < len(G)
        total = _estimate_capped_total(G, linear_term, max_nonzero) if max_nonzero and is_capped else len(G)
        self.loss = QuadraticLoss(
            total**2 * G,
            -2 * total * linear_term,
            offset=2 * compute_log_loss(margin, self._is_fraud, self._weight)
            + 2 * linear_term.sum()
            - G.sum(),
            l2_penalty=total**2 * (_L2_PENALTY + _RELATIVE_L2_PENALTY * G.diagonal().mean()),
            learner_penalty=_LEARNER_PENALTY,
            is_ridge_centered=True,
        )

        self.learners = self._build_learners(column_names, float(slope * total))

    def calibrate(self, weights: np.ndarray) -> OutOfFoldScores:
        """Implement `LearnerTrainer.calibrate`."""
        factors = self.learners.scale * weights
        vote_sums = self._booster.sum_out_of_fold_votes(self._tables, factors)
        slope, intercept = self._fit_calibration(vote_sums[self._sample.rows])
        self.learners.scale *= slope
        self.learners.intercept = float(intercept + slope * (factors @ self._centers))
        return OutOfFoldScores(np.arange(len(vote_sums)), intercept + slope * vote_sums, self._sample_weight)

    def _build_learners(self, column_names: list[str], scale: float) -> PairTables:
        """Average the fold models' tables, and keep only the axes that they use."""
        # Summing lane by lane rounds every cell alike, which preserves monotonicity.
        cells = np.array([sum(table.cells.reshape(-1, FOLD_COUNT).T) / FOLD_COUNT for table in self._tables])
        cells = (cells - self._centers[:, None]).astype(np.float32)
        all_pairs = np.array([table.pair for table in self._tables])
        bins = self._sample.bins[:, :: 1 + len(self._weight) // _ATTRIBUTION_ROW_COUNT]
        used_axes, pairs = np.unique(all_pairs, return_inverse=True)
        axes = [self._booster.axes.axes[index] for index in used_axes]
        return PairTables(
            axes, pairs, cells, _compute_first_axis_shares(cells, *bins[all_pairs.T]), column_names, scale
        )

    def _fit_calibration(self, vote_sums: np.ndarray) -> tuple[float, float]:
        return fit_platt_scaling(vote_sums, self._is_fraud, self._weight, l2_penalty=_CALIBRATION_L2_PENALTY)

    def _select_supported_tables(self, votes: np.ndarray) -> np.ndarray:
        """Select the tables whose out-of-fold votes correlate with the label or reduce the deviance."""
        weight, probability = self._weight, expit(self._sample.margin)
        centered = votes - (votes @ weight / weight.sum())[:, None]
        base_residual = weight * (self._is_fraud - expit(self._booster.base_margin))
        association, slope = (
            centered @ np.column_stack([base_residual, weight * (self._is_fraud - probability)])
        ).T
        centered *= centered
        variance, curvature = (
            centered @ np.column_stack([base_residual**2, weight * probability * (1 - probability)])
        ).T
        is_supported = (association > _MIN_ASSOCIATION * np.sqrt(variance)) | (
            2 * slope + curvature > _MIN_DEVIANCE
        )
        return np.flatnonzero(is_supported | (not is_supported.any()))


def _compute_first_axis_shares(cells: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare the squared change of each table's votes when either axis takes its bin from another row."""
    votes = read_cells(cells, first, second)
    first_change, second_change = (
        np.square(read_cells(cells, *bins) - votes).sum(axis=1, dtype=np.float64) + 1e-12
        for bins in ((first[:, ::-1], second), (first, second[:, ::-1]))
    )
    return (first_change / (first_change + second_change)).clip(1e-9, 1 - 1e-9)


def _estimate_capped_total(G: np.ndarray, linear_term: np.ndarray, max_nonzero: int) -> float:
    """Estimate the sum of multipliers with which `max_nonzero` tables best approximate all tables."""
    from sklearn.linear_model import orthogonal_mp_gram

    regularized = G + _L2_PENALTY * np.eye(len(G))
    scales = np.sqrt(regularized.diagonal())
    coefficients = orthogonal_mp_gram(
        regularized / np.outer(scales, scales),
        (linear_term + _L2_PENALTY) / scales,
        n_nonzero_coefs=max_nonzero,
    )
    return float(np.clip(np.sum(coefficients / scales), max_nonzero, len(G)))

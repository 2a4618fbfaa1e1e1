"""Reduction of candidate columns to one scaled input per qubit."""

from collections.abc import Container

import numpy as np
from scipy.special import ndtri

from qfraud.core.calibration import normalize_weights
from qfraud.core.samples import EncodedSamples
from qfraud.qkernel.svm.booster import compute_fraud_z_scores, compute_tree_importances
from qfraud.qkernel.svm.columns import BLEND_NAME, CandidateColumns
from qfraud.qkernel.svm.config import Reduction, Scaling
from qfraud.qkernel.svm.smooth import SmoothSVM
from qfraud.qkernel.svm.trainer import select_c
from qfraud.utils.stored import Stored

# Of the blend's columns, only the most important ones get knots and an absolute term.
_MAX_BLEND_COLUMNS, _MAX_NONLINEAR_COLUMNS = 200, 16
_MIN_T_STATISTIC = 1.5  # of each further column
_BLEND_C_GRID = (0.001, 0.005, 0.025, 0.125, 0.625)
_MAX_Z_SCORE = 4.0  # angles are periodic, so outliers must be clipped
_IDENTITY_KNOTS = np.array([[-100.0, 100.0]] * 2)
_QUANTILES = np.r_[
    0.0002, 0.001, 0.004, 0.01, 0.025, np.linspace(0.05, 0.95, 13), 0.975, 0.99, 0.996, 0.999, 0.9998
]
_IMPORTANCE_EXPONENT = 0.25  # an input is scaled by this power of its column's importance


class InputReducer(Stored):
    """Selects candidates, compresses their tails, projects them, and scales the result.

    Attributes:
        names: Name of each input.
        column_indices: The selected candidates.
        knots: The piecewise linear maps of the first of them; the others are clipped. None changes none.
        projection: The linear map from the selected candidates and their absolute terms, if there is one.
    """

    column_indices: np.ndarray
    names: list[str]
    scale: np.ndarray

    def fit_transform(
        self,
        samples: EncodedSamples,
        columns: CandidateColumns,
        input_count: int,
        reduction: Reduction,
        scaling: Scaling,
        seed: int,
    ) -> np.ndarray:
        """Fit the reduction and the scaling.

        Args:
            samples: Candidates of the training rows. A tree score among them implies the blend.
            columns: The source of the candidates.
            input_count: Maximum number of inputs.
            reduction: As for `QSVMClassifier`, with columns given by index.
            scaling: As for `QSVMClassifier`.
            seed: Seed of the reduction.

        Returns:
            The inputs of the training rows.
        """
        self.knots: list[np.ndarray] | None = [] if scaling == "robust" else None
        self.projection: np.ndarray | None = None
        self.absolute_term_count = 0
        multipliers: np.ndarray | float = 1.0
        if columns.booster is not None:
            values, multipliers = self._fit_scores(samples, columns, input_count, seed)
        elif reduction in ("pca", "famd"):
            indicator_count = len(columns.indicators) if reduction == "famd" else None
            values = self._fit_components(samples.matrix, input_count, indicator_count, seed)
        else:
            indices = _rank_candidates(samples, reduction, seed)[:input_count]
            self.names = [columns.names[index] for index in indices]
            values = self._fit_columns(samples.matrix, indices)
        self._fit_scaling(values, scaling)
        if scaling == "robust":
            self.scale = self.scale * multipliers
        return self._apply_scaling(values)

    def transform(self, candidates: np.ndarray) -> np.ndarray:
        """Reduce and scale new rows.

        Args:
            candidates: One column per candidate.

        Returns:
            One column per input.
        """
        values = self._compress_tails(candidates)
        if self.projection is not None:
            values = self._add_absolute_terms(values) @ self.projection
        return self._apply_scaling(values)

    def _fit_columns(
        self,
        matrix: np.ndarray,
        indices: np.ndarray,
        knot_count: int | None = None,
        linear_indices: Container[int] = (),
    ) -> np.ndarray:
        """Select candidates, fit knots to the first `knot_count` unless linear, and return their values."""
        self.column_indices = indices
        if self.knots is not None:
            self.knots = [
                _IDENTITY_KNOTS if index in linear_indices else _fit_knots(matrix[:, index])
                for index in indices[:knot_count]
            ]
        return self._compress_tails(matrix)

    def _compress_tails(self, candidates: np.ndarray) -> np.ndarray:
        """Return the selected candidates, mapped through their knots or clipped."""
        if self.knots is None:
            return candidates[:, self.column_indices]
        columns = candidates.T[self.column_indices]
        for column, knots in zip(columns, self.knots, strict=False):
            column[:] = np.interp(column, *knots)
        unmapped = columns[len(self.knots) :]
        unmapped.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=unmapped)
        return columns.T

    def _add_absolute_terms(self, values: np.ndarray) -> np.ndarray:
        """Append the absolute values of the leading columns, since fraud may lie in both tails."""
        return np.hstack([values, np.abs(values[:, : self.absolute_term_count])])

    def _fit_scores(
        self, samples: EncodedSamples, columns: CandidateColumns, input_count: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the tree score, the most important candidates and the blend; and a multiplier of each."""
        matrix, is_fraud, tree_index = samples.matrix, samples.is_fraud, len(columns.names) - 1
        # Derived features serve only the trees. Their out-of-fold values differ between folds in ways that
        # reveal each fold's labels, which a smooth model would exploit.
        table_matrix = matrix[:, : len(columns.source_indices)]
        importance = compute_tree_importances(table_matrix, is_fraud, seed)
        order = np.argsort(-importance, kind="stable")
        null_std = np.sqrt(1 / is_fraud.sum() - 1 / len(is_fraud))
        is_kept = np.abs(compute_fraud_z_scores(table_matrix, is_fraud)[order]) >= _MIN_T_STATISTIC * null_std
        is_kept[: max(input_count, _MAX_NONLINEAR_COLUMNS)] = True
        order = order[is_kept][:_MAX_BLEND_COLUMNS]
        indices = np.append(tree_index, order)
        self.absolute_term_count = min(len(indices), 1 + _MAX_NONLINEAR_COLUMNS)
        values = self._fit_columns(matrix, indices, self.absolute_term_count, columns.log_odds_indices)
        terms = self._add_absolute_terms(values)
        inverse_std = 1 / _compute_std(terms)
        inverse_std[[0, len(indices)]] = 0  # the tree score is not part of the blend
        svm = SmoothSVM(terms * inverse_std, is_fraud, normalize_weights(is_fraud, samples.weight))
        coefficients, intercept = svm.fit(select_c(svm, _BLEND_C_GRID)[1])
        count = min(input_count - 1, len(indices))
        self.projection = np.column_stack([np.eye(terms.shape[1], count), coefficients * inverse_std])
        self.names = [*(columns.names[index] for index in indices[:count]), BLEND_NAME]
        relative_importance = np.append(1, importance[order] / max(importance.max(), 1e-300))
        multipliers = np.append(np.maximum(relative_importance[:count], 0.01) ** _IMPORTANCE_EXPONENT, 1)
        # In-sample scores would leak each training row's label into its input.
        return np.column_stack([values[:, :count], svm.predict_leave_one_out() - intercept]), multipliers

    def _fit_components(
        self, matrix: np.ndarray, input_count: int, indicator_count: int | None, seed: int
    ) -> np.ndarray:
        """Return principal components; with `indicator_count`, those of FAMD (Pages, 2004)."""
        from sklearn.decomposition import PCA

        values = self._fit_columns(matrix, np.arange(matrix.shape[1]))
        weights = np.ones(values.shape[1])
        if indicator_count is not None:
            # Numbers get unit variance. An indicator of frequency p is divided by sqrt(p): variance 1 - p.
            indicators = slice(len(weights) - indicator_count, None)
            weights /= _compute_std(values)
            weights[indicators] *= np.sqrt(np.mean(matrix[:, indicators] == 0, axis=0))
        with np.errstate(invalid="ignore"):  # the explained variance ratio of constant data is 0 / 0
            pca = PCA(min(input_count, *values.shape), random_state=seed).fit(values * weights)
        self.projection = (pca.components_ * weights).T
        self.names = [f"component {index + 1}" for index in range(pca.n_components_)]
        return values @ self.projection

    def _fit_scaling(self, values: np.ndarray, scaling: Scaling) -> None:
        """Set the clipping range and the affine map of each input."""
        if scaling in ("robust", "standard"):
            self.origin, std = values.mean(axis=0), _compute_std(values)
            self.low, self.high = self.origin - _MAX_Z_SCORE * std, self.origin + _MAX_Z_SCORE * std
            self.scale, self.offset = 1 / std, 0.0
            return
        start, end = (0.0, 1.0) if isinstance(scaling, str) else scaling
        self.origin, self.low, self.high = values.min(axis=0), values.min(axis=0), values.max(axis=0)
        self.scale = (end - start) / np.where(self.high > self.low, self.high - self.low, 1.0)
        self.offset = float(start)

    def _apply_scaling(self, values: np.ndarray) -> np.ndarray:
        """Clip and scale projected values."""
        return (np.clip(values, self.low, self.high) - self.origin) * self.scale + self.offset


def _fit_knots(values: np.ndarray) -> np.ndarray:
    """Return the x and y coordinates of an increasing piecewise linear map of one column.

    A rank transform resolves the dense end of a skewed column but discards an outlier's magnitude;
    arcsinh does the opposite. A continuous column gets a weighted sum of both.
    """
    ordered = np.sort(values)
    low, median, high = ordered[[len(ordered) // 10, len(ordered) // 2, len(ordered) * 9 // 10]]
    scale = (high - low) / 2 or 1
    if np.count_nonzero(np.diff(ordered)) < len(_QUANTILES):
        knots = np.unique(ordered)
        return np.array([knots, np.arcsinh((knots - median) / scale)])
    knots, knot_indices = np.unique(ordered[(_QUANTILES * len(ordered)).astype(int)], return_inverse=True)
    normal_scores = np.bincount(knot_indices, ndtri(_QUANTILES)) / np.bincount(knot_indices)
    return np.array([knots, 0.7 * np.arcsinh((knots - median) / scale) + 0.5 * normal_scores])


def _compute_std(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or 1 for a constant column."""
    std = values.std(axis=0)
    return np.where(std > 1e-9, std, 1.0)


def _rank_candidates(samples: EncodedSamples, reduction: Reduction, seed: int) -> np.ndarray:
    """Return candidate indices in the order of a list, of mutual information, or of tree importance."""
    if not isinstance(reduction, str):
        return np.array(reduction)
    if reduction == "mutual_information" and np.bincount(samples.is_fraud).min() > 1:
        from sklearn.feature_selection import mutual_info_classif

        importance = mutual_info_classif(samples.matrix, samples.is_fraud, random_state=seed)
    else:
        importance = compute_tree_importances(samples.matrix, samples.is_fraud, seed)
    return np.argsort(-importance, kind="stable")

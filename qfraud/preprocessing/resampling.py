"""Resampling of training rows, and removal of correlated columns. Never applied to test rows."""

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.utils.progress import logger
from qfraud.utils.validation import check_number

_NEIGHBOR_COUNT = 5
_CORRELATION_ROW_COUNT = 20_000


def draw_undersampled_indices(is_fraud: np.ndarray, ratio: float, seed: int) -> np.ndarray:
    """Undersample the legitimate rows.

    Args:
        is_fraud: The labels.
        ratio: The maximum number of legitimate rows for each fraud.
        seed: The random seed.

    Returns:
        The ascending indices of every fraud and of the sampled legitimate rows.

    Raises:
        InputError: If `ratio` is below 0.001.
    """
    check_number("undersample", ratio, 0.001)
    legitimate_indices = np.flatnonzero(~is_fraud)
    count = min(len(legitimate_indices), max(1, round(ratio * is_fraud.sum())))
    sampled_indices = np.random.default_rng(seed).choice(legitimate_indices, count, replace=False)
    return np.sort(np.r_[np.flatnonzero(is_fraud), sampled_indices])


def apply_smote(
    samples: EncodedSamples,
    ratio: float,
    seed: int,
    is_category: np.ndarray | None = None,
    *,
    reweight: bool = True,
) -> EncodedSamples:
    """Append synthetic frauds (Chawla et al., 2002).

    Each lies between a fraud and one of its five nearest frauds. It copies the first one's categories
    and missing values, which cannot be interpolated.

    Args:
        samples: The training rows.
        ratio: The maximum number of legitimate rows for each fraud in the result.
        seed: The random seed.
        is_category: Whether each column holds category codes; None if none does.
        reweight: Keep the total weight of each class, and so the weighted fraud rate.

    Returns:
        `samples`, then the synthetic rows.

    Raises:
        InputError: If `ratio` is below 0.001, or there are fewer than 2 frauds.
    """
    from sklearn.neighbors import NearestNeighbors

    check_number("smote", ratio, 0.001)
    frauds = samples.take(np.flatnonzero(samples.is_fraud))
    count = round((len(samples) - len(frauds)) / ratio) - len(frauds)
    if count <= 0:
        return samples
    if len(frauds) < 2:
        raise InputError(f"SMOTE needs at least 2 frauds among the training rows; found {len(frauds)}.")
    neighbor_count = min(_NEIGHBOR_COUNT, len(frauds) - 1)
    if neighbor_count < _NEIGHBOR_COUNT:
        logger.warning(
            f"SMOTE found {len(frauds)} frauds, so it uses {neighbor_count} neighbors, not {_NEIGHBOR_COUNT}."
        )
    is_numeric = np.ones(frauds.matrix.shape[1], dtype=bool) if is_category is None else ~is_category
    z_scores = _standardize(frauds.matrix[:, is_numeric] if is_numeric.any() else frauds.matrix)
    neighbors = NearestNeighbors(n_neighbors=neighbor_count).fit(z_scores).kneighbors(return_distance=False)
    generator = np.random.default_rng(seed)
    start_indices = generator.integers(len(frauds), size=count)
    end_indices = neighbors[start_indices, generator.integers(neighbor_count, size=count)]
    start, end = frauds.matrix[start_indices], frauds.matrix[end_indices]
    is_interpolated = is_numeric & np.isfinite(start) & np.isfinite(end)
    difference = np.subtract(end, start, out=np.zeros_like(start), where=is_interpolated)
    is_fraud = np.r_[samples.is_fraud, np.ones(count, dtype=bool)]
    weight = np.r_[samples.weight, frauds.weight[start_indices]]
    if reweight:
        weight[is_fraud] *= frauds.weight.sum() / weight[is_fraud].sum()
    synthetic = start + generator.random((count, 1)) * difference
    return EncodedSamples(np.vstack([samples.matrix, synthetic]), is_fraud, weight)


def select_uncorrelated_columns(
    samples: EncodedSamples, max_correlation: float = 0.95, is_category: np.ndarray | None = None
) -> np.ndarray:
    """Of two highly correlated numeric columns, keep the one more correlated with the label.

    Args:
        samples: The training rows.
        max_correlation: The largest absolute correlation between kept columns.
        is_category: Whether each column holds category codes. Such columns are always kept.

    Returns:
        The ascending indices of the kept columns.

    Raises:
        InputError: If `max_correlation` is outside [0, 1].
    """
    check_number("max_correlation", max_correlation, 0, 1)
    stride = len(samples) // _CORRELATION_ROW_COUNT + 1
    fraud_indices = np.flatnonzero(samples.is_fraud)[:_CORRELATION_ROW_COUNT]
    subset = samples.take(np.union1d(np.arange(0, len(samples), stride), fraud_indices))
    z_scores = _standardize(subset.matrix)
    if is_category is not None:
        z_scores[:, is_category] = 0
    z_scores /= np.maximum(np.linalg.norm(z_scores, axis=0), 1e-300)
    correlation = np.abs(z_scores.T @ z_scores)
    kept_columns: list[int] = []
    for column in np.argsort(-np.abs(subset.is_fraud @ z_scores).round(12), kind="stable"):
        if not (correlation[column, kept_columns] > max_correlation + 1e-12).any():
            kept_columns.append(column)
    return np.sort(kept_columns)


def _standardize(matrix: np.ndarray) -> np.ndarray:
    """Z-scores by column, with 0 for missing and infinite values."""
    masked = np.ma.masked_invalid(matrix)
    return np.ma.filled((masked - masked.mean(axis=0)) / masked.std(axis=0), 0.0)

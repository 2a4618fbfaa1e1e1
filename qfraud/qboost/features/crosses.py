"""Crosses of two low-cardinality columns, with one bin per combination.

A pair table over such crosses represents an interaction of up to four columns.
"""

import numpy as np

from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.expressions import Binned, Lookup
from qfraud.qboost.features.screening import DerivedFeature, ScreeningSample, select_top_indices

_MAX_CROSS_COUNT = 12
_MAX_CANDIDATE_COLUMN_COUNT = 32
_MAX_CROSSES_PER_COLUMN = 3


def derive_crosses(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select the strongest crosses whose combinations fit on one axis.

    Args:
        sample: The screening sample.

    Returns:
        Categorical features.
    """
    first_bins = np.array([axis.missing_bin > 0 for axis in sample.column_axes], np.uint8)
    levels, codes = (sample.bin_counts - first_bins).astype(np.uint8), sample.bins - first_bins[:, None]
    columns = np.flatnonzero((levels > 1) & (levels < BIN_COUNT // 2) & (sample.directions == 0))
    excess = sample.compute_chi_square(codes[columns]) - levels[columns]
    columns = columns[select_top_indices(excess, _MAX_CANDIDATE_COLUMN_COUNT, -np.inf)]
    pairs = columns[np.column_stack(np.triu_indices(len(columns), 1))]
    pairs = pairs[(levels[pairs].prod(axis=1) < BIN_COUNT) & (len(levels) > 2)]
    crossed = codes[pairs[:, 0]] * levels[pairs[:, 1], None] + codes[pairs[:, 1]]
    excess = sample.compute_chi_square(crossed) - 2 * levels[pairs].prod(axis=1)
    use_counts = np.zeros(len(levels), int)
    features: list[DerivedFeature] = []
    for index in select_top_indices(excess, len(pairs), 0):
        if use_counts[pairs[index]].max() < _MAX_CROSSES_PER_COLUMN and len(features) < _MAX_CROSS_COUNT:
            use_counts[pairs[index]] += 1
            expression = build_cross(*(sample.column_axes[column] for column in pairs[index]))
            features.append(DerivedFeature(expression, crossed[index].astype(np.float64), is_category=True))
    return features


def build_cross(first: Binned, second: Binned) -> Lookup:
    """Number the combinations of two axes' reachable bins.

    Args:
        first: The axis that varies slowest.
        second: The other axis.

    Returns:
        An expression whose values count from zero.
    """
    reachable_bins = (range(axis.missing_bin > 0, axis.bin_count) for axis in (first, second))
    keys = np.stack(np.meshgrid(*reachable_bins, indexing="ij"), axis=-1).reshape(-1, 2)
    return Lookup((first, second), keys, np.arange(len(keys), dtype=np.float64), 0.0, "")

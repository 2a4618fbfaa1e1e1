"""The compiled bin search, against `numpy.searchsorted`."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from qfraud.qboost.features.bins import assign_bins, fit_bins
from qfraud.qboost.features.expressions import Column

SPECIAL_VALUES = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308]


@given(st.lists(st.floats(), min_size=1, max_size=300))
@example(list(1.7e9 + np.arange(500.0)))
@example(list(np.random.default_rng(0).standard_cauchy(2000)))
@example([0.0] * 50 + list(1e6 + np.arange(30) * 1e-6) + list(range(-40, 0)))
def test_assign_bins_matches_searchsorted(sample):
    axis = fit_bins(Column(0), np.array(sample, dtype=float), keep_missing=True)
    edges = axis.edges
    values = np.concatenate(
        [sample, SPECIAL_VALUES, edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
    )
    expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values, "right"))
    np.testing.assert_array_equal(assign_bins([axis], values[:, None])[0], expected)

"""Resampling of training rows, and removal of correlated columns."""

from dataclasses import replace

import numpy as np
import pytest

from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.preprocessing.resampling import (
    apply_smote,
    draw_undersampled_indices,
    select_uncorrelated_columns,
)

ROW_COUNT = 300


def make_samples(fraud_count):
    generator = np.random.default_rng(0)
    matrix = np.column_stack([generator.normal(size=(ROW_COUNT, 2)), generator.integers(5, size=ROW_COUNT)])
    return EncodedSamples(matrix, np.arange(ROW_COUNT) < fraud_count, np.ones(ROW_COUNT))


def test_undersampling_keeps_every_fraud():
    indices = draw_undersampled_indices(make_samples(20).is_fraud, 3, seed=0)
    assert len(set(indices)) == 80
    assert indices[:20].tolist() == list(range(20))


def test_smote_interpolates_numbers_and_copies_categories():
    samples = make_samples(20)
    oversampled = apply_smote(samples, 2, seed=0, is_category=np.array([False, False, True]))
    synthetic, frauds = oversampled.matrix[ROW_COUNT:], samples.matrix[:20]
    np.testing.assert_array_equal(oversampled.matrix[:ROW_COUNT], samples.matrix)
    assert len(synthetic) == 120 == len(np.unique(synthetic[:, 0]))
    assert ((synthetic >= frauds.min(axis=0)) & (synthetic <= frauds.max(axis=0))).all()
    assert set(synthetic[:, 2]) <= set(frauds[:, 2])
    assert np.average(oversampled.is_fraud, weights=oversampled.weight) == pytest.approx(20 / ROW_COUNT)


def test_smote_with_few_frauds(caplog):
    apply_smote(make_samples(3), 2, seed=0)
    assert "found 3 frauds" in caplog.text
    with pytest.raises(InputError, match=r"at least 2 frauds.*found 1"):
        apply_smote(make_samples(1), 2, seed=0)


def test_correlated_column_closer_to_label_is_kept():
    samples = make_samples(100)
    first, noise = samples.matrix[:, 0], samples.matrix[:, 1]
    matrix = np.column_stack([first, noise, first + 0.3 * samples.is_fraud, np.ones(ROW_COUNT)])
    assert select_uncorrelated_columns(replace(samples, matrix=matrix)).tolist() == [1, 2, 3]

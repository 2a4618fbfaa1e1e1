"""Champion against challenger."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score

from qfraud.evaluation.challenger import compare_challenger
from qfraud.evaluation.experiment import ScoredDataset
from tests.evaluation.support import load_ledger, make_ledger


@pytest.fixture(scope="module")
def dataset():
    return load_ledger(make_ledger(1_000))


def score_with_noise(dataset, noise_scale, seed):
    noise = np.random.default_rng([seed, 1]).normal(0, noise_scale, len(dataset))
    return ScoredDataset(dataset, (dataset.features["risk"].to_numpy() + noise).round(1), 1.0)


def test_metrics_equal_scikit_learn_on_common_rows(dataset):
    champion, challenger = (
        score_with_noise(dataset, 2, 0),
        score_with_noise(dataset.take(slice(100, None)), 0, 1),
    )
    comparison = compare_challenger(champion, challenger)
    is_fraud = dataset.is_fraud[100:]
    for metrics, score in (
        (comparison.champion, champion.score[100:]),
        (comparison.challenger, challenger.score),
    ):
        expected = [metric(is_fraud, score >= 1) for metric in (precision_score, recall_score, f1_score)]
        assert list(metrics.values()) == pytest.approx([average_precision_score(is_fraud, score), *expected])
    assert (comparison.row_count, comparison.differences["average_precision"].verdict) == (900, "better")


def test_interval_is_paired_and_widens_with_groups(dataset):
    def measure_width(rows, second_seed):
        scored = score_with_noise(dataset, 1, 0), score_with_noise(dataset, 1, second_seed)
        repeated = (ScoredDataset(rows, np.tile(item.score, 4), 1.0) for item in scored)
        difference = compare_challenger(*repeated).differences["average_precision"]
        return difference.high - difference.low

    indices = np.tile(np.arange(len(dataset)), 4)
    rows = replace(dataset.take(indices), source_indices=np.arange(len(indices)))
    assert measure_width(rows, 0) == 0
    assert measure_width(replace(rows, group=indices), 1) == pytest.approx(
        2 * measure_width(rows, 1), rel=0.2
    )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from qfraud.errors import InputError
from qfraud.evaluation import metrics
from qfraud.evaluation.metrics import SECONDS_PER_DAY
from qfraud.evaluation.thresholds import ThresholdRule, choose_threshold

SEEDS = st.integers(0, 10_000)


def make_scored_rows(seed, row_count=60):
    """Return labels, scores with ties, integer weights with zeros, and amounts."""
    generator = np.random.default_rng(seed)
    is_fraud = np.append([True, False], generator.random(row_count - 2) < 0.3)
    score = np.round(0.7 * generator.random(row_count) + 0.3 * is_fraud, 1 + seed % 2)
    weight = np.append([1, 1], generator.integers(0, 4, row_count - 2)).astype(float)
    return is_fraud, score, weight, generator.uniform(1, 100, row_count)


@given(SEEDS)
def test_metrics_match_scikit_learn(seed):
    is_fraud, score, weight, _ = make_scored_rows(seed)
    actual = metrics.compute_metrics(is_fraud, score, 0.5, weight)
    references = {
        "average_precision": (sklearn_metrics.average_precision_score, score),
        "roc_auc": (sklearn_metrics.roc_auc_score, score),
        "brier": (sklearn_metrics.brier_score_loss, score),
        "precision": (sklearn_metrics.precision_score, score >= 0.5),
        "recall": (sklearn_metrics.recall_score, score >= 0.5),
        "f1": (sklearn_metrics.f1_score, score >= 0.5),
        "accuracy": (sklearn_metrics.accuracy_score, score >= 0.5),
    }
    for name, (function, prediction) in references.items():
        assert actual[name] == pytest.approx(function(is_fraud, prediction, sample_weight=weight)), name


@pytest.mark.parametrize("metric", ["average_precision", "roc_auc"])
@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_batch_metric_matches_scikit_learn(metric, decimals):
    is_fraud, _, weight, _ = make_scored_rows(0)
    scores = (np.random.default_rng(0).normal(size=(4, len(is_fraud))) + is_fraud).round(decimals)
    reference = getattr(sklearn_metrics, f"{metric}_score")
    expected = [reference(is_fraud, score, sample_weight=weight + 1) for score in scores]
    assert metrics.compute_batch_metric(metric, is_fraud, scores, weight + 1) == pytest.approx(expected)


@given(SEEDS)
def test_sample_weight_equals_repeated_rows(seed):
    is_fraud, score, weight, amount = make_scored_rows(seed)
    indices = np.repeat(np.arange(len(score)), weight.astype(int))
    expected = metrics.compute_metrics(is_fraud[indices], score[indices], 0.5, amount=amount[indices])
    assert metrics.compute_metrics(is_fraud, score, 0.5, weight, amount) == pytest.approx(expected)
    expected = metrics.rank_scores(is_fraud[indices], score[indices]).compute_precision_at(10)
    assert metrics.rank_scores(is_fraud, score, weight).compute_precision_at(10) == pytest.approx(expected)


def test_ranking_recall_and_false_alarm_ratio():
    ranking = metrics.rank_scores([0, 1, 0, 1], [0.9, 0.8, 0.7, 0.6], [10, 1, 10, 1], [5, -30, 5, 10])
    assert ranking.false_alarm_ratio.tolist() == [np.inf, 10, 20, 10]
    assert ranking.recall.tolist() == [0, 0.5, 0.5, 1]
    assert ranking.amount_recall.tolist() == [0, 0.75, 0.75, 1]


def test_constant_score_has_precision_equal_to_fraud_rate():
    is_fraud = np.arange(1000) < 10
    assert metrics.average_precision(is_fraud, np.ones(1000)) == pytest.approx(0.01)
    assert metrics.rank_scores(is_fraud, np.ones(1000)).compute_precision_at(10) == pytest.approx(0.01)
    assert metrics.roc_auc(is_fraud, np.ones(1000)) == 0.5


@pytest.mark.parametrize(("label", "message"), [(False, "no fraud"), (True, "no legitimate row")])
def test_single_class_has_counts_and_undefined_ranking_metrics(label, message):
    actual = metrics.compute_metrics([label] * 3, [0.1, 0.6, 0.9], 0.5)
    assert np.isnan(actual["average_precision"]) and np.isnan(actual["roc_auc"])
    assert message in actual["undefined"]
    assert actual["true_positives" if label else "false_positives"] == 2


def test_card_precision_excludes_blocked_cards():
    card = ["a", "a", "b", "c", "a", "b", "c"]
    time = np.array([0, 0, 0, 0, 1, 1, 1]) * SECONDS_PER_DAY + 5
    is_fraud = [0, 1, 0, 1, 1, 1, 1]
    score = [0.9, 0.8, 0.7, 0.1, 0.9, 0.2, 0.3]
    # Day 0 reviews a and b and detects a. Day 1 reviews b and c and detects both.
    assert metrics.compute_card_precision_at_k(is_fraud, score, card, time, 2) == pytest.approx(0.75)


def test_calibration_curve_of_true_probabilities_is_diagonal():
    generator = np.random.default_rng(0)
    score = generator.beta(0.1, 3, 200_000)
    predicted, observed = metrics.compute_calibration_curve(generator.random(len(score)) < score, score)
    assert len(predicted) >= 6
    assert observed == pytest.approx(predicted, rel=0.2, abs=0.001)


@pytest.mark.parametrize(
    ("labels", "score", "message"),
    [
        ([-1, 1], [0, 1], "True and False"),
        ([0, 1], [0, np.nan], "NaN"),
        ([0, 1], [1], "shapes"),
        ([], [], "one row"),
    ],
)
def test_invalid_arrays_raise(labels, score, message):
    with pytest.raises(InputError, match=message):
        metrics.average_precision(labels, score)


OBJECTIVES = {
    ThresholdRule(): lambda result: result["f1"],
    ThresholdRule("alert_rate", 0.2): lambda result: (
        result["alert_rate"] if result["alert_rate"] <= 0.2 else -1
    ),
    ThresholdRule("false_alarm_ratio", 0.5): lambda result: (
        result["recall"] if result["false_positives"] <= 0.5 * result["true_positives"] else -1
    ),
    ThresholdRule("precision", 0.75): lambda result: (
        result["recall"] if not result["precision"] < 0.75 else -1
    ),
    ThresholdRule("review_cost", 20): lambda result: (
        result["amount_caught"] - 20 * (result["true_positives"] + result["false_positives"])
    ),
}


@pytest.mark.parametrize("rule", OBJECTIVES, ids=str)
@given(seed=SEEDS)
def test_choose_threshold_matches_exhaustive_search(rule, seed):
    is_fraud, score, weight, amount = make_scored_rows(seed)

    def compute_objective(threshold):
        return OBJECTIVES[rule](metrics.measure_alerts(is_fraud, score >= threshold, weight, amount))

    threshold = choose_threshold(is_fraud, score, rule, weight, amount)
    assert compute_objective(threshold) == pytest.approx(max(map(compute_objective, [*np.unique(score), 2])))


def test_daily_budget_ignores_days_without_rows():
    score, time = np.arange(100) / 100, np.repeat([0, 1, 5, 6], 25) * SECONDS_PER_DAY
    threshold = choose_threshold(score > 0.5, score, ThresholdRule("alerts_per_day", 3), time=time)
    assert (score >= threshold).sum() == 12


@pytest.mark.parametrize(("kind", "parameter"), [("alerts_per_day", "`time`"), ("review_cost", "`amount`")])
def test_rule_without_required_column_raises(kind, parameter):
    with pytest.raises(InputError, match=parameter):
        choose_threshold([0, 1], [0.1, 0.9], ThresholdRule(kind, 5))

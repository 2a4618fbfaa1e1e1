"""Leakage between training and test rows, and degenerate inputs."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from qfraud import Baseline, DisagreementEnsemble, FraudDetector, QBoostClassifier
from qfraud.data import load_dataset
from qfraud.errors import InputError
from qfraud.evaluation.experiment import run_experiment
from qfraud.evaluation.metrics import measure_alerts
from qfraud.evaluation.parts import Splitting, split_at_indices, split_dataset
from qfraud.evaluation.segments import compute_segment_metrics
from qfraud.evaluation.thresholds import ThresholdRule, choose_threshold
from qfraud.evaluation.training import Preparation
from tests.evaluation.support import LinearClassifier, LookupClassifier, load_ledger, make_ledger

PREPARATIONS = [Preparation(), Preparation(undersample=1), Preparation(0.9, 3, 1)]


def make_dataset_with_frauds(fraud_count, row_count=300):
    labels = np.zeros(row_count, dtype=int)
    labels[np.linspace(10, row_count - 10, fraud_count).astype(int)] = 1
    return load_ledger(make_ledger(row_count).with_columns(fraud=labels))


def test_smote_on_random_labels_does_not_leak():
    rows = load_ledger(make_ledger(5000, signal=0))
    result = run_experiment(FraudDetector(QBoostClassifier(), preparation=Preparation(smote=1)), rows)
    test = result.scored.dataset
    assert result.metrics["roc_auc"] == pytest.approx(0.5, abs=0.08)
    assert test.features.equals(rows.features[test.source_indices]) and len(test) == 1000


@pytest.mark.parametrize("preparation", PREPARATIONS)
def test_fit_is_independent_of_test_rows(preparation):
    frame = make_ledger().with_columns(correlated=pl.col("risk") + pl.col("noise") / 9)
    other = make_ledger(600, seed=5).with_columns(correlated=pl.col("noise"), risk=pl.col("risk") * 50)
    other = other.with_columns(frame["when"][2400:])
    fitted = []
    for rows in (frame, pl.concat([frame[:2400], other])):
        data_split = split_at_indices(load_ledger(rows), (np.arange(2400), np.arange(2400, 3000)), {})
        fitted.append(
            run_experiment(FraudDetector(LinearClassifier(), preparation=preparation), data_split).detector
        )
    first, second = fitted
    assert (first.feature_names, first.threshold_, first.margin_offset_) == (
        second.feature_names,
        second.threshold_,
        second.margin_offset_,
    )
    assert np.array_equal(first.model.training_matrix_, second.model.training_matrix_)
    assert len(first.feature_names) == (5 if preparation.max_correlation is None else 4)


@pytest.mark.parametrize("preparation", PREPARATIONS)
def test_scores_are_calibrated_after_resampling(preparation):
    fitted = FraudDetector(LinearClassifier(), preparation=preparation).fit(load_ledger(make_ledger(8000)))
    new_rows = make_ledger(8000, seed=1)
    assert fitted.scores(new_rows).mean() == pytest.approx(new_rows["fraud"].mean(), rel=0.2)


def test_threshold_uses_out_of_fold_scores():
    frame = make_ledger(600)
    for rows in (frame, pl.concat([frame, frame])):
        assert FraudDetector(LookupClassifier()).fit(load_ledger(rows)).validation_metrics_["roc_auc"] == 0.5


def test_smote_with_three_frauds_warns(caplog):
    fitted = FraudDetector(LinearClassifier(), preparation=Preparation(smote=1)).fit(
        make_dataset_with_frauds(3)
    )
    assert "3 frauds" in caplog.text and np.isfinite(fitted.threshold_)


def test_smote_with_one_fraud_raises():
    with pytest.raises(InputError, match=r"at least 2 frauds.*found 1"):
        FraudDetector(LinearClassifier(), preparation=Preparation(smote=1)).fit(make_dataset_with_frauds(1))


def test_in_sample_threshold_warns(caplog):
    FraudDetector(LinearClassifier()).fit(make_dataset_with_frauds(1))
    assert "in-sample scores" in caplog.text


def test_single_class_test_set_has_counts():
    frame = make_ledger().with_columns(fraud=pl.col("fraud") * (pl.int_range(3000) < 2300))
    metrics = run_experiment(LinearClassifier(), split_dataset(load_ledger(frame), Splitting("time"))).metrics
    assert np.isnan(metrics["average_precision"]) and "no fraud" in metrics["undefined"]
    assert metrics["false_positives"] + metrics["true_negatives"] == 600


@pytest.mark.parametrize("preparation", PREPARATIONS)
def test_paid_model_is_fitted_once(preparation):
    LinearClassifier.paid_calls.clear()
    fitted = FraudDetector(LinearClassifier(backend="remote"), preparation=preparation).fit(
        load_ledger(make_ledger())
    )
    assert any(fitted.reasons(make_ledger(50, seed=1)))
    assert LinearClassifier.paid_calls == ["fit"]


def test_daily_budget_holds_on_new_rows():
    fitted = FraudDetector(QBoostClassifier(), ThresholdRule("alerts_per_day", 40)).fit(
        load_ledger(make_ledger(6000))
    )
    assert fitted.predict(make_ledger(6000, seed=1)).sum() / 10 == pytest.approx(40, rel=0.2)


def test_ensemble_alerts_preserve_unanimous_predictions():
    fitted = FraudDetector(DisagreementEnsemble(["qboost", "logistic"])).fit(load_ledger(make_ledger(1500)))
    rows = load_ledger(make_ledger(20_000, seed=1))
    verdicts, alerts = fitted.model.verdicts(rows.features), fitted.predict(rows)
    assert alerts[verdicts.all(axis=1)].all() and not alerts[~verdicts.any(axis=1)].any()


@pytest.mark.parametrize(("rule", "rate"), [(None, 0.05), (ThresholdRule("alert_rate", 0.02), 0.02)])
def test_ensemble_alert_rate_is_default_rule(rule, rate):
    ensemble = DisagreementEnsemble(["qboost", "logistic"], alert_rate=0.05)
    fitted = FraudDetector(ensemble, rule).fit(load_ledger(make_ledger(1500)))
    assert fitted.target_alert_rate_ == rate and 0.8 * rate < fitted.validation_metrics_["alert_rate"] <= rate


def make_falling_rate_ledger(row_count=6000):
    """Return rows whose fraud rate is about 77% in the first sixth of the period and 5% afterwards."""
    frame, generator = make_ledger(row_count), np.random.default_rng(0)
    is_fraud = generator.random(row_count) < np.where(np.arange(row_count) < row_count / 6, 0.77, 0.05)
    return load_ledger(frame.with_columns(fraud=is_fraud * 1, risk=pl.col("risk") + 2.2 * is_fraud))


@pytest.mark.parametrize("kind", ["auto", "stratified"])
@pytest.mark.parametrize(
    "model",
    [
        QBoostClassifier(),
        Baseline("logistic"),
        Baseline("xgboost"),
        DisagreementEnsemble(["logistic", "xgboost"]),
    ],
    ids=["qboost", "logistic", "xgboost", "ensemble"],
)
def test_threshold_with_falling_fraud_rate_is_near_best(model, kind):
    experiment = run_experiment(model, split_dataset(make_falling_rate_ledger(), Splitting(kind)))
    is_fraud, score = experiment.scored.dataset.is_fraud, experiment.scored.score
    best_f1 = measure_alerts(is_fraud, score >= choose_threshold(is_fraud, score))["f1"]
    assert experiment.metrics["f1"] > 0.88 * best_f1


@pytest.mark.parametrize("model", [QBoostClassifier(), Baseline("xgboost")], ids=repr)
def test_threshold_of_grouped_rows_is_chosen_on_other_groups(model):
    generator = np.random.default_rng(0)
    customer = generator.integers(150, size=1500)
    frame = pl.DataFrame(generator.integers(12, size=(150, 4))[customer]).with_columns(
        customer_id=customer, amount=generator.random(1500), is_fraud=(generator.random(150) < 0.3)[customer]
    )
    experiment = run_experiment(model, load_dataset(frame))
    assert experiment.data_split.metadata["kind"] == "group"
    assert max(experiment.metrics["roc_auc"], experiment.detector.validation_metrics_["roc_auc"]) < 0.8


@pytest.mark.parametrize("kind", ["time", "stratified"])
def test_daily_budget_counts_rows_of_both_sets(kind):
    detector = FraudDetector(LinearClassifier(), ThresholdRule("alerts_per_day", 30))
    run_experiment(detector, split_dataset(load_ledger(make_ledger()), Splitting(kind, 0.5)))
    assert detector.target_alert_rate_ == pytest.approx(0.1, rel=0.04)


def test_refit_equals_fit_on_all_rows():
    dataset, rule = load_ledger(make_ledger()), ThresholdRule("alert_rate", 0.05)
    data_split = split_dataset(dataset, Splitting(label_delay="1d"))
    experiment = run_experiment(FraudDetector(LinearClassifier(), rule), data_split, refit=True)
    final, expected = experiment.final_detector, FraudDetector(LinearClassifier(), rule).fit(dataset)
    new_rows = make_ledger(5000, seed=1)
    assert np.array_equal(final.scores(new_rows), expected.scores(new_rows))
    assert final.predict(new_rows).mean() == pytest.approx(0.05, rel=0.25)
    assert experiment.metrics == run_experiment(FraudDetector(LinearClassifier(), rule), data_split).metrics
    assert final.review_["evaluation"]["is_refit"] and final.review_["data"]["rows"] == len(dataset)


def test_segment_metrics_match_filtered_rows():
    scored = run_experiment(LinearClassifier(), load_ledger(make_ledger())).scored
    for segment in compute_segment_metrics(scored, "Shop")["values"]:
        mask = (scored.dataset.features["shop"] == segment["value"]).to_numpy()
        expected = average_precision_score(scored.dataset.is_fraud[mask], scored.score[mask])
        assert segment["metrics"]["average_precision"] == pytest.approx(expected)
    for column, segment_count in (("shop", 3), ("amount", 4), ("ref", 21)):
        segments = compute_segment_metrics(scored, column)["values"]
        assert (len(segments), sum(segment["rows"] for segment in segments)) == (segment_count, 600)

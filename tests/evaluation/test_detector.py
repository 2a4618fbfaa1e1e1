import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from qfraud import Baseline, FraudDetector, QBoostClassifier, load, save
from qfraud.data import FeatureSettings
from qfraud.errors import InputError
from qfraud.evaluation.thresholds import ThresholdRule
from tests.evaluation.support import LinearClassifier, load_ledger, make_ledger

EXPECTED_FAILURES = {
    "check_classifiers_train": "predict applies the alert threshold, not the argmax of predict_proba",
}


@parametrize_with_checks(
    [FraudDetector(Baseline("logistic"))], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", ["to_numpy", "to_pandas", "clone"])
@pytest.mark.parametrize("pos_label", [None, "fraud"])
def test_fit_with_y_matches_dataset_and_keeps_parameters(container, pos_label):
    frame, model = make_ledger(600), LinearClassifier(pos_label=pos_label)
    X = getattr(frame["risk", "noise"], container)()
    y = np.where(frame["fraud"], "fraud", "ok")
    detector = FraudDetector(model).fit(X, y)
    expected = FraudDetector(LinearClassifier()).fit(frame["risk", "noise", "fraud"])
    assert detector.predict_proba(X)[:, 0] == pytest.approx(expected.scores(frame))
    assert ((detector.predict(X) == "fraud") == expected.predict(frame)).all()
    assert model.pos_label == pos_label and not hasattr(model, "coef_")
    assert detector.get_params()["model"] is model and hasattr(detector.model, "coef_")
    assert clone(detector).fit(X, y).threshold_ == detector.threshold_


def test_grid_search_sets_nested_parameters():
    frame = make_ledger(600)
    search = GridSearchCV(
        FraudDetector(Baseline()), {"model__kind": ["logistic"]}, scoring="average_precision", cv=2
    )
    search.fit(frame["risk", "noise"].to_numpy(), frame["fraud"].to_numpy())
    assert search.best_estimator_.model.kind == "logistic" and search.best_score_ > 0.3


def test_saved_and_pickled_detector_keep_model_and_review(detector, tmp_path):
    save(detector, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(detector))):
        assert np.array_equal(copy.model.pair_tables()[0].values, detector.model.pair_tables()[0].values)
        assert copy.review_ == detector.review_ and copy.review_["options"]["model"] == "QBoostClassifier"
        assert np.array_equal(copy.feature_importances_, detector.feature_importances_)
        assert (
            copy.exclude_training_rows(load_ledger(pl.concat([make_ledger(), make_ledger(99, 1)])))[1] == 3000
        )


@pytest.mark.parametrize("model", [QBoostClassifier(), LinearClassifier()], ids=["own", "attributions"])
def test_feature_importances_rank_cause_first(model):
    detector = FraudDetector(model).fit(load_ledger(make_ledger()))
    assert detector.feature_importances_.sum() == pytest.approx(1)
    assert detector.feature_names[detector.feature_importances_.argmax()] == "risk"


@pytest.mark.parametrize(
    "rule",
    [
        ThresholdRule(),
        ThresholdRule("alerts_per_day", 100),
        ThresholdRule("precision", 0.7),
        ThresholdRule("review_cost", 1),
    ],
    ids=str,
)
def test_set_threshold_matches_training_with_rule(rule):
    dataset = load_ledger(make_ledger(8000))
    expected = FraudDetector(LinearClassifier(), rule).fit(dataset)
    detector = FraudDetector(LinearClassifier(), ThresholdRule("alert_rate", 0.001)).fit(dataset)
    detector.set_threshold(rule)
    assert detector.validation_metrics_["f1"] == pytest.approx(expected.validation_metrics_["f1"], rel=0.02)
    assert detector.threshold_ == pytest.approx(expected.threshold_, rel=0.15)
    assert len(detector.validation_scores_.score) < 600 and detector.rule == rule


def test_set_threshold_on_new_rows_meets_budget():
    detector = FraudDetector(LinearClassifier()).fit(load_ledger(make_ledger(600)))
    new_rows = load_ledger(make_ledger(2000, seed=1))
    assert detector.set_threshold(ThresholdRule("alerts_per_day", 7), new_rows).predict(new_rows).sum() in (
        69,
        70,
    )


def test_features_parameter_builds_history_features():
    frame = make_ledger().with_columns(card_id=pl.int_range(3000) % 50)
    settings = FeatureSettings(windows=["1d"], label_delay="1d")
    detector = FraudDetector(Baseline("logistic"), features=settings).fit(frame[:2500])
    scores = detector.scores(frame[2500:].drop("fraud"), history=frame[:2500])
    assert "card_id_count_1d" in detector.feature_names and len(scores) == 500
    with pytest.raises(InputError, match="requires raw transactions"):
        detector.fit(load_ledger(frame))

"""Online scoring, against batch scoring."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC

import numpy as np
import polars as pl
import pytest

from qfraud import Baseline, FraudDetector, OnlineScorer, QBoostClassifier, save
from qfraud.data import load_dataset
from qfraud.data.feature_loader import attach_features
from qfraud.errors import InputError
from qfraud.evaluation.scoring import score_file
from tests.transactions import (
    DAY,
    SETTINGS,
    TRAINING_ROW_COUNT,
    fit_detector,
    get_detector,
    make_transactions,
)

ROWS = make_transactions()
PAST, NEW = ROWS[:TRAINING_ROW_COUNT], ROWS[TRAINING_ROW_COUNT:]
EVENTS = NEW.to_dicts()


def score_events(scorer, events):
    return [scorer.score(event).score for event in events]


def score_batch(rows=NEW, history=PAST):
    return pytest.approx(get_detector().scores(rows, history=history), abs=1e-9)


def count_stored_events(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM events").fetchone()[0]


@pytest.fixture
def scorer():
    with OnlineScorer(get_detector(), PAST) as scorer:
        yield scorer


@pytest.mark.parametrize("as_text", [False, True])
def test_results_equal_batch_output(scorer, tmp_path, as_text):
    score_file(get_detector(), NEW, tmp_path / "out.parquet", history=PAST)
    expected = pl.read_parquet(tmp_path / "out.parquet")
    rows = NEW.cast(pl.String).rename(str.upper) if as_text else NEW
    results = [scorer.score(event) for event in rows.to_dicts()]
    assert [result.score for result in results] == pytest.approx(expected["score"].to_list(), abs=1e-9)
    assert [result.alert for result in results] == expected["alert"].to_list() and expected[
        "alert"
    ].sum() > 10
    assert ["; ".join(result.reasons) or None for result in results] == expected["reasons"].to_list()


@pytest.mark.parametrize(
    "convert_time",
    [
        lambda time: np.datetime64(time, "ns"),
        lambda time: time.replace(tzinfo=UTC).timestamp(),
        lambda time: str(int(time.replace(tzinfo=UTC).timestamp() * 1_000)),
    ],
    ids=["datetime64", "unix seconds", "unix milliseconds as text"],
)
def test_time_types_equal_batch(scorer, convert_time):
    events = [{**event, "timestamp": convert_time(event["timestamp"]), 0: "unused"} for event in EVENTS[:50]]
    assert score_events(scorer, events) == score_batch(NEW[:50])


def test_every_feature_equals_batch(scorer, monkeypatch):
    detector, matrices = get_detector(), []
    features = detector.schema_.read_features(attach_features(detector.schema_, NEW, PAST))
    monkeypatch.setattr(
        QBoostClassifier, "_compute_margin", lambda _, matrix: matrices.append(matrix) or [0.0]
    )
    score_events(scorer, EVENTS)
    np.testing.assert_allclose(np.vstack(matrices), detector.model.encoder_.transform(features), rtol=1e-6)


def test_late_and_corrected_labels_equal_batch(scorer):
    scores, pending = [], []
    for event in EVENTS:
        while pending and pending[0]["timestamp"] < event["timestamp"] - DAY:
            labeled = pending.pop(0)
            assert scorer.add_label(labeled["transaction_id"], not labeled["is_fraud"])
            assert scorer.add_label(str(labeled["transaction_id"]), labeled["is_fraud"])
        scores.append(scorer.score({**event, "is_fraud": None}).score)
        pending += [event] * (event["is_fraud"] is not None)
    assert scores == score_batch()
    assert not scorer.add_label("unknown", True)


def test_label_times_equal_batch():
    reported = pl.when(is_fraud=1).then(pl.col("timestamp") + pl.duration(days=pl.col("transaction_id") % 5))
    rows = ROWS.with_columns(reported=reported)
    past, new = rows[:TRAINING_ROW_COUNT], rows[TRAINING_ROW_COUNT:]
    detector, scores = fit_detector(past, replace(SETTINGS, label_time="reported")), []
    with OnlineScorer(detector, past) as scorer:
        for event in new.to_dicts():
            scores.append(scorer.score({**event, "is_fraud": None, "reported": None}).score)
            if event["is_fraud"]:
                scorer.add_label(event["transaction_id"], True, event["reported"])
    assert scores == pytest.approx(detector.scores(new, history=past), abs=1e-9)


def test_repeated_id_changes_nothing(scorer):
    first_results = [scorer.score(event) for event in EVENTS[:100]]
    assert [scorer.score({**event, "amount": 1e6}) for event in EVENTS[:100]] == first_results
    assert score_events(scorer, PAST[-20:].to_dicts()) == score_batch(PAST[-20:])
    assert score_events(scorer, EVENTS) == score_batch()


def test_out_of_order_event_uses_only_earlier_events(scorer):
    scorer.score(EVENTS[0])
    score_events(scorer, EVENTS[10:60])
    assert score_events(scorer, EVENTS[1:10]) == score_batch(NEW[1:10], ROWS)
    assert score_events(scorer, EVENTS[60:]) == score_batch(NEW[60:], ROWS)


def test_threads_share_one_scorer(scorer):
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(score_events, [scorer] * 4, [EVENTS[:200]] * 4))
    assert results == [score_batch(NEW[:200])] * 4


def test_scorers_share_one_state_file(tmp_path):
    with (
        OnlineScorer(get_detector(), PAST, tmp_path / "state") as first,
        OnlineScorer(get_detector(), PAST, tmp_path / "state") as second,
    ):
        scores = [(first, second)[index // 3 % 2].score(event).score for index, event in enumerate(EVENTS)]
    assert scores == score_batch()


def test_scorers_create_one_state_file_concurrently(tmp_path):
    detector, paths = get_detector(), [tmp_path / f"state-{index // 4}" for index in range(120)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda path: OnlineScorer(detector, state_path=path).close(), paths))
    assert count_stored_events(paths[-1]) == 0


def test_state_survives_kill(tmp_path):
    save(get_detector(), tmp_path / "model")
    ROWS.write_parquet(tmp_path / "rows.parquet")
    script = (
        "import os, signal, polars as pl, qfraud\n"
        "rows = pl.read_parquet('rows.parquet')\n"
        f"scorer = qfraud.OnlineScorer('model', rows[:{len(PAST)}], 'state')\n"
        f"for event in rows[{len(PAST)}:{len(PAST) + 150}].to_dicts():\n"
        "    label = event.pop('is_fraud'); scorer.score(event)\n"
        "    label is None or scorer.add_label(event['transaction_id'], label)\n"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    with OnlineScorer(tmp_path / "model", state_path=tmp_path / "state") as scorer:
        assert score_events(scorer, EVENTS[150:]) == score_batch(NEW[150:], ROWS)


def test_state_is_bounded_and_survives_future_timestamp(tmp_path):
    with OnlineScorer(get_detector(), state_path=tmp_path / "state", max_lateness="1d") as scorer:
        events = ROWS.to_dicts()
        scores = score_events(scorer, events[:255])
        scorer.score({**events[255], "transaction_id": 1, "timestamp": "2099-01-01"})
        assert scores + score_events(scorer, events[255:]) == score_batch(ROWS, None)
        with pytest.raises(InputError, match="max_lateness"):
            scorer.score({**events[1_000], "transaction_id": 2})
    assert count_stored_events(tmp_path / "state") < len(ROWS) / 2


@pytest.mark.parametrize("history", [None, PAST[:-100], PAST[-100:]], ids=["absent", "stale", "short"])
def test_incomplete_history_is_rejected_unless_allowed(history):
    with OnlineScorer(get_detector(), history) as scorer, pytest.raises(InputError, match="allow_gaps"):
        scorer.score(EVENTS[0])
    with OnlineScorer(get_detector(), history, allow_gaps=True) as scorer:
        assert 0 <= scorer.score(EVENTS[0]).score <= 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"amount": "much"}, "'amount'"),
        ({"timestamp": None}, "'timestamp'"),
        ({"lat": 91}, "latitude"),
        ({"is_fraud": "maybe"}, "labels are"),
    ],
)
def test_invalid_event_is_rejected_and_not_stored(scorer, changes, message):
    with pytest.raises(InputError, match=message):
        scorer.score(EVENTS[0] | changes)
    assert score_events(scorer, EVENTS[:50]) == score_batch(NEW[:50])


def test_foreign_state_file_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "text").write_text("not a database, and longer than a header" * 9)
    with closing(sqlite3.connect(tmp_path / "other")) as connection:
        connection.execute("CREATE TABLE events (x)")
    OnlineScorer(fit_detector(PAST, replace(SETTINGS, windows="2d")), state_path=tmp_path / "older").close()
    for name, message in (
        ("text", "not a database"),
        ("other", "another application"),
        ("older", "other features"),
    ):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            OnlineScorer(get_detector(), state_path=tmp_path / name)
        assert (tmp_path / name).read_bytes() == content


def test_model_without_history_features_equals_batch():
    detector = FraudDetector(Baseline("logistic")).fit(load_dataset(PAST))
    rows = NEW[:60].with_columns(pl.col("country").replace({"US": " us", "FR": "Atlantis"}))
    assert score_events(OnlineScorer(detector), rows.to_dicts()) == pytest.approx(
        detector.scores(rows), abs=1e-9
    )

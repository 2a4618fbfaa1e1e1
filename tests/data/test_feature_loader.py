"""Raw transactions as the input of a model with history features."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qfraud.data import Columns, FeatureSettings, add_features, load_dataset_with_features, load_with_history
from qfraud.data.feature_loader import attach_features
from qfraud.errors import InputError
from tests.transactions import DAY, SETTINGS, START, TRAINING_ROW_COUNT, get_detector, make_transactions

ROWS = make_transactions()
PAST, NEW = ROWS[:TRAINING_ROW_COUNT], ROWS[TRAINING_ROW_COUNT:]
NEW_START, TIME = NEW["timestamp"][0], pl.col("timestamp")


def read_features(rows, history, schema=None, **options):
    schema = schema or get_detector().schema_
    return schema.read_features(attach_features(schema, rows, history, **options))


def test_training_excludes_warm_up_rows_and_keeps_features_of_whole_table():
    dataset = load_dataset_with_features(ROWS, settings=SETTINGS)
    is_expected = (ROWS["timestamp"] >= ROWS["timestamp"][0] + 7 * DAY) & ROWS["is_fraud"].is_not_null()
    assert dataset.source_indices.tolist() == is_expected.arg_true().to_list()
    assert (dataset.source_row_count, dataset.source_fraud_count) == (len(ROWS), ROWS["is_fraud"].sum())
    names = [name for name in dataset.schema.feature_config.feature_names if name in dataset.features]
    assert {"card_id_ratio_5d", "merchant_id_fraud_streak_5d", "is_foreign"} < set(names)
    expected = add_features(ROWS, SETTINGS).features.filter(is_expected)
    np.testing.assert_array_equal(dataset.features[names], expected[names])


def test_rows_before_start_serve_as_history():
    whole = load_dataset_with_features(ROWS, settings=SETTINGS)
    period = load_dataset_with_features(ROWS, Columns(start="20240325"), SETTINGS)
    assert 0 < len(period) < len(whole) / 2
    assert_frame_equal(period.features, whole.features[period.features.columns].tail(len(period)))


def test_default_windows_fit_short_table():
    assert load_dataset_with_features(ROWS).schema.feature_config.settings.windows == ("1d", "7d")
    with pytest.raises(InputError, match="none has the history"):
        load_dataset_with_features(ROWS, settings=FeatureSettings(windows="60d"))


@pytest.mark.parametrize(
    "history",
    [
        PAST.filter(TIME >= NEW_START - 7 * DAY),
        ROWS[: TRAINING_ROW_COUNT + 200],
        ROWS.reverse(),
        pl.concat([PAST, PAST[-100:]]),
        ROWS.drop("transaction_id"),
        PAST.cast({"merchant_id": pl.Float64, "transaction_id": pl.String}).rename(str.upper),
    ],
    ids=["shortest", "overlapping", "reversed", "repeated", "without ids", "other types"],
)
def test_any_complete_history_gives_same_features(history):
    assert_frame_equal(read_features(NEW, history), read_features(ROWS, None)[TRAINING_ROW_COUNT:])


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (None, "no transaction from"),
        (PAST.filter(TIME >= NEW_START - 6 * DAY), "no transaction from"),
        (PAST.filter(TIME < NEW_START - DAY), "no transaction from"),
        (PAST.filter(TIME < NEW_START - 20 * DAY), "no transaction from"),
        (PAST.filter(~TIME.is_between(NEW_START - 4 * DAY, NEW_START - 3 * DAY)), "no transaction from"),
        (PAST.with_columns(is_fraud=pl.when(TIME < NEW_START - 5 * DAY).then("is_fraud")), "no label from"),
    ],
    ids=["absent", "short", "stale", "expired", "interrupted", "stale labels"],
)
def test_incomplete_history_is_rejected_unless_allowed(history, message, caplog):
    with pytest.raises(InputError, match=f"{message}.*allow_gaps"):
        read_features(NEW, history)
    assert len(read_features(NEW, history, allow_gaps=True)) == len(NEW) and message in caplog.text


def test_history_needs_labels_from_column_or_file():
    unlabeled = PAST.drop("is_fraud")
    with pytest.raises(InputError, match=r"has none.*`labels`"):
        read_features(NEW, unlabeled)
    features = read_features(NEW.drop("is_fraud"), unlabeled, labels=ROWS["transaction_id", "is_fraud"])
    assert_frame_equal(features, read_features(NEW, PAST))


def test_output_of_add_features_needs_no_history():
    featured = add_features(ROWS, SETTINGS).frame[TRAINING_ROW_COUNT:]
    assert_frame_equal(read_features(featured, None), read_features(NEW, PAST))


def test_label_times_in_label_file_equal_those_in_column():
    rows = ROWS.with_columns(reported=pl.when(is_fraud=1).then(TIME + 4 * DAY))
    labels = rows.filter(is_fraud=1)["transaction_id", "reported"]
    settings, columns = replace(SETTINGS, label_time="reported"), Columns(unlabelled="legitimate")
    in_column = load_dataset_with_features(rows, columns, settings)
    raw = ROWS.drop("is_fraud")
    in_file = load_dataset_with_features(raw, replace(columns, labels=labels), settings)
    assert_frame_equal(in_file.features, in_column.features)
    assert in_file.is_fraud.tolist() == in_column.is_fraud.tolist()
    test = load_with_history(in_file.schema, raw[TRAINING_ROW_COUNT:], raw[:TRAINING_ROW_COUNT])
    assert_frame_equal(test.features, in_column.features.tail(len(NEW)))


def test_error_names_row_of_original_file(save_file):
    rows = ROWS.with_columns(fee=pl.Series(map(str, np.arange(len(ROWS)) % 97 / 4)).scatter(1_900, "free"))
    with pytest.raises(InputError, match="row 1902: column 'fee'"):
        load_dataset_with_features(save_file(rows), Columns(start=START + 20 * DAY), SETTINGS)

"""Features of raw transactions."""

import pickle
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from qfraud.data import FeatureSettings, TransactionFeatures, add_features, load_dataset
from qfraud.data.features.naming import infer_label_delay
from qfraud.errors import InputError

SETTINGS = FeatureSettings(windows=("1d", "5d"), label_delay="2d")
START, DAY = datetime(2024, 3, 20), timedelta(days=1)


@pytest.fixture(scope="module")
def raw():
    """Transactions in time order, with simultaneous rows and missing values in every column but the time."""
    rng, count = np.random.default_rng(1), 240

    def add_nulls(values):
        return pl.Series(values).scatter(rng.choice(count, 12, replace=False), None)

    return pl.DataFrame(
        {
            "timestamp": [
                START + timedelta(hours=3 * int(h)) for h in np.sort(rng.integers(130, size=count))
            ],
            "card_id": add_nulls(rng.choice(list("abcde"), count)),
            "merchant_id": add_nulls(rng.integers(7, size=count) * 1_000),
            "amount": add_nulls(rng.lognormal(3, 1, count).round(2)),
            "currency": add_nulls(rng.choice(["USD", "EUR"], count, p=[0.6, 0.4])),
            "country": add_nulls(rng.choice(["US", "FR", "JP"], count)),
            "is_fraud": add_nulls((rng.random(count) < 0.4).astype(int)),
        }
    )


def compute_features(source, settings=SETTINGS, history=None):
    return add_features(source, settings, history).features


def compute_by_brute_force(row, rows):
    """Compute one row's history features by brute force."""
    now = row["timestamp"]
    earlier = [other for other in rows if other["timestamp"] < now]
    recent = [other for other in earlier if other["timestamp"] >= now - 5 * DAY]
    actual = {}
    if row["currency"] is not None:
        seen = Counter(other["currency"] for other in earlier if other["currency"])
        actual["is_foreign"] = seen[row["currency"]] < max(seen.values(), default=0)
    edges = [(other["card_id"], other["merchant_id"]) for other in recent]
    edges = [edge for edge in edges if None not in edge]
    if row["merchant_id"] is not None:
        users = {card for card, merchant in edges if merchant == row["merchant_id"]}
        actual["merchant_id_centrality_5d"] = len(users) / max(len({card for card, _ in edges}), 1)
    if row["card_id"] is None:
        return actual
    own = [other for other in earlier if other["card_id"] == row["card_id"]]
    window = [other for other in own if other in recent]
    amounts = [other["amount"] for other in window if other["amount"] is not None]
    visits = np.array([*Counter(merchant for card, merchant in edges if card == row["card_id"]).values()])
    known = [other for other in own if other["timestamp"] < now - 2 * DAY and other["is_fraud"] is not None]
    labels = [other["is_fraud"] for other in known if other["timestamp"] >= now - 3 * DAY]
    last_legitimate_time = max(
        (other["timestamp"] for other in known if not other["is_fraud"]), default=datetime.min
    )
    streak = [other["timestamp"] for other in known if other["timestamp"] > last_legitimate_time]
    actual |= {"card_id_count_5d": len(window), "card_id_counterparties_5d": len(visits)}
    actual["card_id_fraud_streak"] = len(streak)
    windowed_streak = [time for time in streak if time >= now - 7 * DAY]
    actual["card_id_fraud_streak_5d"] = len(windowed_streak)
    if windowed_streak:
        actual["card_id_fraud_streak_days_5d"] = (now - windowed_streak[0]) / DAY
    if window:
        actual["card_id_hours_since_last_5d"] = (now - window[-1]["timestamp"]) / DAY * 24
    for label, name in ((0, "card_id_legitimate_mean_5d"), (1, "card_id_fraud_amount_5d")):
        labeled = [
            other for other in known if other["is_fraud"] == label and other["timestamp"] >= now - 7 * DAY
        ]
        if labeled_amounts := [other["amount"] for other in labeled if other["amount"] is not None]:
            actual[name] = np.mean(labeled_amounts)
    if streak:
        actual["card_id_fraud_streak_days"] = (now - streak[0]) / DAY
    if labels:
        actual["card_id_fraud_rate_1d"] = np.mean(labels)
    if own:
        actual["card_id_hours_since_last"] = (now - own[-1]["timestamp"]) / DAY * 24
    if len(visits):
        actual["card_id_diversity_5d"] = 1 - ((visits / visits.sum()) ** 2).sum()
    if amounts:
        actual["card_id_mean_5d"] = np.mean(amounts)
    if len(amounts) > 1:
        actual["card_id_std_5d"] = np.std(amounts, ddof=1)
    if amounts and row["amount"] is not None:
        actual["card_id_ratio_5d"] = row["amount"] / np.mean(amounts)
    for name in ("merchant_id", "country"):
        if row[name] is not None:
            actual[f"{name}_is_new"] = all(other[name] != row[name] for other in own)
    return actual


def test_history_features_equal_their_definitions(raw):
    rows = raw.with_row_index().to_dicts()
    expected, actual = [compute_by_brute_force(row, rows) for row in rows], compute_features(raw)
    names = {name for row in expected for name in row}
    assert len(names) == 19
    for name in names:
        expected_values = [float(row.get(name, np.nan)) for row in expected]
        np.testing.assert_allclose(actual[name], expected_values, rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("count", [30, 101, 177])
def test_features_ignore_later_rows(raw, count):
    assert_frame_equal(compute_features(raw[:count]), compute_features(raw)[:count], check_exact=True)


def test_features_ignore_row_order(raw):
    order = np.random.default_rng(0).permutation(len(raw))
    assert_frame_equal(compute_features(raw[order]), compute_features(raw)[order])


@pytest.mark.parametrize("days", [0, 2])
def test_features_ignore_labels_within_delay(raw, days):
    settings, now = FeatureSettings(label_delay=f"{days}d"), raw["timestamp"][150]
    is_recent = pl.col("timestamp") >= now - days * DAY
    flipped = raw.with_columns(is_fraud=pl.when(is_recent).then(1 - pl.col("is_fraud")).otherwise("is_fraud"))
    before, after, is_until_now = (
        compute_features(raw, settings),
        compute_features(flipped, settings),
        raw["timestamp"] <= now,
    )
    assert_frame_equal(before.filter(is_until_now), after.filter(is_until_now), check_exact=True)
    assert not before.equals(after)


@pytest.mark.parametrize("history_rows", [200, 220, 240])
def test_features_with_history_equal_whole_table(raw, save_file, history_rows):
    new = save_file(raw[200:].rename(str.upper), separator=";")
    assert_frame_equal(compute_features(new, history=raw[:history_rows]), compute_features(raw)[200:])


def test_features_of_period_equal_whole_table(raw):
    whole = add_features(raw).frame
    start, end = whole["timestamp"].sort().gather([50, 120])
    expected = whole.filter(pl.col("timestamp").is_between(start, end))
    assert 70 < len(expected) < len(whole)
    assert_frame_equal(add_features(raw, start=start, end=end).frame, expected)


def test_new_row_without_label(raw):
    assert_frame_equal(
        compute_features(raw[-1:].drop("is_fraud"), history=raw[:-1]), compute_features(raw)[-1:]
    )


def test_labels_from_label_file(raw):
    rows = raw.with_row_index("transaction_id")
    settings = FeatureSettings(windows=("1d", "5d"), label_delay="2d", labels=rows[:-5, [0, -1]])
    rows = rows.drop("is_fraud")
    assert_frame_equal(compute_features(rows[-5:], settings, history=rows[:-5]), compute_features(raw)[-5:])


def test_huge_amount_leaves_no_rounding_error():
    times = [START + day * DAY for day in range(12)]
    actual = compute_features(pl.DataFrame({"time": times, "card": 1, "amount": [1e13, *[0.1] * 11]})).row(
        -1, named=True
    )
    assert (actual["card_mean_5d"], actual["card_std_5d"]) == (np.float32(0.1), 0)


def test_label_time_hides_fraud_until_it_arrives(raw):
    rows = raw.with_columns(
        reported=pl.when(is_fraud=1).then(pl.col("timestamp") + pl.duration(days=pl.int_range(240) % 9))
    )
    actual = compute_features(
        rows, FeatureSettings(windows=("1d", "5d"), label_delay="2d", label_time="reported")
    )
    for index in range(100, 240, 20):
        is_known = (pl.col("reported") < rows["timestamp"][index]).fill_null(False)
        expected = compute_features(rows.with_columns(is_fraud=is_known.cast(pl.Int8)).drop("reported"))
        names = [name for name in actual.columns if "fraud_rate" in name]
        assert_frame_equal(actual[index, names], expected[index, names])


@pytest.mark.parametrize("id_columns", [["transaction_id"], []])
def test_equal_payments_are_separate_transactions(id_columns):
    rows = pl.DataFrame(
        {"transaction_id": ["t1", "t2", "t3", "t4"], "time": [0, 0, 0, 60], "card": "a", "amount": 5.0}
    )
    rows = rows[[*id_columns, "time", "card", "amount"]]
    assert compute_features(rows, history=rows[:2])["card_count_1d"][-1] == 3
    assert compute_features(rows[1:], history=rows[:1])["card_count_1d"][-1] == (3 if id_columns else 2)


def test_parquet_output_keeps_types(raw, save_file, qfraud, tmp_path):
    qfraud("features", save_file(raw), "-o", tmp_path / "out.parquet", "--from", "20240325")
    expected = raw.filter(pl.col("timestamp") >= datetime(2024, 3, 25))["timestamp", "amount"]
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet")["timestamp", "amount"], expected)


@pytest.mark.parametrize(("delay", "expected"), [("2d", "2d"), ("11h", "12h")])
def test_infer_label_delay(raw, delay, expected):
    assert infer_label_delay(compute_features(raw, FeatureSettings(label_delay=delay))) == expected
    assert infer_label_delay(compute_features(raw.drop("is_fraud"))) is None


def test_calendar_uses_local_time():
    times = ["2024-03-30T23:00:00-08:00", "2024-04-29T06:00:00+09:00", "2024-05-15T12:00:00Z"]
    frame = pl.DataFrame(
        {"time": times, "amount": [99, -99, 0], "type": ["Wire transfer", "wireless", "SWIFT"]}
    )
    actual = compute_features(frame).cast(pl.Float64).to_dict(as_series=False)
    assert actual["is_after_hours"] == actual["is_month_end"] == [1, 1, 0]
    assert actual["is_weekend"] == actual["is_quarter_end"] == [1, 0, 0]
    assert actual["is_wire"] == [1, 0, 1]
    assert actual["hour_sin"][1:] == [1, 0]
    assert actual["weekday_cos"][1] == 1
    assert actual["log_amount"] == pytest.approx([np.log(100), -np.log(100), 0])


def test_separate_date_and_time_of_day(raw):
    split_time = raw.with_columns(
        date=pl.col("timestamp").dt.date(), time=pl.col("timestamp").dt.strftime("%H:%M")
    )
    assert_frame_equal(compute_features(split_time.drop("timestamp")), compute_features(raw))
    assert "is_after_hours" not in compute_features(split_time.drop("timestamp", "time")).columns


def test_distance_across_date_line():
    frame = pl.DataFrame({"time": [0, 60, 120], "card": 1, "lat": [0, 0, 1], "lon": [179, -179, 180]})
    np.testing.assert_allclose(
        compute_features(frame)["card_km_from_usual"], [np.nan, 222.39, 111.19], atol=0.01
    )


def test_transformer_equals_add_features(raw):
    frame, labels = (
        raw.drop("is_fraud").to_pandas().astype({"timestamp": "datetime64[s]"}),
        raw["is_fraud"].to_numpy(),
    )
    transformer = clone(TransactionFeatures(windows=("1d", "5d"), label_delay="2d"))
    fitted = pickle.loads(pickle.dumps(transformer.fit(frame[:-3], labels[:-3])))
    actual, expected = fitted.transform(frame[-3:]), compute_features(raw)
    assert actual.index.tolist() == [237, 238, 239]
    assert actual.columns.tolist() == fitted.get_feature_names_out().tolist() == expected.columns
    np.testing.assert_array_equal(actual, expected[-3:])
    np.testing.assert_array_equal(fitted.transform(frame[:-3]), expected[:-3])


def test_transformer_in_pipeline(raw):
    labels = np.where(raw["amount"].fill_null(0) > 40, "fraud", "ok")
    pipeline = make_pipeline(TransactionFeatures(), HistGradientBoostingClassifier(max_iter=15))
    rows = raw.drop("is_fraud")
    assert pipeline.fit(rows[:200], labels[:200]).score(rows[200:], labels[200:]) > 0.9


@pytest.mark.parametrize("style", [{}, {"separator": ";", "decimal_comma": True}])
def test_command_copies_columns_and_output_loads(raw, save_file, qfraud, tmp_path, style):
    source, output = save_file(raw.with_columns(ref_id=pl.lit("007")), **style), tmp_path / "out.csv"
    result = qfraud(
        "features", source, "-o", output, "--window", "1d", "--window", "5d", "--label-delay", "2d"
    )
    assert "more than 2d old" in result.stdout
    for given, written in zip(source.read_text().splitlines(), output.read_text().splitlines(), strict=True):
        assert written.startswith(given)
    dataset, expected = load_dataset(output, require_label=False), compute_features(raw)
    assert (dataset.schema.label, dataset.schema.amount) == ("is_fraud", "amount")
    np.testing.assert_allclose(dataset.features[expected.columns], expected, rtol=1e-6)
    assert "has features already" in qfraud("features", output, "-o", tmp_path / "again.csv").stderr
    assert "also an input" in qfraud("features", source, "-o", source).stderr


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f.drop("timestamp"), {}, "Set `time`"),
        (
            lambda f: f.with_columns(pl.col("timestamp").shift(1)),
            {},
            "row 1: column 'timestamp' contains no value",
        ),
        (lambda f: f, {"entities": "cardid2"}, "Did you mean 'card_id'"),
        (lambda f: f, {"windows": "7"}, "not a duration"),
        (lambda f: f, {"latitude": "amount"}, "both `latitude` and `longitude`"),
    ],
)
def test_invalid_input_is_rejected(raw, change, settings, message):
    with pytest.raises(InputError, match=message):
        compute_features(change(raw), FeatureSettings(**settings))

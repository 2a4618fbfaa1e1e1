import numpy as np
import polars as pl
import pytest

from qfraud.data import Columns, FeatureSettings, add_features, load_dataset
from qfraud.data.splits import Splitting, make_folds, split
from qfraud.errors import InputError

SECONDS_PER_DAY = 86_400


@pytest.fixture(scope="module")
def duplicated(clean):
    frame = clean.with_columns(card=pl.int_range(200) % 23)
    return load_dataset(pl.concat([frame, frame[::2]]), Columns(group="card"))


@pytest.mark.parametrize("kind", ["stratified", "group", "time"])
@pytest.mark.parametrize("seed", range(3))
def test_split_keeps_duplicates_together(duplicated, kind, seed):
    train, test = split(duplicated, kind, seed=seed)
    ids = duplicated.ids["transaction_id"]
    assert sorted([*train, *test]) == list(range(300))
    assert not set(ids[train]) & set(ids[test])
    assert 45 <= len(test) <= 75
    if kind == "group":
        assert not set(duplicated.group[train]) & set(duplicated.group[test])


def test_split_logs_mostly_duplicate_rows(clean, caplog):
    caplog.set_level("INFO", "qfraud")
    split(load_dataset(clean["transaction_id", "city", "verified", "is_fraud"]))
    assert "are distinct" not in caplog.text
    split(load_dataset(clean["city", "verified", "is_fraud"]))
    assert "of the 200 rows are distinct" in caplog.text


def test_stratified_split_is_seeded_and_preserves_fraud_rate(duplicated):
    tests = [split(duplicated, "stratified", seed=seed)[1] for seed in (0, 0, 1)]
    assert [duplicated.is_fraud[test].sum() for test in tests] == [4, 4, 4]
    assert tests[0].tolist() == tests[1].tolist() != tests[2].tolist()


def test_time_split_applies_label_delay(duplicated):
    train, test = split(duplicated, "time", label_delay="7d", test_from="2024-02-20")
    start = np.datetime64("2024-02-20", "s").astype(float)
    np.testing.assert_array_equal(test, np.flatnonzero(duplicated.time >= start))
    np.testing.assert_array_equal(train, np.flatnonzero(duplicated.time < start - 7 * SECONDS_PER_DAY))
    with pytest.raises(InputError, match="no training rows"):
        split(duplicated, "time", label_delay="90d")


def test_handbook_protocol_matches_published_row_counts(full_data):
    columns = Columns(drop="TX_FRAUD_SCENARIO", group="CUSTOMER_ID", start="2018-07-25", end="2018-08-14")
    dataset = load_dataset(full_data / "handbook_transactions.parquet", columns)
    splits = split(dataset, "time", label_delay="7d", test_from="2018-08-08", skip_known=True)
    assert [(len(indices), dataset.is_fraud[indices].sum()) for indices in splits] == [
        (67_240, 598),
        (58_264, 385),
    ]


def test_folds_partition_rows_and_keep_groups_together(duplicated):
    splits = make_folds(duplicated.is_fraud, 4, 0, groups=duplicated.group)
    assert sorted(np.concatenate([validation for _, validation in splits])) == list(range(300))
    assert all(
        not set(duplicated.group[train]) & set(duplicated.group[validation]) for train, validation in splits
    )


def test_forward_folds_train_on_earlier_rows(duplicated):
    splits = make_folds(duplicated.is_fraud, 3, 0, time=duplicated.time)
    assert len(splits) == 3
    assert all(
        duplicated.time[train].max() < duplicated.time[validation].min() for train, validation in splits
    )


def test_folds_with_too_few_frauds_raises():
    with pytest.raises(InputError, match="5 folds need at least 5 rows of each class; one class has 3"):
        make_folds(np.arange(50) < 3, 5, 0)


def make_events(row_count=400, **columns):
    generator = np.random.default_rng(0)
    frame = pl.DataFrame({"amount": generator.random(row_count), "is_fraud": np.arange(row_count) % 10 == 3})
    return frame.with_columns(**columns)


HOURS = 1_704_067_200 + np.arange(400) * 3600
CUSTOMERS = np.random.default_rng(1).integers(40, size=400)


@pytest.mark.parametrize(
    ("columns", "kind", "reason"),
    [
        ({"timestamp": HOURS, "customer_id": CUSTOMERS}, "time", "'timestamp'"),
        ({"customer_id": CUSTOMERS}, "group", "'customer_id'"),
        ({"transaction_id": np.arange(400)}, "stratified", "no time column"),
        ({"timestamp": np.full(400, HOURS[0])}, "stratified", "no two periods"),
    ],
)
def test_default_kind_follows_columns(columns, kind, reason):
    splitting = Splitting().resolve_defaults(load_dataset(make_events(**columns)))
    assert splitting.kind == kind and reason in splitting.reason


@pytest.mark.parametrize("fraud_indices", [np.arange(50, 200, 3), np.arange(340, 400, 3)])
def test_default_time_split_has_frauds_on_both_sides(fraud_indices):
    frame = make_events(timestamp=HOURS, is_fraud=np.isin(np.arange(400), fraud_indices))
    dataset = load_dataset(frame)
    train, test = split(dataset)
    assert train.max() < test.min()
    assert dataset.is_fraud[test].sum() == pytest.approx(0.2 * len(fraud_indices), abs=1)


def test_time_split_excludes_rows_without_time(caplog):
    frame = make_events(timestamp=pl.Series(HOURS).scatter([5, 395], None))
    train, test = split(load_dataset(frame))
    assert sorted({*range(400)} - {*train, *test}) == [5, 395] and "2 rows without a time" in caplog.text


@pytest.mark.parametrize("test_from", ["2024-01-10", "20240110", "2024-01-10T08:00:00Z"])
def test_test_from_uses_local_clock(test_from):
    times = pl.from_epoch(pl.Series(HOURS)).dt.strftime("%Y-%m-%dT%H:%M:%S-08:00")
    train, test = split(load_dataset(make_events(timestamp=times)), test_from=test_from, label_delay="1d")
    assert (train.max(), test.min()) == (8 * 24 - 1, 9 * 24)


@pytest.mark.parametrize("label_delay", ["2d", "5d"])
def test_default_delay_is_that_of_label_features(label_delay, caplog):
    frame = make_events(timestamp=HOURS, customer_id=CUSTOMERS % 3)
    dataset = load_dataset(add_features(frame, FeatureSettings(label_delay=label_delay)).frame)
    train, test = split(dataset)
    assert test.min() - train.max() - 1 == 24 * int(label_delay[0])
    split(dataset, "stratified")
    assert "metrics are too high" in caplog.text


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"test_size": 0.2, "test_from": "2024-01-10"}, "Set one of them"),
        ({"kind": "group", "label_delay": "1d"}, "require `kind='time'`"),
        ({"label_delay": "1d"}, "requires a time column"),
    ],
)
def test_conflicting_parameters_raise(parameters, message):
    with pytest.raises(InputError, match=message):
        split(load_dataset(make_events()), **parameters)

import numpy as np
import polars as pl
import pytest

from qfraud.data import Columns, load_dataset
from qfraud.errors import InputError

ROW_COUNT = 4_000
RNG = np.random.default_rng(0)
IS_FRAUD = RNG.random(ROW_COUNT) < 0.08
IS_MARKED = IS_FRAUD & (RNG.random(ROW_COUNT) < 0.95)
UNIFORM = RNG.random(ROW_COUNT)
ROWS = pl.DataFrame(
    {"amount": RNG.lognormal(size=ROW_COUNT), "age": RNG.normal(size=ROW_COUNT), "label": IS_FRAUD}
)
SUSPECTED_LEAKS = {
    "filled": pl.Series(["stolen" if is_marked else None for is_marked in IS_MARKED]),
    "threshold": UNIFORM + IS_MARKED,
    "interval": UNIFORM + np.where(IS_MARKED, 1, RNG.choice([0, 2], ROW_COUNT)),
    "outside interval": UNIFORM + np.where(IS_MARKED, RNG.choice([0, 2], ROW_COUNT), 1),
    "three intervals": UNIFORM + 2 * RNG.integers(3, size=ROW_COUNT) + IS_MARKED,
    "status": np.where(IS_FRAUD & (UNIFORM < 0.6), "reversed", RNG.choice(["settled", "open"], ROW_COUNT)),
    "refund": np.where(IS_FRAUD & (UNIFORM < 0.4), UNIFORM, 0),
}


@pytest.mark.parametrize("form", SUSPECTED_LEAKS)
def test_suspected_leak_is_excluded_and_recorded(form):
    rows = ROWS.with_columns(after=SUSPECTED_LEAKS[form])
    dataset = load_dataset(rows)
    roles = dataset.schema.summarize_roles()
    assert dataset.features.columns == dataset.schema.features == ["amount", "age"]
    assert roles["leaks"] == ["after"]
    assert roles["excluded_columns"]["after"].startswith("suspected leak")
    assert dataset.schema.read_features(ROWS).columns == ["amount", "age"]
    assert "after" in load_dataset(rows, Columns(keep="after")).features


def test_suspected_leak_as_only_feature_is_rejected():
    with pytest.raises(InputError, match="`keep='after'`"):
        load_dataset(ROWS[["label"]].with_columns(after=SUSPECTED_LEAKS["threshold"]))


@pytest.mark.parametrize("fraud_rate", [0.005, 0.1, 0.5])
def test_strong_and_random_features_are_kept(fraud_rate):
    rng = np.random.default_rng(1)
    is_fraud = rng.random(ROW_COUNT) < fraud_rate
    rows = pl.DataFrame(rng.normal(size=(ROW_COUNT, 20)) + np.outer(is_fraud, np.linspace(0, 3, 20)))
    assert not load_dataset(rows.with_columns(label=is_fraud)).schema.leaks


def test_sampling_probability_counts_the_unsampled_false_positives():
    rows = ROWS.with_columns(strong=SUSPECTED_LEAKS["threshold"])
    dataset = load_dataset(rows, sampling_probability=np.where(IS_FRAUD, 1, 0.01))
    assert not dataset.schema.leaks
    np.testing.assert_array_equal(dataset.weight, np.where(IS_FRAUD, 1, 100))


@pytest.mark.parametrize("encode", [lambda dates: dates, lambda dates: dates.dt.epoch("s")])
def test_absolute_date_is_replaced_by_distance_to_event_time(clean, encode):
    days = np.arange(200) * 7 % 89
    signup = encode(clean["timestamp"] - pl.Series(days.astype("timedelta64[D]").astype("timedelta64[us]")))
    rows = clean.with_columns(signup_time=signup)
    dataset = load_dataset(rows)
    assert "signup_time" not in dataset.features
    np.testing.assert_array_equal(dataset.features["days_since_signup_time"], days)
    assert dataset.schema.read_features(rows).equals(dataset.features)
    with pytest.raises(InputError, match="lacks columns that the model learned from: 'timestamp'"):
        dataset.schema.read_features(rows.drop("timestamp"))
    assert load_dataset(rows.drop("timestamp")).features.columns == ["amount", "balance", "city", "verified"]


def test_distance_to_a_constant_date_is_excluded(clean):
    schema = load_dataset(clean.with_columns(exported=pl.date(2024, 6, 1))).schema
    assert (schema.required_columns, schema.time) == (["amount", "balance", "city", "verified"], "timestamp")


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "id", "transaction_id"])
def test_copies_that_differ_only_in_a_row_id_are_duplicates(name):
    dataset = load_dataset(pl.concat([ROWS[:500]] * 3).with_row_index(name))
    np.testing.assert_array_equal(dataset.duplicate_of, np.arange(1_500) % 500)


def test_exported_index_with_repeats_is_ignored():
    index = np.random.default_rng(0).integers(500, size=1_500)
    dataset = load_dataset(pl.concat([ROWS[:500]] * 3).with_columns(pl.Series("Unnamed: 0", index)))
    np.testing.assert_array_equal(dataset.duplicate_of, np.arange(1_500) % 500)


def test_rows_with_few_distinct_values_are_separated_by_their_ids(clean):
    rows = clean["transaction_id", "city", "verified", "is_fraud"]
    np.testing.assert_array_equal(load_dataset(rows).duplicate_of, np.arange(200))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["customer_id"], "customer_id"),
        (["merchant_id", "customer"], "customer"),
        (["branch_id"], None),
        (["merchant"], None),
        (["customer_id", "ring_id"], "ring_id"),
        (["customer_id", "timestamp"], None),
    ],
)
def test_repeated_entity_id_is_inferred_as_group(names, expected):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(200, size=ROW_COUNT) for name in ["ring_id", *names]}
    columns = {
        name: codes[name] if name == "timestamp" else np.char.add("k", codes[name].astype(str))
        for name in names
    }
    dataset = load_dataset(ROWS.with_columns(label=codes["ring_id"] < 20, **columns))
    assert (dataset.schema.group, dataset.schema.is_group_inferred) == (expected, expected is not None)
    if expected:
        assert len(set(zip(dataset.group, codes[expected], strict=True))) == len(set(dataset.group)) == 200


@pytest.mark.parametrize("layout", ["id", "id and time", "name and time", "bursts", "anonymous"])
def test_attribute_of_entities_with_constant_labels_is_no_leak(layout):
    rng = np.random.default_rng(0)
    customer = np.arange(ROW_COUNT) // 40 if layout == "bursts" else rng.integers(100, size=ROW_COUNT)
    income = rng.normal(5e4, 1e4, 100).round(2 if layout == "anonymous" else 0)
    rows = ROWS.with_columns(income=income[customer], label=(rng.random(100) < 0.3)[customer])
    if "id" in layout:
        rows = rows.with_columns(customer_id=customer)
    if "name" in layout:
        rows = rows.with_columns(customer=np.char.add("k", customer.astype(str)))
    if "time" in layout:
        rows = rows.with_columns(time=np.arange(ROW_COUNT))
    assert "income" in load_dataset(rows).features
    with pytest.raises(InputError, match="'state' alone gives the label"):
        load_dataset(rows.with_columns(state=pl.Series(customer % 3) + 3 * pl.col("label")))

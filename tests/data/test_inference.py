"""Inference of time counters, entities, provenance columns and less common spellings."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from qfraud.data import Columns, load_dataset
from qfraud.data.parsing.dates import parse_dates
from qfraud.data.parsing.numbers import parse_numbers
from qfraud.errors import InputError

ROW_COUNT = 600


def draw_integers(low, high, seed=1):
    return np.random.default_rng(seed).integers(low, high + 1, ROW_COUNT)


def make_frame(**columns):
    generator = np.random.default_rng(0)
    defaults = {"amount": generator.gamma(2, 50, ROW_COUNT), "is_fraud": generator.random(ROW_COUNT) < 0.2}
    return pl.DataFrame(defaults | columns)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("step", 1, 200), ("month", 0, 7), ("day", 1, 90), ("hour", 0, 500), ("seen", 17 * 10**8, 171 * 10**7)],
)
def test_counter_is_time_only_if_sorted(name, low, high):
    frame = make_frame(**{name: draw_integers(low, high)})
    assert load_dataset(frame).schema.time is None
    assert load_dataset(frame.sort(name)).schema.time == name


@pytest.mark.parametrize(
    ("name", "high", "longer_unit"),
    [("hour", 23, "x"), ("day", 7, "x"), ("weekday", 7, "x"), ("month", 12, "year"), ("day", 31, "tx_month")],
)
def test_sorted_calendar_field_stays_feature(name, high, longer_unit):
    frame = make_frame(**{name: draw_integers(1, high), longer_unit: draw_integers(1, 3, seed=2)})
    schema = load_dataset(frame.sort(name)).schema
    assert schema.time is None
    assert name in schema.features


def test_provenance_columns_do_not_distinguish_duplicates():
    exports = [
        make_frame(x=draw_integers(0, 10**6) / 7).with_columns(source_file=pl.lit(name), exported_at=day)
        for name, day in (("a.csv", date(2024, 1, 1)), ("b.csv", date(2024, 2, 1)))
    ]
    dataset = load_dataset(pl.concat(exports))
    assert (dataset.schema.features, dataset.schema.time) == (["amount", "x"], None)
    assert dataset.duplicate_of.max() == ROW_COUNT - 1


def test_event_columns_with_provenance_names_are_used():
    days = [date(2024, 1, 1) + timedelta(int(offset)) for offset in draw_integers(0, 90)]
    schema = load_dataset(make_frame(load_time=draw_integers(1, 90) / 10, import_date=days)).schema
    assert (schema.features, schema.time) == (["amount", "load_time"], "import_date")


def test_text_with_attribute_and_shared_label_is_group():
    person = draw_integers(0, 59)
    frame = make_frame(
        insured=[f"person {index}" for index in person], age=18 + person * 7 % 50, is_fraud=person % 5 == 0
    )
    assert load_dataset(frame, Columns(keep=["insured", "age"])).schema.group == "insured"
    assert load_dataset(frame.with_columns(make_frame()["is_fraud"])).schema.group is None


def test_constant_time_does_not_prevent_grouping():
    frame = make_frame(customer_id=draw_integers(0, 59)).with_columns(date=date(2024, 1, 1))
    assert load_dataset(frame).schema.group == "customer_id"


def test_field_cleared_after_fraud_is_leak():
    frame = make_frame(x=draw_integers(0, 10**6) / 7)
    is_cleared = pl.col("is_fraud") & (pl.int_range(pl.len()) % 2 == 0)
    assert load_dataset(frame.with_columns(x=pl.when(~is_cleared).then("x"))).schema.leaks == ["x"]


def test_label_named_as_legitimate_requires_positive():
    with pytest.raises(InputError, match="`positive`"):
        load_dataset(make_frame().rename({"is_fraud": "is_legit"}), Columns("is_legit"))


def test_pandas_datetime_index_is_time_and_containers_are_unused():
    pandas = pytest.importorskip("pandas")
    index = pandas.date_range("2024-01-01", periods=ROW_COUNT, freq="h")
    frame = pandas.DataFrame(make_frame().to_dict(as_series=False) | {"tags": [["a"]] * ROW_COUNT}, index)
    schema = load_dataset(frame).schema
    assert (schema.features, schema.time) == (["amount"], "timestamp")


def test_number_spellings():
    expected = {
        '="12.5"': 12.5,
        "'12.5": 12.5,
        "\u201312.5": -12.5,
        "12.50+": 12.5,
        "12.50 Debit": -12.5,
        "12.50 Credit": 12.5,
        "kr12.50": 12.5,
        "12.50kr": 12.5,
        "1,200\u5186": 1200,
        "S/ 12.50": 12.5,
        "R299": None,
    }
    assert parse_numbers(pl.Series(list(expected)), "point").to_list() == list(expected.values())


def test_date_spellings():
    cells = [
        "31st Jan 2024 14:30",
        "January 31st, 2024 14:30",
        "20240131_143000",
        '="31/01/2024 14:30"',
        "Wed Jan 31 2024 15:30:00 GMT+0100 (Central European Standard Time)",
        "2024-01-31T15:30+01:00[Europe/Paris]",
    ]
    assert parse_dates(pl.Series(cells), "day-first").to_list() == [datetime(2024, 1, 31, 14, 30)] * len(
        cells
    )


def test_month_strings_are_time():
    frame = make_frame(month=[f"2024-{month:02}" for month in draw_integers(1, 9)])
    dataset = load_dataset(frame)
    assert (dataset.schema.time, dataset.time.min()) == ("month", 1_704_067_200)
    assert load_dataset(frame.rename({"month": "batch"})).schema.kinds["batch"] == "text"


def test_counter_with_missing_value_is_time():
    assert (
        load_dataset(make_frame(step=[None, *(np.arange(1, ROW_COUNT) // 9).tolist()])).schema.time == "step"
    )


def test_measurements_named_like_times_or_indices_stay_features():
    frame = make_frame(
        time=draw_integers(0, 23),
        days_since_update=draw_integers(10_000, 30_000),
        price_index=draw_integers(0, 100_000),
    )
    assert load_dataset(frame).schema.features == ["amount", "time", "days_since_update", "price_index"]


def test_directory_with_incompatible_column_types(tmp_path):
    frame = make_frame().with_columns(timestamp=datetime(2024, 1, 1, 12), channel=1)
    frame.write_parquet(tmp_path / "a.parquet")
    frame.with_columns(
        pl.col("timestamp").dt.replace_time_zone("Etc/GMT-1"), channel=pl.lit("web", pl.Categorical)
    ).write_parquet(tmp_path / "b.parquet")
    dataset = load_dataset(tmp_path)
    assert dataset.time[0] - dataset.time[-1] == 3_600
    assert dataset.features["channel"][[0, -1]].to_list() == ["1", "web"]


def test_directory_with_empty_file_and_order_dependent_dates(tmp_path):
    frame = make_frame(date=[f"01/{day}/2024" for day in draw_integers(1, 31)])
    frame.write_csv(tmp_path / "a.csv")
    frame.clear().write_csv(tmp_path / "b.csv")
    assert len(load_dataset(tmp_path)) == ROW_COUNT

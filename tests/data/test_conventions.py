from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qfraud.data import Columns, load_dataset
from qfraud.data.parsing.dates import parse_dates, parse_time_bound
from qfraud.data.parsing.numbers import parse_numbers
from qfraud.errors import InputError


def format_column(frame, name, formatter):
    return frame.with_columns(pl.Series(name, map(formatter, frame[name])))


def format_time(frame, pattern):
    return frame.with_columns(pl.col("timestamp").dt.strftime(pattern))


def to_unix_time(frame):
    return frame["timestamp"].dt.epoch("s").to_numpy()


@pytest.fixture(scope="module")
def integer_rows(clean):
    return clean.with_columns(pl.col("amount", "balance").cast(pl.Int64))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("7.3%", 0.073),
        ("-7 %", -0.07),
        ("R 1,299.00", 1299),
        ("R299.50", 299.5),
        ("R299", None),
        ("12.00 DR", -12),
        ("12.00Cr", 12),
        ("DR 1,200.00", -1200),
        ("$12.00 DR", -12),
    ],
)
def test_parse_numbers_with_units_and_signs(cell, expected):
    assert parse_numbers(pl.Series([cell]), "point").item() == expected


def test_credit_mark_is_negative_among_unmarked_amounts(clean, save_file):
    rows = format_column(clean, "balance", lambda value: f"{abs(value):.2f}{' CR' * (value < 0)}")
    assert load_dataset(save_file(rows)).features["balance"].equals(clean["balance"])


@pytest.mark.parametrize("divisor", [1, 100])
def test_percentages_take_the_scale_of_training(clean, divisor):
    points = pl.int_range(200, eager=True) % 89
    dataset = load_dataset(clean.with_columns(usage=points.to_numpy() / divisor))
    actual = dataset.schema.read_features(clean.with_columns(usage=points.cast(pl.String) + "%"))
    assert_frame_equal(actual, dataset.features, check_exact=True)


def test_percentages_are_unscaled_for_format_1_models(clean):
    rows = clean.with_columns(usage=pl.lit("7%"))
    schema = load_dataset(rows).schema
    assert schema.read_features(rows)["usage"][0] == 0.07
    schema.scales_percent = False
    assert schema.read_features(rows)["usage"][0] == 7


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("mark", [".", ","])
def test_thousands_separators_without_decimals(integer_rows, save_file, separator, mark):
    expected = load_dataset(save_file(integer_rows))
    rows = format_column(integer_rows, "amount", lambda value: f"{value:,}".replace(",", mark))
    assert_frame_equal(load_dataset(save_file(rows, separator=separator)).features, expected.features)
    index = (integer_rows["amount"] > 1_000).arg_true()[0]
    one_row = expected.schema.read_features(save_file(rows[index], separator=separator))
    assert_frame_equal(one_row, expected.features[index])


def test_three_decimals_agree_with_training(clean, save_file):
    rows = clean.with_columns(amount=pl.int_range(200) % 47 / 8 + 1)
    schema = load_dataset(rows).schema
    for cell in ("1,125", "1.125"):
        path = save_file(rows[:1].with_columns(amount=pl.lit(cell), balance=5), separator=";")
        assert schema.read_features(path)["amount"].item() == 1.125


def test_ambiguous_number_after_the_first_rows(integer_rows, save_file):
    schema = load_dataset(save_file(integer_rows)).schema
    rows = pl.concat([integer_rows] * 6).with_columns(amount=pl.lit("245"))
    path = save_file(rows.with_columns(rows["amount"].clone().scatter(1_199, "1.971")))
    assert schema.read_features(path)["amount"][-1] == 1_971


def test_explicit_options_override_values_and_training(clean, save_file):
    schema = load_dataset(save_file(format_time(clean, "%m/%d/%Y %H:%M"))).schema
    path = save_file(
        clean[:1].with_columns(timestamp=pl.lit("03/06/2024"), amount=pl.lit("1.500"), balance=1)
    )
    (remembered,) = schema.batches(path)
    (explicit,) = schema.override(decimal="comma", date_order="day-first").batches(path)
    assert (remembered.amount[0], remembered.time[0]) == (1.5, parse_time_bound("2024-03-06"))
    assert (explicit.amount[0], explicit.time[0]) == (1_500, parse_time_bound("2024-06-03"))
    with pytest.raises(InputError, match="expected a number with `decimal='comma'`"):
        load_dataset(save_file(clean), Columns(decimal="comma"))


@pytest.mark.parametrize("pattern", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%m/%d/%y", "%d-%b-%y"])
def test_two_digit_years(clean, save_file, pattern):
    rows = format_time(clean, f"{pattern} %H:%M")
    dataset = load_dataset(save_file(rows))
    np.testing.assert_array_equal(dataset.time, to_unix_time(clean))
    assert dataset.schema.load(save_file(rows[:1])).time == dataset.time[0]


def test_single_date_with_two_digit_year(clean):
    schema, row = load_dataset(clean).schema, clean[:1]
    assert schema.load(row.with_columns(timestamp=pl.lit("24-06-13"))).time == parse_time_bound("2024-06-13")
    with pytest.raises(InputError, match="Set `date_order` to day-first or year-first"):
        schema.load(row.with_columns(timestamp=pl.lit("24-06-25")))


@pytest.mark.parametrize(
    ("start", "pattern", "is_consistent"),
    [
        (datetime(2024, 6, 2), "%m/%d/%Y %H:%M", True),
        (datetime(2024, 6, 2), "%d/%m/%Y %H:%M", False),
        (datetime(2024, 6, 20), "%d/%m/%Y %H:%M", False),
    ],
)
def test_directory_files_must_share_a_date_order(clean, save_file, tmp_path, start, pattern, is_consistent):
    later = clean[:10].with_columns(
        timestamp=pl.Series([start + timedelta(hours=hour) for hour in range(10)])
    )
    save_file(format_time(clean, "%m/%d/%Y %H:%M"), "a.csv")
    save_file(format_time(later, pattern), "b.csv")
    if is_consistent:
        np.testing.assert_array_equal(load_dataset(tmp_path).time[200:], to_unix_time(later))
    else:
        with pytest.raises(InputError, match=r"b\.csv indicate another date order"):
            load_dataset(tmp_path)


@pytest.mark.parametrize("suffix", ["-08:00", " -0800", " PST", " GMT-8"])
def test_local_time_and_period_follow_the_offset(clean, suffix):
    rows = format_time(clean, f"%Y-%m-%dT%H:%M:%S{suffix}")
    dataset = load_dataset(rows)
    np.testing.assert_array_equal(dataset.local_time, to_unix_time(clean))
    np.testing.assert_array_equal(dataset.time, to_unix_time(clean) + 8 * 3_600)
    period = Columns(start="20240110", end=20240120)
    expected = load_dataset(clean, Columns(start="2024-01-10", end="2024-01-20"))
    np.testing.assert_array_equal(load_dataset(rows, period).source_indices, expected.source_indices)


def test_parse_time_bound_of_digits():
    assert parse_time_bound("20240501", has_dates=False) == 20_240_501
    assert parse_time_bound("1714521600000") == parse_time_bound("20240501") == 1_714_521_600
    with pytest.raises(InputError, match="'202405' is not a date"):
        parse_time_bound("202405")


@pytest.mark.parametrize("cell", ["9999-12-31", "31/12/9999", "31 Dec 9999", "99991231", "0001-01-01"])
def test_parse_dates_outside_nanosecond_range(cell):
    expected = datetime(1, 1, 1) if cell.startswith("0") else datetime(9999, 12, 31)
    assert parse_dates(pl.Series([cell]), "day-first").item() == expected


@pytest.mark.parametrize("container", ["parquet", "xlsx", "pandas", "arrow"])
def test_load_dates_outside_nanosecond_range(clean, tmp_path, container):
    rows = clean.with_columns(closes=clean["timestamp"].dt.truncate("1d").scatter(0, datetime(9999, 12, 31)))
    source = {"pandas": rows.to_pandas, "arrow": rows.to_arrow}.get(
        container, lambda: tmp_path / f"t.{container}"
    )()
    if container in ("parquet", "xlsx"):
        (rows.write_parquet if container == "parquet" else rows.write_excel)(source)
    assert load_dataset(source, Columns(keep="closes")).features["closes"].equals(rows["closes"])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("origin", ["NA", "DE", None], ["NA", "DE", None]),
        ("sales_region", ["NA", "EMEA", "APAC"], ["NA", "EMEA", "APAC"]),
        ("channel", ["NA", "web", None], [None, "web", None]),
    ],
)
def test_na_is_a_category_among_region_codes(clean, save_file, name, values, expected):
    path = save_file(clean[:198].with_columns(pl.Series(name, values * 66)))
    dataset = load_dataset(path)
    assert dataset.features[name][:3].to_list() == expected
    assert_frame_equal(dataset.schema.read_features(path), dataset.features)


def test_codes_read_as_integers_match_training(clean):
    codes = pl.Series(["02134", "00742"] * 100)
    dataset = load_dataset(clean.with_columns(postcode=codes))
    assert_frame_equal(
        dataset.schema.read_features(clean.with_columns(postcode=codes.cast(int))), dataset.features
    )


@pytest.mark.parametrize("digit_count", [0, 2])
def test_directory_files_may_differ_in_decimal_mark(clean, save_file, tmp_path, digit_count):
    later = clean[100:].with_columns(pl.col("amount").round(digit_count), balance=pl.col("balance").round())
    swap_marks = str.maketrans(",.", ".,")
    german = format_column(later, "amount", lambda value: f"{value:,.{digit_count}f}".translate(swap_marks))
    save_file(clean[:100], "a.csv")
    save_file(german.cast({"balance": pl.Int64}), "b.csv", separator=";")
    dataset = load_dataset(tmp_path)
    assert dataset.features["amount"][100:].equals(later["amount"])
    assert_frame_equal(dataset.schema.read_features(tmp_path), dataset.features)


@pytest.mark.parametrize(
    "dates",
    [
        ("01/01/2024", "02/03/2024", "02/13/2024"),
        ("01/02/2024", "02/03/2024", "02/13/2024"),
        ("24/01/13", "24/02/03", "24/02/13"),
    ],
)
def test_date_order_is_inferred_beyond_the_first_rows(clean, dates):
    rows = pl.concat([clean] * 6).with_columns(timestamp=pl.Series([dates[0]] * 1_198 + [*dates[1:]]))
    assert load_dataset(rows).time[-2] == parse_time_bound("2024-02-03")

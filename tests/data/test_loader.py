import gzip
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from qfraud.data import Columns, load_dataset
from qfraud.data.io import delimited
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.parsing import text
from qfraud.data.parsing.dates import parse_dates
from qfraud.data.parsing.numbers import parse_numbers
from qfraud.data.sources import open_table
from qfraud.data.typed_columns import restore_dtypes
from qfraud.errors import InputError


def to_csv(frame, **options):
    return frame.write_csv(**{"datetime_format": "%Y-%m-%d %H:%M:%S"} | options)


def format_amounts(frame, formatter):
    return frame.with_columns(pl.Series(name, map(formatter, frame[name])) for name in ("amount", "balance"))


def format_european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


FILE_VARIANTS = {
    "semicolons": lambda f: to_csv(f, separator=";"),
    "tabs": lambda f: to_csv(f, separator="\t"),
    "bom and crlf": lambda f: "\ufeff" + to_csv(f, line_terminator="\r\n"),
    "cr": lambda f: to_csv(f, line_terminator="\r"),
    "gzip": lambda f: gzip.compress(to_csv(f).encode()),
    "all quoted": lambda f: to_csv(f, quote_style="always"),
    "title": lambda f: "Card export\nPrinted,2024-06-01\n\n" + to_csv(f),
    "sep line": lambda f: "sep=;\n" + to_csv(f, separator=";"),
    "empty rows": lambda f: to_csv(f).replace("\n", "\n\n", 5) + ",,,,,,\n\n",
    "trailing separator": lambda f: to_csv(f).replace("\n", ",\n"),
    "decimal comma": lambda f: to_csv(format_amounts(f, format_european), separator=";"),
    "accounting": lambda f: to_csv(format_amounts(f, lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})")),
    "day first": lambda f: to_csv(f, datetime_format="%d/%m/%Y %H:%M"),
    "month first": lambda f: to_csv(f, datetime_format="%m/%d/%Y %I:%M %p"),
    "month name": lambda f: to_csv(f, datetime_format="%d %b %Y %H:%M"),
    "all digits": lambda f: to_csv(f, datetime_format="%Y%m%d%H%M%S"),
    "basic iso": lambda f: to_csv(f, datetime_format="%Y%m%dT%H%M%SZ"),
    "ctime": lambda f: to_csv(f, datetime_format="%a %b %e %H:%M:%S %Y"),
    "sas": lambda f: to_csv(f, datetime_format="%d%b%Y:%H:%M:%S"),
    "db2": lambda f: to_csv(f, datetime_format="%Y-%m-%d-%H.%M.%S"),
    "japanese": lambda f: to_csv(f, datetime_format="%Y年%m月%d日 %H:%M"),
    "reais": lambda f: to_csv(format_amounts(f, lambda v: "R$ " + format_european(v)), separator=";"),
    "kronor": lambda f: to_csv(format_amounts(f, lambda v: format_european(v) + " kr"), separator=";"),
    "unix time": lambda f: to_csv(f.with_columns(pl.col("timestamp").dt.epoch("ms"))),
    "serial dates": lambda f: to_csv(f.with_columns(pl.col("timestamp").dt.epoch("s") / 86_400 + 25_569)),
    "letter case": lambda f: to_csv(f).replace("New York", " NEW YORK.", 2).replace(",yes", ",YES", 3),
    "typeset": lambda f: to_csv(f).replace("'", "\u2019", 2).replace("ü", "u\u0308", 2),
}


def assert_datasets_equal(actual, expected):
    assert_frame_equal(actual.features, expected.features)
    np.testing.assert_array_equal(actual.is_fraud, expected.is_fraud)
    np.testing.assert_allclose(actual.time, expected.time, rtol=0, atol=1e-3)
    assert actual.ids["transaction_id"].to_list() == expected.ids["transaction_id"].to_list()


@pytest.fixture(scope="module")
def expected(clean):
    dataset = load_dataset(clean)
    assert_frame_equal(dataset.features, clean["amount", "balance", "city", "verified"])
    assert dataset.is_fraud.sum() == 20
    return dataset


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_load_file_variants(clean, expected, save_file, variant):
    path = save_file(FILE_VARIANTS[variant](clean))
    assert_datasets_equal(load_dataset(path), expected)
    assert_datasets_equal(expected.schema.load(path), expected)


def test_load_parquet_xlsx_pandas_and_directory(clean, expected, tmp_path):
    clean.write_parquet(tmp_path / "t.parquet")
    clean.write_excel(tmp_path / "t.xlsx", position="B3")
    (tmp_path / "parts").mkdir()
    clean[:120].write_csv(tmp_path / "parts/a.csv")
    clean[120:][clean.columns[::-1]].write_csv(tmp_path / "parts/b.csv")
    categorical = clean.with_columns(pl.col("timestamp").cast(pl.String).cast(pl.Categorical))
    frames = (clean.to_pandas(), clean.to_pandas().set_index("timestamp"), clean.to_arrow(), categorical)
    for source in (tmp_path / "t.parquet", tmp_path / "t.xlsx", tmp_path / "parts", *frames):
        assert_datasets_equal(load_dataset(source), expected)


def test_typed_columns_keep_their_values(clean):
    hours = pl.int_range(200) % 7
    frame = clean.with_columns(
        wait=pl.duration(hours=hours),
        fee=(hours / 4).cast(pl.Decimal(9, 2)),
        shop=hours.cast(pl.String).cast(pl.Categorical),
        items=pl.concat_list(hours),
        __index_level_0__=np.random.default_rng(0).choice(9_000, 200, replace=False),
    )
    features = load_dataset(frame).features
    assert features.columns[4:] == ["wait", "fee", "shop"]
    assert features.row(3)[4:] == (10_800, 0.75, "3")


def test_load_concatenates_sheets_with_same_header(clean, expected, tmp_path):
    def write_workbook(second):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as sheets:
            pl.DataFrame({"About": ["card payments"]}).write_excel(sheets, "Notes")
            clean[:80].write_excel(sheets, "January", position="A3")
            sheets.get_worksheet_by_name("January").write(0, 0, "Card export")
            second.write_excel(sheets, "February")
        return tmp_path / "t.xlsx"

    assert_datasets_equal(load_dataset(write_workbook(clean[80:])), expected)
    with pytest.raises(InputError, match="sheet 'February', row 6: column 'amount' contains 'oops'"):
        load_dataset(
            write_workbook(clean[80:].with_columns(clean["amount"][80:].cast(pl.String).scatter(4, "oops")))
        )


def test_load_sheet_with_time_of_day(clean, tmp_path):
    clean.with_columns(hour=pl.col("timestamp").dt.time()).write_excel(tmp_path / "t.xlsx")
    assert load_dataset(tmp_path / "t.xlsx").features["hour"][:2].to_list() == [0, 433 * 60]


@pytest.mark.parametrize(
    ("column", "pattern"),
    [
        (pl.col("amount").cast(pl.String) + " kg", "numbers"),
        (pl.col("amount").cast(pl.Int64).cast(pl.String) + " pts", "numbers"),
        (pl.col("timestamp").dt.strftime("%F %T XYZ"), "dates"),
    ],
)
def test_load_rejects_unsupported_format(clean, column, pattern):
    with pytest.raises(InputError, match=f"'odd' of The table contains {pattern} in an unsupported format"):
        load_dataset(clean.with_columns(odd=column))
    assert "odd" in load_dataset(clean.with_columns(odd=column), Columns(categories="odd")).schema.features


def test_parse_numbers_distinguishes_currencies_from_codes():
    cells = pl.Series([" $-   ", "US$5", "ZAR 6.50", "Rs. 7", "KR104", "INV 104"])
    assert parse_numbers(cells, "point").to_list() == [0, 5, 6.5, 7, None, None]


@pytest.mark.parametrize("size", [300, 1_111])
def test_load_is_independent_of_block_size(clean, save_file, monkeypatch, size):
    frame = clean[:60].with_columns(pl.col("city").str.replace("New ", 'New\n"Old"\n'))
    monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
    assert_datasets_equal(load_dataset(save_file(frame)), load_dataset(frame))


def make_long_csv(last, other="7"):
    rows = [f"{row % 13},{row % 3},{row % 5 == 0:d}" for row in range(1_500)]
    return "\n".join(["x,other,label", *rows, f"{last},{other},0"])


@pytest.mark.parametrize("last", ["1e+05", "12.5"])
def test_load_float_after_many_integers(save_file, last):
    assert load_dataset(save_file(make_long_csv(last))).features["x"][-2:].to_list() == [4, float(last)]


def test_load_reports_row_of_non_numeric_cell(save_file, qfraud):
    result = qfraud("data", "check", save_file(make_long_csv("oops")))
    assert result.exit_code == 1
    assert "row 1502: column 'x' contains 'oops'" in result.stderr


def test_load_ignores_text_in_dropped_column(save_file):
    assert load_dataset(save_file(make_long_csv("1", "oops")), Columns(drop="other")).schema.features == ["x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,label\n", "no rows"),
        ("a,b,label\n1,2,0\n3,1\n4,5,1\n6,7,0\n", "row 3, has 2 fields"),
        ('a,label\n1,0\n"2,1\n3,0\n', "inside a quoted field"),
        ("a,label\ncafé,0\nx,1\n".encode("latin-1"), "row 2, is not UTF-8"),
        (gzip.compress(b"a,label\n" + b"1,0\n2,1\n" * 999)[:-20], "corrupt or truncated"),
        (b"PAR1 and no more", "corrupt or truncated"),
        (b"PK\x03\x04 and no more", "not a readable Excel"),
        ("1.5,2.5,0\n3.5,1.5,1\n", "numbers, not a header"),
        ("shop,x,label\na,1,0\nb,2,1\nTotal,3,1\n", "row of totals"),
        ("shop,x,label\na,1,0\nb,2,1\nEnd of report,,\n", "row 4, contains only a comment"),
        ("<table>\n<tr><td>1</td></tr>", "contains HTML"),
        ('{"a":1,"label":0}\n{"a":2,"label":1}\n', "or JSON"),
        ("a,label\n1,x\n2,\n3,x\n", "all 2 labeled rows are 'x'.*`unlabelled"),
        ("x;label\n1.234;0\n2.345;1\n", "could be 1.234 or 1234"),
        ("day,x,label\n01/02/2024,1,0\n03/04/2024,2,1\n", "`date_order`"),
        (",".join(f"c{n}" for n in range(10_001)) + "\n", "the limit is 10,000"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) and "\n" not in value else "",
)
def test_load_rejects_malformed_files(save_file, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save_file(content))


def test_options_resolve_ambiguous_values(save_file):
    path = save_file("day;x;label\n01/02/2024;1.234;0\n03/04/2024;2.345;1\n")
    dataset = load_dataset(path, Columns(decimal="comma", date_order="month-first"))
    assert dataset.features["x"].to_list() == [1234, 2345]
    assert np.datetime64(int(dataset.time[0]), "s") == np.datetime64("2024-01-02")


def test_load_rejects_too_many_categories(clean, monkeypatch):
    monkeypatch.setattr(text, "MAX_CATEGORIES", 2)
    with pytest.raises(InputError, match="'city' has 3 distinct values; the limit is 2"):
        load_dataset(clean)


@given(st.integers(-(10**12), 10**12))
def test_parse_numbers_round_trip(cents):
    value = cents / 100
    plain = pl.Series([f"{value:,.2f}", f"{value:e}", f"{abs(value):.2f}{'-' * (value < 0)}"])
    assert parse_numbers(plain, "point").to_list() == [value, float(f"{value:e}"), value]
    assert parse_numbers(pl.Series([format_european(value) + " €"]), "comma").item() == value


@given(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)))
def test_parse_dates_round_trip(timestamp):
    timestamp = timestamp.replace(microsecond=0)
    formats = ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S"]
    assert set(parse_dates(pl.Series([timestamp.strftime(pattern) for pattern in formats]), "day-first")) == {
        timestamp
    }
    for pattern in [*formats, "%m/%d/%Y %I:%M:%S %p", "%Y/%m/%d %H:%M:%S.%f"]:
        order = "month-first" if pattern.startswith("%m") else "day-first"
        assert parse_dates(pl.Series([timestamp.strftime(pattern)]), order).item() == timestamp


def test_load_imports_no_model_library():
    code = (
        "import sys; from qfraud.data import load_dataset, splits; splits.split(load_dataset());"
        "assert not {'sklearn', 'scipy', 'numba', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sheets_are_matched_by_column_name(clean, expected, tmp_path):
    def write_workbook(second):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
            clean[:120].write_excel(workbook, "Q1")
            second.write_excel(workbook, "Q2")
        return tmp_path / "t.xlsx"

    reordered = clean[120:][clean.columns[::-1]].rename(str.upper)
    assert_datasets_equal(load_dataset(write_workbook(reordered)), expected)
    with pytest.raises(InputError, match=r"sheet 'Q2', .* lacks 'city'"):
        load_dataset(write_workbook(reordered.drop("CITY")))


def test_restore_dtypes(clean, save_file):
    rows = clean.with_columns(
        count=3, code=pl.lit("007"), local=pl.col("timestamp").dt.replace_time_zone("Etc/GMT+8")
    )
    table = open_table(save_file(rows.with_columns(pl.col("local").dt.strftime("%FT%T%:z"))))
    actual = restore_dtypes(CellParser(table), table.read_all())
    assert_frame_equal(actual[rows.columns], rows.cast({"count": pl.Int64}))

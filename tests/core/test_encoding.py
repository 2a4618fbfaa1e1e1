"""Encoding of frames and arrays as a matrix."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from qfraud.core.encoding import MAX_FEATURES, Encoder
from qfraud.errors import InputError

COLUMNS = {
    "text": ["b", "a", None, "b"],
    "number": [1.5, None, 3.0, 4.0],
    "flag": [True, False, None, True],
    "day": [date(1970, 1, 2), None, date(1970, 1, 1), date(1970, 1, 3)],
}
EXPECTED = [[0, 1.5, 1, 86400], [1, np.nan, 0, np.nan], [np.nan, 3, np.nan, 0], [0, 4, 1, 172800]]
FAR_DATE = datetime(9999, 12, 31)
FAR_SECONDS = (FAR_DATE - datetime(1970, 1, 1)).total_seconds()


def encode(table):
    return Encoder(table).transform(table)


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"text": pl.Categorical}),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"text": "category", "number": "Float64", "flag": "boolean"}),
        pd.DataFrame(COLUMNS).astype({"text": "string[python]", "day": "datetime64[s]"}),
        pl.DataFrame(COLUMNS).to_pandas(use_pyarrow_extension_array=True),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        np.array(list(COLUMNS.values()), dtype=object).T,
    ],
)
def test_table_types_give_equal_matrix(table):
    np.testing.assert_array_equal(encode(table), EXPECTED)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([FAR_DATE, None], "datetime64[s]", FAR_SECONDS),
        ([FAR_DATE, None], "timestamp[s][pyarrow]", FAR_SECONDS),
        ([FAR_DATE, None], object, FAR_SECONDS),
        ([FAR_DATE.date(), None], "date32[pyarrow]", FAR_SECONDS),
        (["1970-01-01 01:00:07+01:00", None], "datetime64[s, Europe/Paris]", 7),
        ([timedelta(seconds=7), None], "timedelta64[s]", 7),
        ([Decimal("1.25"), None], object, 1.25),
        ([2**40 + 1, None], "UInt64", 2**40 + 1),
        ([1.5, None], "float16", 1.5),
        ([1.5, None], "Sparse[float]", 1.5),
    ],
)
def test_pandas_column_types(values, dtype, expected):
    frame = pd.DataFrame({"value": pd.Series(values, dtype=dtype), "text": "a"})
    np.testing.assert_array_equal(encode(frame)[:, 0], [expected, np.nan])


@pytest.mark.parametrize(
    ("training", "parsed"),
    [
        (["7", "7", "12", "x"], [12.0, 7.0, 8.0]),
        (["00742", "00742", "02134"], [2134, 742, 1]),
        (["1.50", "1.50", "2"], [2.0, 1.5, 3.0]),
        (["TRUE", "TRUE", "FALSE"], [False, True, None]),
        ([str(2**60), str(2**60), str(2**60 + 1)], [2**60 + 1, 2**60, 2**60 + 2]),
    ],
)
def test_parsed_codes_match_training_text(training, parsed):
    codes = Encoder(pl.DataFrame({"code": training})).transform(pl.DataFrame({"code": parsed}))
    np.testing.assert_array_equal(codes.ravel(), [1, 0, np.nan])


def test_ambiguous_parsed_code():
    with pytest.raises(InputError, match=r"'code'.*7 matches each of \['007', '7'\]"):
        Encoder(pl.DataFrame({"code": ["007", "7"]})).transform(pl.DataFrame({"code": [7]}))


@pytest.mark.parametrize("labels", [[0, 1], [20, 10]])
def test_integer_column_labels_are_matched_by_name(labels):
    frame = pd.DataFrame([[1.0, 2.0]], columns=labels)
    encoder = Encoder(frame)
    assert encoder.transform(frame[labels[::-1]]).tolist() == [[1, 2]]
    assert encoder.transform(frame.to_numpy()).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="lacks columns"):
        encoder.transform(frame.rename(columns={labels[0]: 99}))


def test_text_in_numeric_column():
    with pytest.raises(InputError, match=r"'amount'.*row 1.*'n/a'"):
        Encoder(pl.DataFrame({"amount": [1.0]})).transform(pl.DataFrame({"amount": ["2", "n/a"]}))


def test_column_limit():
    with pytest.raises(InputError, match="limit is 10,000"):
        Encoder(np.zeros((1, MAX_FEATURES + 1)))

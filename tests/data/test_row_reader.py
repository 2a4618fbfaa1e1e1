from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from qfraud.data import load_dataset
from qfraud.data.parsing.text import normalize_id, normalize_values
from qfraud.data.row_reader import RowReader
from qfraud.errors import InputError

ROW = {"timestamp": "2024-03-01 10:00", "amount": 1.5, "balance": 2, "city": "New York", "verified": "true"}
ROW["signup"] = "2024-01-01"
VALUES = {
    "amount": [None, 7, True, "12.50", "1.234", "$1,200.00", "NA", Decimal("2.5"), np.float32(0.1)],
    "city": [None, " new york", "Atlantis", "N/A", 7.0],
    "verified": [True, 0, "Y"],
    "signup": [None, date(2023, 5, 1), "31/12/2023", 1_700_000_000],
    "timestamp": [
        "2024-03-01T10:00:00.123456Z",
        "2024-03-01T10:00:00-08:00",
        "Mar 1, 2024 10:00 PM",
        datetime(2024, 3, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
    ],
}


@pytest.fixture(scope="module")
def schema(clean):
    return load_dataset(clean.with_columns(signup=pl.col("timestamp").shuffle(seed=0))).schema


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in VALUES for value in VALUES[name]])
def test_row_equals_batch(schema, name, value):
    row, reader = ROW | {name: value}, RowReader(schema)
    (batch,) = schema.batches(pl.DataFrame({key: [item] for key, item in row.items()}))
    actual = [None if item != item else item for item in reader.read_features(row)]
    assert actual == list(batch.features.row(0))
    assert reader.read_time("timestamp", row["timestamp"]) == (batch.time[0], batch.local_time[0])


def test_row_is_matched_by_name(schema):
    reader = RowReader(schema)
    assert reader.read_features({key.upper(): value for key, value in ROW.items()}) == reader.read_features(
        ROW
    )
    with pytest.raises(InputError, match=r"lacks columns .*'balance'"):
        reader.read_features({key: value for key, value in ROW.items() if key != "balance"})


@pytest.mark.parametrize(("name", "value"), [("amount", "oops"), ("amount", [1]), ("signup", "2024-02-30")])
def test_invalid_value_is_rejected(schema, name, value):
    with pytest.raises(InputError, match=f"'{name}"):
        RowReader(schema).read_features(ROW | {name: value})


@pytest.mark.parametrize("value", [7, 7.0, " 7.0", "007", "A1 ", "NA", None])
def test_normalize_id_equals_column_version(value):
    assert normalize_id(value) == normalize_values(pl.Series([value]), is_id=True).item()

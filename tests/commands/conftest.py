import polars as pl
import pytest

from tests.tables import make_mixed_frame


@pytest.fixture
def table(tmp_path):
    frame, y = make_mixed_frame()
    frame.with_columns(is_fraud=pl.Series(y)).write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"

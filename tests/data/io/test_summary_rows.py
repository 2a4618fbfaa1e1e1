import polars as pl
import pytest

from qfraud.data import load_dataset
from qfraud.data.io import delimited
from qfraud.errors import InputError


def insert_total(rows, index, **cells):
    total = (
        rows[:index]
        .select(pl.sum("amount", "balance"))
        .with_columns(**{key: pl.lit(text) for key, text in cells.items()})
    )
    return pl.concat([rows[:index], total, rows[index:]], how="diagonal")


@pytest.mark.parametrize("index", [3, 120, 200])
@pytest.mark.parametrize("cells", [{}, {"transaction_id": "Subtotal"}, {"city": "Zürich Total"}])
def test_total_row_is_rejected_in_training_and_scoring(clean, save_file, index, cells):
    rows, schema = insert_total(clean, index, **cells), load_dataset(clean).schema
    with pytest.raises(InputError, match=f"row {index + 2}, is a row of totals"):
        load_dataset(save_file(rows))
    with pytest.raises(InputError, match=f"row {index + 1}, is a row of totals"):
        list(schema.batches(rows.drop("is_fraud")))


def test_total_of_earlier_blocks_is_rejected(clean, save_file, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 15_000)
    with pytest.raises(InputError, match="row 402, is a row of totals"):
        load_dataset(save_file(insert_total(pl.concat([clean, clean]), 400)))


def test_merchant_named_total_and_incomplete_rows_are_read(clean, save_file):
    index = pl.int_range(200)
    rows = clean.select(
        merchant=pl.when(index % 9 == 0).then(pl.lit("Total")).otherwise(pl.lit("Shell")),
        city=pl.when(index % 4 > 0).then("city"),
        item_count=index % 3 + 1,
        is_fraud="is_fraud",
    )
    assert len(load_dataset(save_file(rows))) == 200

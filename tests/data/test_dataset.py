import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data import Columns, load_dataset
from qfraud.data.duplicates import find_duplicate_rows
from qfraud.errors import InputError

VALUES = st.sampled_from([None, 0.0, 1.0, 2.5])


@given(st.lists(st.tuples(VALUES, VALUES, VALUES), min_size=1, max_size=30))
def test_duplicate_rows_match_brute_force(rows):
    wide_rows = [(a, a, b, b, c, a) for a, b, c in rows]
    columns = [pl.Series(column, dtype=pl.Float64) for column in zip(*wide_rows, strict=True)]
    assert find_duplicate_rows(columns).tolist() == [rows.index(row) for row in rows]


@pytest.mark.parametrize("drop", [(), ("city", "verified")])
def test_subsets_equal_take(clean, drop):
    dataset = load_dataset(clean, Columns(drop=drop))
    split_indices = [np.arange(0, 200, 3), np.arange(1, 200, 3)]
    expected = [dataset.take(indices) for indices in split_indices]
    for consume in (False, True):
        for actual, subset in zip(
            dataset.take_subsets(split_indices, consume=consume), expected, strict=True
        ):
            assert actual.features.equals(subset.features)
            np.testing.assert_array_equal(actual.time, subset.time)
        assert (dataset.features.width == 0) == consume


@pytest.fixture
def wide_rows(clean):
    return clean.hstack(pl.DataFrame(np.random.default_rng(0).normal(size=(200, 20))))


def test_batches_parse_only_used_features(wide_rows, save_file):
    dataset = load_dataset(wide_rows)
    path = save_file(wide_rows.with_columns(city=None, balance=pl.lit("oops")))
    (batch,) = dataset.schema.batches(path, used_features=["column_7"])
    assert batch.features.schema == dataset.features.schema
    assert batch.features["column_7"].equals(dataset.features["column_7"])
    assert batch.features["balance"].null_count() == 200
    np.testing.assert_array_equal(batch.amount, dataset.amount)


@pytest.mark.parametrize("change", [lambda line: line + ",1", lambda line: line.rsplit(",", 1)[0]])
def test_projected_read_rejects_ragged_row(wide_rows, save_file, change):
    lines = pl.concat([wide_rows.drop("city")] * 8).write_csv().splitlines()
    lines[1_500] = change(lines[1_500])
    schema = load_dataset(wide_rows.drop("city")).schema
    with pytest.raises(InputError, match=r"row 1501, has 2[57] fields"):
        list(schema.batches(save_file("\n".join(lines)), used_features=["column_7"]))

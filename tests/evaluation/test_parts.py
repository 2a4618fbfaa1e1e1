from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from qfraud.data import load_dataset
from qfraud.errors import InputError
from qfraud.evaluation.fingerprints import compute_data_fingerprint, compute_row_fingerprints, hash_columns
from qfraud.evaluation.parts import pair_datasets, split_dataset
from tests.evaluation.support import load_ledger, make_ledger


def make_categorical_frame(seed, has_ids):
    """Return rows with so few distinct values that separate rows are often equal."""
    generator = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {"shop": generator.choice(list("abc"), 500), "is_fraud": generator.random(500) < 0.2}
    )
    return frame.with_columns(transaction_id=pl.int_range(500) + 500 * seed) if has_ids else frame


def test_split_merges_duplicates_on_one_side():
    data_split = split_dataset(load_ledger(pl.concat([make_ledger(500)] * 3)))
    assert not set(data_split.train.ids["ref"]) & set(data_split.test.ids["ref"])
    assert (data_split.train.weight == 3).all() and len(data_split.train) * 3 + len(data_split.test) == 1500


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_pair_excludes_training_rows_in_any_order_and_format(suffix, tmp_path):
    frame = make_ledger(500).with_columns(noise=pl.when(pl.col("risk") > 0).then("noise"))
    train, path = load_ledger(frame[:400]), tmp_path / f"test.{suffix}"
    revised = frame[300:].reverse().with_columns(pl.col("fraud").shuffle(0), ref="X" + pl.col("ref"))
    getattr(revised.cast({"risk": pl.Float32}) if suffix == "parquet" else revised, f"write_{suffix}")(path)
    data_split = pair_datasets(train, train.schema.load(path))
    assert data_split.metadata["test_rows_in_training"] == 100 and data_split.is_time_ordered
    assert sorted(data_split.test.ids["ref"]) == ("X" + frame["ref"][400:]).to_list()
    assert len(data_split.concatenate_sources()) == 500


@pytest.mark.parametrize("has_ids", [True, False])
def test_chance_matches_are_not_training_rows(has_ids):
    train = load_dataset(make_categorical_frame(0, has_ids))
    _, excluded_count = compute_row_fingerprints(train).exclude_rows(
        train.schema.load(make_categorical_frame(1, has_ids))
    )
    assert excluded_count == 0
    with pytest.raises(InputError, match="All 500 rows were used in training"):
        pair_datasets(train, train.schema.load(make_categorical_frame(0, has_ids)))


def test_sample_excludes_whole_period_of_its_source_only():
    dataset = load_ledger(make_ledger(500))
    sample = replace(dataset.take(np.arange(0, 300, 3)), weight=np.full(100, 3.0))
    fingerprints = compute_row_fingerprints(sample).mark_as_sample(sample)
    assert (
        fingerprints.exclude_rows(load_ledger(pl.concat([make_ledger(500)[:1], make_ledger(500, 1)])))[1] == 1
    )
    remaining, _ = fingerprints.exclude_rows(dataset)
    assert 302 < remaining.source_indices.min() < 400 and remaining.source_indices.max() == 499


def test_row_hashes_are_pinned():
    columns = [pl.Series(["web", None]), pl.Series([1.5, None]), pl.Series([7, None])]
    assert hash_columns(columns).tolist() == [4270344493675419947, 4462831849908119109]


def test_data_fingerprint_changes_with_any_value():
    frame = make_ledger(300)
    variants = [
        frame,
        frame[1:],
        *(frame.with_columns(frame[name].scatter(7, frame[name][0] * 2)) for name in ("risk", "shop")),
    ]
    fingerprints = [
        compute_data_fingerprint(load_ledger(variant)) for variant in [*variants, make_ledger(300)]
    ]
    assert len(set(fingerprints)) == 4 and fingerprints[0] == fingerprints[-1]

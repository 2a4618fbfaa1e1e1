"""Detection of duplicate rows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

_PREFILTER_COLUMN_COUNT = 3
_MAX_RANKED_COLUMN_COUNT = 100
_SAMPLE_SIZE = 1_000
_MAX_CHANCE_DUPLICATE_FRACTION = 0.01
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_duplicate_rows(columns: Sequence[pl.Series], ids: Sequence[pl.Series] = ()) -> np.ndarray:
    """Find duplicate rows by hash.

    The columns of highest cardinality are hashed first, and the others only for rows that collide on those.

    Args:
        columns: Columns to compare.
        ids: Id columns. One that differs in every row is ignored if `columns` vary so much that two separate
            records are unlikely to be equal in all of them.

    Returns:
        For each row, the index of the first row that equals it.
    """
    row_count = len(columns[0])
    row_ids = [column for column in ids if estimate_cardinality(column) > row_count / 2]
    columns = [*(column for column in ids if not any(column is other for other in row_ids)), *columns]
    cardinalities: list[float] = []
    for column in columns[:_MAX_RANKED_COLUMN_COUNT]:
        cardinalities.append(estimate_cardinality(column))
        if (
            math.prod(sorted(cardinalities)[-_PREFILTER_COLUMN_COUNT:])
            > row_count**2 / _MAX_CHANCE_DUPLICATE_FRACTION
        ):
            break  # these columns already separate all distinct rows
    ranked = [columns[index] for index in np.argsort(cardinalities)[::-1]] + columns[len(cardinalities) :]
    if sum(map(math.log, cardinalities)) < math.log(row_count / _MAX_CHANCE_DUPLICATE_FRACTION):
        ranked = row_ids + ranked
    partial_hashes = _hash_rows(ranked[:_PREFILTER_COLUMN_COUNT], np.zeros(row_count, dtype=np.uint64))
    first_indices, sorted_hashes = np.arange(row_count), np.sort(partial_hashes)
    repeated = pl.Series(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]])
    if len(repeated):
        candidate_indices = pl.Series(partial_hashes).is_in(repeated.implode()).arg_true()
        remaining = (column.gather(candidate_indices) for column in ranked[_PREFILTER_COLUMN_COUNT:])
        distinct, codes = np.unique(
            _hash_rows(remaining, partial_hashes[candidate_indices]), return_inverse=True
        )
        first_indices[candidate_indices] = candidate_indices.to_numpy()[
            find_first_indices(codes, len(distinct))
        ]
    return first_indices


def find_first_indices(codes: np.ndarray, code_count: int) -> np.ndarray:
    """Find the first occurrence of each element.

    Args:
        codes: Non-negative integers.
        code_count: Exclusive upper bound of `codes`.

    Returns:
        For each element, the first index with the same code.
    """
    first_indices = np.full(code_count, len(codes))
    np.minimum.at(first_indices, codes, np.arange(len(codes)))
    return first_indices[codes]


def estimate_cardinality(column: pl.Series) -> float:
    """Estimate a column's effective number of values from a sample.

    Args:
        column: Column of any type.

    Returns:
        The inverse of the probability that two rows are equal; the row count if no sampled rows are.
    """
    indices = np.random.default_rng(0).choice(len(column), min(len(column), _SAMPLE_SIZE), replace=False)
    counts = np.unique(column.gather(np.sort(indices)).hash().to_numpy(), return_counts=True)[1]
    collision_count = int(counts @ (counts - 1))
    return len(indices) * (len(indices) - 1) / collision_count if collision_count else len(column)


def _hash_rows(columns: Iterable[pl.Series], hashes: np.ndarray) -> np.ndarray:
    """Mix columns into row hashes one at a time; `hash_rows` would copy a chunked frame."""
    for column in columns:
        hashes = (hashes ^ (hashes >> np.uint64(29))) * _HASH_MULTIPLIER + column.hash().to_numpy()
    return hashes

"""Inference of the entity column: the customer, card or case that several rows share."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from qfraud.data.columns import normalize_name
from qfraud.data.parsing.text import encode_entities

# In order of preference. A party that pays comes before one that is paid.
_OWNER_NAMES = (
    "customer|cust|client|user|member|patient|claimant|applicant|borrower|person|(card|policy|account)?holder",
    "account|acct|card|cc|pan|iban|policy|claim|case|employee|sender|payer|nameorig|wallet|msisdn",
)
_COUNTERPARTY_NAMES = "device|merchant|vendor|supplier|provider|terminal|counterparty"
_NAME_SUFFIX = "(id|uuid|guid|number|no|nr|num|key|ref|code|name|hash)?"
_MIN_ENTITY_COUNT = 20
_MIN_REPEATED_FRACTION = 0.05
_MAX_ENTITY_FRACTION = 0.25
# An id with any name is an entity if the labels of its rows have this intraclass correlation.
_MIN_LABEL_CORRELATION = 0.5
_ATTRIBUTE_ROW_COUNT, _ATTRIBUTE_COLUMN_COUNT, _MIN_ATTRIBUTE_VALUE_COUNT = 2_000, 50, 10


def encode_groups(column: pl.Series) -> np.ndarray:
    """Encode entity ids as group numbers.

    Args:
        column: Entity ids.

    Returns:
        A non-negative integer per row. Each row without an id forms its own group.
    """
    codes = encode_entities(column.alias("")).fill_null(-1).to_numpy()
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def is_named_as_owner(name: str) -> bool:
    """Test whether a name denotes a customer, account or similar.

    Args:
        name: Column name.

    Returns:
        True for names such as `customer`, `card_number` or `user_id`.
    """
    return _rank_name(name) < len(_OWNER_NAMES)


def infer_entity_column(
    ids: pl.DataFrame, features: pl.DataFrame, is_fraud: np.ndarray, mask: np.ndarray
) -> pl.Series | None:
    """Find the repeated id whose rows must not be divided between training and test.

    Args:
        ids: Id columns.
        features: Parsed features. Text that is named as a customer, account or similar counts as an id.
            Numbers with such a name, and other text with an attribute such as an age, must also determine
            the label.
        is_fraud: Labels.
        mask: The rows to consider.

    Returns:
        The column that determines the label most, if one does, else the best named one; or None.
    """
    owner_rank = len(_OWNER_NAMES)
    owners = [column for column in features if is_named_as_owner(column.name)]
    candidates = {column.name: column for column in (*owners, *_find_texts_with_attributes(features), *ids)}
    priorities = {}
    for column in candidates.values():
        rank = _rank_name(column.name)
        # In a sparse sample of a large table, even a customer id rarely repeats.
        max_entity_count = mask.sum() - 1 if rank < owner_rank else (1 - _MIN_REPEATED_FRACTION) * mask.sum()
        if column.dtype.is_nested() or column.filter(mask).n_unique() > max_entity_count:
            continue
        groups = encode_groups(column)[mask]
        sizes = np.bincount(groups)
        entity_count = np.count_nonzero(sizes)
        is_repeated = _MIN_ENTITY_COUNT <= entity_count <= max_entity_count
        if is_repeated and sizes.max() <= _MAX_ENTITY_FRACTION * len(groups):
            correlation = _compute_label_correlation(groups, sizes, is_fraud[mask])
            if correlation >= _MIN_LABEL_CORRELATION:
                priorities[column.name] = (-round(correlation, 1), entity_count)
            elif rank <= owner_rank and (
                column.name in ids or (rank < owner_rank and column.dtype == pl.String)
            ):
                priorities[column.name] = (rank, entity_count)
    return candidates[min(priorities, key=priorities.__getitem__)] if priorities else None


def _find_texts_with_attributes(features: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield the text features on whose value a numeric feature depends entirely, as an age on a person."""
    texts = [column for column in features if column.dtype == pl.String]
    numbers = [column for column in features if column.dtype == pl.Float64][:_ATTRIBUTE_COLUMN_COUNT]
    if not (texts and numbers):
        return
    matrix = np.nan_to_num([column.head(_ATTRIBUTE_ROW_COUNT).to_numpy() for column in numbers])
    for column in texts:
        hashes = column.head(_ATTRIBUTE_ROW_COUNT).hash().to_numpy()
        _, first_indices, codes = np.unique(hashes, return_index=True, return_inverse=True)
        if _MIN_ENTITY_COUNT <= len(first_indices) <= len(hashes) - _MIN_ENTITY_COUNT:
            attributes = matrix[(matrix == matrix[:, first_indices[codes]]).all(axis=1)]
            if any(len(np.unique(values)) >= _MIN_ATTRIBUTE_VALUE_COUNT for values in attributes):
                yield column


def _rank_name(name: str) -> int:
    """Return the index of the first name pattern that matches, or the number of patterns."""
    patterns = (*_OWNER_NAMES, _COUNTERPARTY_NAMES)
    matches = (re.fullmatch(f"(id)?({pattern}){_NAME_SUFFIX}", normalize_name(name)) for pattern in patterns)
    return next((index for index, match in enumerate(matches) if match), len(patterns))


def _compute_label_correlation(groups: np.ndarray, sizes: np.ndarray, is_fraud: np.ndarray) -> float:
    """Compute the correlation of the labels of two rows of one group."""
    fraud_counts = np.bincount(groups[is_fraud], minlength=len(sizes))
    if not (pair_count := fraud_counts @ (sizes - 1)) or is_fraud.all():
        return 0.0
    fraud_rate = is_fraud.mean()
    return float((fraud_counts @ (fraud_counts - 1) / pair_count - fraud_rate) / (1 - fraud_rate))

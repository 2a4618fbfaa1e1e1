"""Parsed rows drawn from partitions, with inverse-probability weights."""

from dataclasses import dataclass

import polars as pl

from qfraud.data import Dataset
from qfraud.data.columns import match_names
from qfraud.partitioned.partitions import GatheredTable


@dataclass(frozen=True)
class WeightedSample:
    """A sample that represents all rows of its source.

    Attributes:
        dataset: The rows, with weights divided by their inclusion probabilities.
        groups: The unparsed group column, whose values (unlike group codes) agree between samples.
    """

    dataset: Dataset
    groups: pl.Series | None


def make_sample(dataset: Dataset, table: GatheredTable) -> WeightedSample:
    """Pair weighted rows with their unparsed group column.

    Args:
        dataset: The rows parsed from `table`, with inverse-probability weights.
        table: The drawn rows.

    Returns:
        The sample.
    """
    group = match_names(list(filter(None, [dataset.schema.group])), table.names)
    groups = (
        next(table.iter_blocks([*group.values()])).to_series().alias("").gather(dataset.source_indices)
        if group
        else None
    )
    return WeightedSample(dataset, groups)

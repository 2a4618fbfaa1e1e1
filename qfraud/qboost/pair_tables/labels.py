"""Pair tables labeled in the input's units, for plots."""

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.expressions import Binned, Column, Lookup
from qfraud.qboost.pair_tables.tables import PairTable, PairTables


def label_table(tables: PairTables, index: int, weight: float, encoder: Encoder) -> PairTable:
    """Label one table.

    Args:
        tables: The fitted tables.
        index: The table's index.
        weight: Its weight.
        encoder: The encoder of the input columns.

    Returns:
        The weighted table, without unreachable bins.
    """
    first, second = (tables.axes[axis_index] for axis_index in tables.pairs[index])
    rows, columns = _label_bins(first, encoder), _label_bins(second, encoder)
    cells = tables.tables[index].reshape(BIN_COUNT, BIN_COUNT)[np.ix_(list(rows), list(columns))]
    values, row_name = cells * (tables.scale * weight), first.format_name(encoder.names)
    if first is second:
        return PairTable(row_name, "", list(rows.values()), [""], values.diagonal()[:, None])
    return PairTable(
        row_name, second.format_name(encoder.names), list(rows.values()), list(columns.values()), values
    )


def _label_bins(axis: Binned, encoder: Encoder) -> dict[int, str]:
    """Return the label of each reachable bin."""
    match axis.operand:
        case Column(index) if (categories := encoder.categories[index]) is not None:
            labels = categories
        case Lookup((Binned() as first, Binned() as second), keys) if axis.is_category:
            first_labels, second_labels = _label_bins(first, encoder), _label_bins(second, encoder)
            labels = [f"{first_labels[left]} & {second_labels[right]}" for left, right in keys]
        case _:
            edges = [f"{edge:.4g}" if abs(edge) < 1e4 else f"{edge:,.0f}" for edge in axis.edges]
            labels = [f"< {edges[0]}", *(f"≥ {edge}" for edge in edges)] if edges else ["any"]
    if len(labels) >= axis.bin_count:
        labels = [*labels[: axis.bin_count - 2], "(other)"]
    return ({} if axis.missing_bin else {0: "missing"}) | dict(enumerate(labels, 1))

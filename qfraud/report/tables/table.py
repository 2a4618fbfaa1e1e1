"""A table of formatted results, shared by the terminal output and the HTML report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

UNDEFINED = "n/a"
METRIC_LABELS = {
    "average_precision": "AP",
    "roc_auc": "ROC AUC",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


@dataclass(frozen=True)
class ResultTable:
    """A titled table of results.

    Attributes:
        title: The heading; may be empty.
        header: Column titles; may be empty.
        rows: Cells, as text or numbers; may be empty.
        note: Text shown after the rows.
    """

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    note: str = ""

    def format_cells(self) -> list[list[str]]:
        """Format the cells.

        Returns:
            The rows as text: integers with thousands separators, floats with three decimals.
        """
        return [[_format_cell(value) for value in row] for row in self.rows]

    def find_numeric_columns(self) -> list[bool]:
        """Find the columns that are right-aligned.

        Returns:
            For each column, whether it is numeric. The first column and headerless tables never are.
        """
        columns = zip(*self.format_cells(), strict=True)
        return [
            bool(self.header) and index > 0 and all(map(_is_numeric, column))
            for index, column in enumerate(columns)
        ]


def format_number(value: float | None, spec: str = ".3f") -> str:
    """Format a number.

    Args:
        value: The number.
        spec: A format specification.

    Returns:
        The text, or "n/a" if `value` is None or not finite.
    """
    return UNDEFINED if value is None or not math.isfinite(value) else format(value, spec)


def format_count(value: float | None) -> str:
    """Format a count.

    Args:
        value: The count, which is fractional if rows are weighted.

    Returns:
        The rounded count with thousands separators, or "n/a".
    """
    return format_number(value, ",.0f")


def format_duration(value: float) -> str:
    """Format a duration.

    Args:
        value: The duration in seconds.

    Returns:
        Text in milliseconds below one second, else in seconds.
    """
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:,.1f} s"


def build_metrics_table(
    title: str, metrics_by_model: Mapping[str, Mapping[str, Any]], note: str = ""
) -> ResultTable:
    """Build a table with one row per model.

    Args:
        title: The table's title.
        metrics_by_model: Metrics under their JSON keys, by model name.
        note: Text shown after the rows.

    Returns:
        A table with a column for each standard metric that any model has.
    """
    keys = [key for key in METRIC_LABELS if any(key in metrics for metrics in metrics_by_model.values())]
    rows = [[name, *(metrics.get(key, "") for key in keys)] for name, metrics in metrics_by_model.items()]
    return ResultTable(title, ["", *(METRIC_LABELS[key] for key in keys)], rows, note)


def _format_cell(value: Any) -> str:
    """Format text, a Boolean, an integer or a float."""
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,}" if hasattr(value, "__index__") else format_number(value)


def _is_numeric(cell: str) -> bool:
    """Return whether a formatted cell is empty, undefined or starts with a number."""
    return cell in ("", UNDEFINED) or cell.lstrip("+-<")[:1].isdigit()

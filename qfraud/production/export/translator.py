"""Translation of QBoost's weighted tables to the operations of an export backend."""

from collections.abc import Sequence
from math import prod

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.data.parsing.dates import SECONDS_PER_DAY
from qfraud.data.parsing.text import CategoryNormalizer
from qfraud.data.schema import ColumnSchema
from qfraud.production.export.backend import ExportBackend
from qfraud.qboost.features.expressions import Binned, Column, Comparison, Expression, Lookup, Projection
from qfraud.qboost.pair_tables.tables import WeightedTables

# A lookup whose keys fill at least this fraction of all combinations is written as a dense array.
_MIN_DENSE_FRACTION = 0.25


class Translator:
    """Emits each expression of a model once.

    Args:
        backend: The export format.
        encoder: The model's columns and categories.
        schema: How a detector reads its columns, or None for a classifier alone.
    """

    def __init__(self, backend: ExportBackend, encoder: Encoder, schema: ColumnSchema | None) -> None:
        self._backend, self._encoder, self._schema = backend, encoder, schema
        self._numbers: dict[Expression, str] = {}
        self._bins: dict[Binned, str] = {}
        self._key_positions: dict[tuple[str, bytes], str] = {}
        self._combined_indices: dict[tuple[Expression, ...], str] = {}
        # Every column is an input, used or not, so that the interface does not depend on the fit.
        self._columns = [self._read_column(index) for index in range(len(encoder.names))]

    def translate(self, model: WeightedTables, margin_offset: float) -> bytes:
        """Translate a model.

        Args:
            model: The tables.
            margin_offset: A constant that is added to the model's log-odds.

        Returns:
            The content of the exported file.
        """
        terms = []
        for pair, cells in zip(model.pairs, model.cells, strict=True):
            first, second = (model.axes[index] for index in pair)
            reachable = cells[: first.bin_count, : second.bin_count]
            axes, values = (
                ((first,), reachable.diagonal()) if first is second else ((first, second), reachable)
            )
            terms.append(self._backend.gather(values.ravel(), self._combine_indices(axes)))
        return self._backend.serialize(terms, model.intercept + margin_offset)

    def _read_column(self, index: int) -> str:
        """A number, or for a text column its code plus 1."""
        backend, schema = self._backend, self._schema
        name, categories = self._encoder.names[index], self._encoder.categories[index]
        if categories is not None:
            normalizer = None if schema is None else schema.normalizers.get(name)
            return backend.read_category(
                name, _index_spellings(categories, normalizer), normalizer is not None
            )
        if schema is not None and schema.time is not None and name in schema.date_differences:
            seconds = backend.subtract(
                backend.read_time(schema.time), backend.read_time(schema.date_differences[name])
            )
            return backend.divide(seconds, backend.add_constant(float(SECONDS_PER_DAY)))
        is_date = schema is not None and schema.kinds.get(name) == "date"
        return backend.read_time(name) if is_date else backend.read_number(name)

    def _emit_number(self, expression: Expression) -> str:
        if expression not in self._numbers:
            self._numbers[expression] = self._emit_uncached_number(expression)
        return self._numbers[expression]

    def _emit_uncached_number(self, expression: Expression) -> str:
        if table := self._tabulate(expression):
            return self._backend.gather(*table)
        operands = [self._emit_number(operand) for operand in expression.get_operands()]
        match expression:
            case Column(index):
                return self._columns[index]
            case Comparison(is_ratio=is_ratio):
                return self._backend.divide(*operands) if is_ratio else self._backend.subtract(*operands)
            case Projection():
                return self._backend.project(operands, expression)
        raise NotImplementedError(type(expression).__name__)

    def _emit_index(self, expression: Expression) -> str:
        """The bin of a `Binned`, or the code plus 1 of a text column."""
        if isinstance(expression, Column):
            return self._columns[expression.index]
        assert isinstance(expression, Binned)
        if expression not in self._bins:
            if table := self._tabulate(expression.operand):  # the constants are binned now, which is shorter
                values, index = table
                bins = np.where(
                    np.isnan(values),
                    expression.missing_bin,
                    1 + np.searchsorted(expression.edges, values, "right"),
                )
                self._bins[expression] = self._backend.gather(bins, index)
            else:
                self._bins[expression] = self._backend.find_bin(
                    self._emit_number(expression.operand), expression
                )
        return self._bins[expression]

    def _count_indices(self, expression: Expression) -> int:
        """The number of values of `_emit_index`, or 0 if the expression is a number."""
        match expression:
            case Binned():
                return expression.bin_count
            case Column(index) if (categories := self._encoder.categories[index]) is not None:
                return len(categories) + 1
        return 0

    def _combine_indices(self, expressions: tuple[Expression, ...]) -> str:
        """The row-major index of the combination of the expressions' indices."""
        if expressions not in self._combined_indices:
            indices = list(map(self._emit_index, expressions))
            sizes = list(map(self._count_indices, expressions))
            strides = [prod(sizes[position + 1 :]) for position in range(len(sizes))]
            self._combined_indices[expressions] = (
                indices[0] if len(indices) == 1 else self._backend.combine_indices(indices, strides)
            )
        return self._combined_indices[expressions]

    def _tabulate(self, expression: Expression) -> tuple[np.ndarray, str] | None:
        """A constant array and the index into it that give the expression's value, if it has that form."""
        if isinstance(expression, Lookup):
            return self._tabulate_lookup(expression)
        if not (count := self._count_indices(expression)):
            return None
        is_column = isinstance(expression, Column)
        values = np.r_[np.nan, np.arange(count - 1)] if is_column else np.arange(count, dtype=float)
        return values, self._emit_index(expression)

    def _tabulate_lookup(self, lookup: Lookup) -> tuple[np.ndarray, str]:
        sizes = list(map(self._count_indices, lookup.operands))
        offsets = [int(isinstance(operand, Column)) for operand in lookup.operands]
        keys = np.ravel_multi_index(tuple((lookup.keys.astype(np.int64) + offsets).T), sizes)
        combined = self._combine_indices(lookup.operands)
        if len(keys) >= _MIN_DENSE_FRACTION * prod(sizes):
            values = np.full(prod(sizes), lookup.default)
            values[keys] = lookup.values
            return values, combined
        if (cache_key := (combined, keys.tobytes())) not in self._key_positions:
            self._key_positions[cache_key] = self._backend.find_key(combined, keys)
        return np.r_[lookup.default, lookup.values], self._key_positions[cache_key]


def _index_spellings(categories: Sequence[str], normalizer: CategoryNormalizer | None) -> dict[str, int]:
    """Each category, and its common other spellings that `normalizer` accepts -> its code plus 1."""
    index_by_category = {category: code + 1 for code, category in enumerate(categories)}
    if normalizer is None:
        return index_by_category
    spellings = [*categories, *normalizer.category_by_key, "true", "false", "yes", "no"]
    spellings += [f"{spelling}.0" for spelling in spellings if spelling.isdecimal()]
    variants = (change_case(text) for text in spellings for change_case in (str.lower, str.upper, str.title))
    return index_by_category | {
        variant: index_by_category[category]
        for variant in dict.fromkeys(variants)
        if (category := normalizer.normalize_value(variant)) in index_by_category
    }

"""Export to one SQL query."""

import csv
import string
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import numpy as np

from qfraud.production.export.constants import PRODUCER_NAME, RENAMED_SCORE_COLUMN, SCORE_COLUMN
from qfraud.production.export.dialects import SOURCE_ALIAS, Dialect, quote_identifier
from qfraud.qboost.features.expressions import Binned, Projection

_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MAX_CASE_BRANCHES = 32
_MAX_MARGIN = "700"  # beyond this, exp raises an error in PostgreSQL
_TERMS_PER_GROUP = 50  # databases limit the depth of an expression


class SqlBackend:
    """An `ExportBackend` whose results are columns of nested subqueries. NULL is the missing number.

    Args:
        dialect: The database's syntax.
        table: The name of the table to score. Dots separate its schema, except within double quotes.
    """

    def __init__(self, dialect: Dialect, table: str) -> None:
        self._dialect = dialect
        self._table = ".".join(map(quote_identifier, next(csv.reader([table], delimiter=".")) or [""]))
        self._input_columns: dict[str, str] = {}
        self._layers: dict[int, list[str]] = defaultdict(list)
        self._layer_by_result: dict[str, int] = {}

    def read_number(self, column: str) -> str:
        """Implement `ExportBackend.read_number`."""
        source = self._refer_to(column)
        missing = " ".join(f"WHEN '{marker}' THEN NULL" for marker in ("", "nan", "na", "null"))
        return self._define(
            f"CASE lower(CAST({source} AS TEXT)) WHEN 'true' THEN 1 WHEN 'false' THEN 0 {missing} "
            f"ELSE {self._dialect.cast_number(source)} END"
        )

    def read_time(self, column: str) -> str:
        """Implement `ExportBackend.read_time`."""
        return self._define(self._dialect.convert_time(self._refer_to(column)))

    def read_category(self, column: str, index_by_text: dict[str, int], ignore_case: bool) -> str:
        """Implement `ExportBackend.read_category`."""
        text = f"CAST({self._refer_to(column)} AS TEXT)"
        index_by_text = {key: index for key, index in index_by_text.items() if "\0" not in key}
        if ignore_case:
            entries = {
                (key.strip(" ").translate(_ASCII_LOWERCASE), index): None
                for key, index in index_by_text.items()
            }
            if len(folded := dict(entries.keys())) == len(entries):  # no two categories coincide
                text, index_by_text = self._dialect.lower_ascii(f"trim({text})"), folded
        return self._look_up(self._define(text), index_by_text)

    def add_constant(self, value: float) -> str:
        """Implement `ExportBackend.add_constant`."""
        return self._define(f"CAST({_format_float(value)} AS {self._dialect.float_type})")

    def subtract(self, left: str, right: str) -> str:
        """Implement `ExportBackend.subtract`."""
        return self._define(self._dialect.replace_nan(f"{left} - {right}"), left, right)

    def divide(self, left: str, right: str) -> str:
        """Implement `ExportBackend.divide`."""
        # Division by zero is an error in PostgreSQL and NULL in SQLite. atan2 gives the zero's sign.
        infinity = f"CAST('{self._dialect.infinity}' AS {self._dialect.float_type})"
        quotient = (
            f"CASE WHEN {right} = 0 THEN {left} * {infinity} * atan2({right}, -1) ELSE {left} / {right} END"
        )
        return self._define(self._dialect.replace_nan(quotient), left, right)

    def project(self, operands: Sequence[str], projection: Projection) -> str:
        """Implement `ExportBackend.project`."""
        parameters = np.column_stack(
            [projection.low, projection.high, projection.centers, projection.coefficients]
        )
        terms = []
        for operand, row in zip(operands, parameters, strict=True):
            low, high, center, coefficient = map(_format_float, row)
            terms.append(f"COALESCE({coefficient} * ({_clip(operand, low, high)} - {center}), 0)")
        return self._define(" + ".join(terms), *operands)

    def find_bin(self, operand: str, binned: Binned) -> str:
        """Implement `ExportBackend.find_bin`."""
        branches = "".join(
            f"WHEN {operand} < {_format_float(edge)} THEN {index} "
            for index, edge in enumerate(binned.edges, 1)
        )
        missing_branch = f"WHEN {operand} IS NULL THEN {binned.missing_bin}"
        return self._define(f"CASE {missing_branch} {branches}ELSE {binned.bin_count - 1} END", operand)

    def combine_indices(self, indices: Sequence[str], strides: Sequence[int]) -> str:
        """Implement `ExportBackend.combine_indices`."""
        terms = (
            f"CAST({index} AS BIGINT) * {stride}" for index, stride in zip(indices, strides, strict=True)
        )
        return self._define(" + ".join(terms), *indices)

    def find_key(self, key: str, keys: np.ndarray) -> str:
        """Implement `ExportBackend.find_key`."""
        return self._look_up(key, {value: position for position, value in enumerate(keys.tolist(), 1)})

    def gather(self, array: np.ndarray, index: str) -> str:
        """Implement `ExportBackend.gather`."""
        numerals = [
            str(value).replace("nan", "NaN").replace("inf", self._dialect.infinity) for value in array
        ]
        element_type = self._dialect.float_type if array.dtype.kind == "f" else "BIGINT"
        element = self._dialect.gather(numerals, element_type, index)
        return self._define(self._dialect.replace_nan(element) if "NaN" in numerals else element, index)

    def serialize(self, terms: Sequence[str], intercept: float) -> bytes:
        """Implement `ExportBackend.serialize`."""
        groups = (f"({' + '.join(group)})" for group in batched(terms, _TERMS_PER_GROUP, strict=False))
        margin = self._define(" + ".join([*groups, _format_float(intercept)]), *terms)
        score = f"1 / (1 + exp(-{_clip(margin, f'-{_MAX_MARGIN}', _MAX_MARGIN)}))"
        columns = f"{SOURCE_ALIAS}.*"
        if any(name.lower() == SCORE_COLUMN for name in self._input_columns):
            columns = ", ".join(
                f"{source} AS {RENAMED_SCORE_COLUMN}" if name.lower() == SCORE_COLUMN else source
                for name, source in self._input_columns.items()
            )
        layers = [self._layers[number] for number in sorted(self._layers)]
        query = self._dialect.format_query(self._table, columns, layers, score)
        return f"{query}\n/* {PRODUCER_NAME} */\n".encode()

    def _refer_to(self, column: str) -> str:
        return self._input_columns.setdefault(column, f"{SOURCE_ALIAS}.{quote_identifier(column)}")

    def _define(self, expression: str, *operands: str) -> str:
        """Name an expression, in the first layer after those of its operands."""
        name = f"qfraud_{len(self._layer_by_result)}"
        layer = self._layer_by_result[name] = 1 + max(
            map(self._layer_by_result.__getitem__, operands), default=-1
        )
        self._layers[layer].append(f"{expression} AS {name}")
        return name

    def _look_up(self, key: str, index_by_key: dict[str, int] | dict[int, int]) -> str:
        if len(index_by_key) > _MAX_CASE_BRANCHES:
            return self._define(f"COALESCE({self._dialect.look_up(key, index_by_key)}, 0)", key)
        branches = "".join(
            f"WHEN {self._dialect.format_key(value)} THEN {index} " for value, index in index_by_key.items()
        )
        return self._define(f"CASE {key} {branches}ELSE 0 END" if branches else "0", key)


def _clip(operand: str, low: str, high: str) -> str:
    return f"CASE WHEN {operand} < {low} THEN {low} WHEN {operand} > {high} THEN {high} ELSE {operand} END"


def _format_float(value: float) -> str:
    """The shortest numeral that reads back exactly. Without an exponent, DuckDB would read a decimal."""
    return np.format_float_scientific(float(value), trim="0")

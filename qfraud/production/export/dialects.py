"""The parts of the exported query that differ between databases."""

import json
from collections.abc import Sequence

from qfraud.errors import InputError

SOURCE_ALIAS = "qfraud_source"
_ASCII_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def quote_identifier(name: str) -> str:
    """Quote a column or table name.

    Args:
        name: The name.

    Returns:
        The quoted identifier.

    Raises:
        InputError: If SQL cannot represent the name.
    """
    if not name or "\0" in name:
        raise InputError(f"Cannot export the name {name!r}: an SQL identifier is not empty and has no NUL.")
    return '"' + name.replace('"', '""') + '"'


class Dialect:
    """SQL syntax. A method takes SQL fragments unless it says otherwise, and returns one."""

    float_type = "DOUBLE PRECISION"
    infinity = "Infinity"
    #: A clause that keeps the planner from merging a subquery, which would repeat its expressions.
    merge_barrier = ""

    def quote_text(self, text: str) -> str:
        """Write a Python string as a literal."""
        return "'" + text.replace("'", "''") + "'"

    def cast_number(self, column: str) -> str:
        """Convert a column of any numeric or text type to a float."""
        return f"CAST({column} AS {self.float_type})"

    def convert_time(self, column: str) -> str:
        """Convert a date or timestamp to Unix seconds."""
        raise NotImplementedError

    def replace_nan(self, number: str) -> str:
        """Replace NaN by NULL."""
        return f"NULLIF({number}, CAST('NaN' AS {self.float_type}))"

    def lower_ascii(self, text: str) -> str:
        """Convert ASCII letters to lowercase, whatever the locale."""
        return f"translate({text}, '{_ASCII_LETTERS}', '{_ASCII_LETTERS.lower()}')"

    def look_up(self, key: str, index_by_key: dict[str, int] | dict[int, int]) -> str:
        """Look up a key in a Python dict, without a linear search; NULL if it is absent."""
        rows = ", ".join(f"({self.format_key(name)}, {index})" for name, index in index_by_key.items())
        return f"(SELECT column2 FROM (VALUES {rows}){self._values_alias} WHERE column1 = {key})"

    def format_key(self, key: str | int) -> str:
        """Write a Python string or integer as a literal."""
        return self.quote_text(key) if isinstance(key, str) else str(key)

    def gather(self, elements: Sequence[str], element_type: str, index: str) -> str:
        """Read the element at a zero-based index of an array, which is given as decimal numerals."""
        raise NotImplementedError

    def format_query(self, table: str, columns: str, layers: Sequence[Sequence[str]], score: str) -> str:
        """Select `columns` and `score`, where each layer of named expressions reads the earlier ones."""
        innermost = f"SELECT\n{_format_list(layers[0])}{self.merge_barrier}"
        source = self._nest_layers(innermost, layers[1:])
        return (
            f"SELECT {columns}, (\nSELECT {score}\nFROM {source}\n) AS score\nFROM {table} AS {SOURCE_ALIAS}"
        )

    _values_alias = ""

    def _nest_layers(self, innermost: str, layers: Sequence[Sequence[str]]) -> str:
        source = f"(\n{innermost}\n) AS layer_0"
        for number, layer in enumerate(layers, 1):
            source = (
                f"(\nSELECT *,\n{_format_list(layer)}\nFROM {source}{self.merge_barrier}\n) AS layer_{number}"
            )
        return source


class _DuckDB(Dialect):
    _values_alias = " AS entries(column1, column2)"

    def convert_time(self, column: str) -> str:
        # Through text, so that the session's time zone has no effect.
        return f"epoch(CAST(NULLIF(CAST({column} AS TEXT), '') AS TIMESTAMP))"

    def gather(self, elements: Sequence[str], element_type: str, index: str) -> str:
        return f"(CAST('[{','.join(elements)}]' AS {element_type}[]))[{index} + 1]"

    def format_query(self, table: str, columns: str, layers: Sequence[Sequence[str]], score: str) -> str:
        # DuckDB runs a correlated subquery as a join, which reorders rows. Here each row passes through
        # the layers as a struct, with its position.
        first_layer = [SOURCE_ALIAS, "row_number() OVER () AS row_position", *layers[0]]
        innermost = f"SELECT\n{_format_list(first_layer)}\nFROM {table} AS {SOURCE_ALIAS}"
        source = self._nest_layers(innermost, layers[1:])
        return f"SELECT {columns}, {score} AS score\nFROM {source}\nORDER BY row_position"


class _PostgreSQL(Dialect):
    merge_barrier = "\nOFFSET 0"

    def quote_text(self, text: str) -> str:
        # An escape string reads the same under either setting of standard_conforming_strings.
        return "E" + super().quote_text(text.replace("\\", "\\\\"))

    def cast_number(self, column: str) -> str:
        # A cast from boolean would not compile, even in a branch that is never taken.
        return super().cast_number(f"CAST({column} AS TEXT)")

    def convert_time(self, column: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {column}) AS {self.float_type})"

    def look_up(self, key: str, index_by_key: dict[str, int] | dict[int, int]) -> str:
        entries = self.quote_text(json.dumps(index_by_key, ensure_ascii=False))
        return f"CAST(CAST({entries} AS jsonb) ->> CAST({key} AS TEXT) AS BIGINT)"

    def gather(self, elements: Sequence[str], element_type: str, index: str) -> str:
        return f"(CAST('{{{','.join(elements)}}}' AS {element_type}[]))[{index} + 1]"


class _SQLite(Dialect):
    infinity = "9e999"
    merge_barrier = "\nLIMIT -1 OFFSET 0"

    def convert_time(self, column: str) -> str:
        return f"unixepoch({column}, 'subsec')"

    def replace_nan(self, number: str) -> str:
        return number  # SQLite has no NaN: arithmetic gives NULL

    def lower_ascii(self, text: str) -> str:
        return f"lower({text})"

    def gather(self, elements: Sequence[str], element_type: str, index: str) -> str:
        # SQLite has no arrays. A substring of a blob of fixed-width numerals takes constant time.
        width = max(map(len, elements)) + 1
        numerals = "".join(element.ljust(width) for element in elements)
        numeral = f"CAST(substr(CAST('{numerals}' AS BLOB), {index} * {width} + 1, {width}) AS TEXT)"
        if "NaN" in elements:
            numeral = f"NULLIF(trim({numeral}), 'NaN')"
        return f"CAST({numeral} AS {element_type})"


DIALECTS: dict[str, Dialect] = {"duckdb": _DuckDB(), "postgresql": _PostgreSQL(), "sqlite": _SQLite()}


def _format_list(items: Sequence[str]) -> str:
    return ",\n".join(f"  {item}" for item in items)

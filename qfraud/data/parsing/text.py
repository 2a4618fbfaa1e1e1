"""Missing value markers and normalization of categorical values."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import polars as pl

from qfraud.errors import InputError
from qfraud.utils.frames import format_category, is_missing

MAX_CATEGORIES = 1_000_000
#: Normalized values of the letters that abbreviate true and false in a boolean column.
BOOLEAN_LETTERS = {"y": "1", "t": "1", "n": "0", "f": "0"}
BOOLEAN_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}

_WHITESPACE = " \t\r\n\0"
_MISSING_MARKERS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n"]
# Among codes such as DE and US, or EU and APAC, NA is Namibia or North America.
_REGION_CODE_PATTERN = re.compile(r"[A-Z]{2,5}")
_REGION_NAME_PATTERN = re.compile(r"(?i)country|region|nation|continent|market|geo|iso|cc$")
# Additional missing value markers in numeric and date columns.
_SPREADSHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
_MISSING_VALUE_MARKERS = [
    *_MISSING_MARKERS,
    *_SPREADSHEET_ERRORS,
    "none",
    "?",
    ".",
    "0000-00-00",
    "0000-00-00 00:00:00",
]
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_FLOAT_ID_PATTERN = r"^([0-9]+)\.0+$"
_INTEGER_PATTERN = re.compile(r"0*(\d+)(?:[.,]0+)?")


def to_text(column: pl.Series) -> pl.Series:
    """Cast a column to strings, writing integral floats without a decimal part.

    Args:
        column: Column of any scalar type.

    Returns:
        A string column.

    Raises:
        InputError: The column is nested, binary or of object type.
    """
    if column.dtype.is_float():
        integer = column.cast(pl.Int64, strict=False)
        return integer.cast(pl.String).zip_with((integer == column).fill_null(False), column.cast(pl.String))
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"Column {column.name!r} has unsupported type {column.dtype}. Exclude it with `drop`."
        )
    return column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)


def scalar_to_text(value: Any) -> str | None:
    """Convert one value as `to_text` converts a column.

    Args:
        value: Any scalar.

    Returns:
        The text, or None if `value` is missing.
    """
    if isinstance(value, str):
        return value
    if is_missing(value):
        return None
    return str(value).lower() if isinstance(value, bool) else format_category(value)


def normalize_id(value: Any) -> str | None:
    """Normalize one id as `normalize_values` does with `is_id`.

    Args:
        value: Any scalar.

    Returns:
        The text without outer whitespace and a trailing `.0`, or None if it is missing.
    """
    text = (scalar_to_text(value) or "").strip()
    return None if text.lower() in _MISSING_MARKERS else re.sub(_FLOAT_ID_PATTERN, r"\1", text)


def map_unique_values(column: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply a vectorized function once per distinct value.

    Args:
        column: Input column.
        convert: Maps the distinct non-null values to results.

    Returns:
        The result for each row; null for null rows.
    """
    if not column.dtype.is_numeric():
        column = to_text(column)
    unique_values = column.drop_nulls().unique()
    converted = convert(unique_values)
    return column.replace_strict(unique_values, converted, default=None, return_dtype=converted.dtype)


def clean_cells(column: pl.Series) -> pl.Series:
    """Prepare cells for number or date parsing.

    Args:
        column: Input column.

    Returns:
        Stripped lower-case strings; null for missing value markers.
    """
    text = to_text(column).str.normalize("NFKC").str.strip_chars(_WHITESPACE).str.to_lowercase()
    # Exports write ="123" or '123 to keep a spreadsheet from reformatting the value.
    text = text.str.replace(r"""^="(.*)"$|^'(.+?)'?$""", "$1$2")
    return text.set(text.is_in(_MISSING_VALUE_MARKERS).fill_null(False), None)


def normalize_value(cell: str | None) -> str | None:
    """Normalize a value so that it compares equal across file formats.

    Removes outer whitespace, letter case, leading zeros, a trailing `.0`, a final period and typographic
    punctuation. "true" and "yes" become "1"; "false" and "no" become "0".

    Args:
        cell: Cell text.

    Returns:
        The normalized value, or None if it is missing.
    """
    text = unicodedata.normalize("NFKC", cell or "").strip(_WHITESPACE).lower()
    if text in _MISSING_MARKERS:
        return None
    if text.isalnum() and text[0].isalpha():  # fast path
        return BOOLEAN_WORDS.get(text, text)
    if integer := _INTEGER_PATTERN.fullmatch(text):
        return integer[1]
    text = text.translate(_ASCII_PUNCTUATION)
    # Categories of format 1 models can include the apostrophe that escapes a formula.
    text = text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
    text = text[:-1] if text[-1] == "." and text[-2:-1].isalpha() else text
    return BOOLEAN_WORDS.get(text, text)


def normalize_values(column: pl.Series, *, is_id: bool = False) -> pl.Series:
    """Normalize every value of a column.

    Args:
        column: Input column.
        is_id: Remove only outer whitespace and a trailing `.0`.

    Returns:
        The normalized strings; null where missing.
    """
    if not is_id:
        return map_text(column, normalize_value)
    text = to_text(column).str.strip_chars()
    return text.str.replace(_FLOAT_ID_PATTERN, "$1").set(
        text.str.to_lowercase().is_in(_MISSING_MARKERS).fill_null(False), None
    )


def map_text(column: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Apply a Python function once per distinct value.

    Args:
        column: Input column.
        convert: Maps a cell's text to the result.

    Returns:
        The string result for each row.
    """
    return map_unique_values(
        column, lambda unique_values: pl.Series(map(convert, to_text(unique_values)), dtype=pl.String)
    )


def count_values(column: pl.Series) -> pl.DataFrame:
    """Count distinct values; several times faster than `value_counts` on long columns.

    Args:
        column: Input column.

    Returns:
        Columns "text" and "count", without nulls.
    """
    rows = column.to_frame("text").lazy()
    return rows.group_by("text").len("count").drop_nulls().collect(engine="streaming")


def learn_categories(column: pl.Series) -> list[str]:
    """List the categories of a column.

    Args:
        column: Categorical column.

    Returns:
        The most frequent spelling of each normalized value, by descending frequency.

    Raises:
        InputError: The column has more than `MAX_CATEGORIES` distinct values.
    """
    counts = count_values(to_text(column))
    if len(counts) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {len(counts):,} distinct values; the limit is {MAX_CATEGORIES:,}. "
            "Exclude it with `ids` or `drop`."
        )
    texts = counts.sort("count", "text", descending=[True, False])["text"].to_list()
    categories = [text.strip() for text in _index_by_key(texts).values()]
    if "NA" in texts and all(map(_REGION_CODE_PATTERN.fullmatch, categories)):
        has_empty_cells = column.has_nulls() or "" in texts
        if _REGION_NAME_PATTERN.search(column.name) or (has_empty_cells and 2 in map(len, categories)):
            categories.append("NA")
    return categories


class CategoryNormalizer:
    """Maps spelling variants to the training categories.

    Args:
        categories: Training categories.
    """

    def __init__(self, categories: list[str]) -> None:
        self._categories, self._category_set = categories, {*categories, None}

    def normalize(self, column: pl.Series) -> pl.Series:
        """Replace each variant of a training category by that category.

        Args:
            column: Input column.

        Returns:
            A string column. Unknown categories are unchanged and missing value markers become null.
        """
        text = to_text(column)
        unmatched = (cell for cell in text.unique().to_list() if cell not in self._category_set)
        replacements = {
            cell: normalized for cell in unmatched if (normalized := self.normalize_value(cell)) != cell
        }
        return text.replace(replacements) if replacements else text

    def normalize_value(self, cell: str | None) -> str | None:
        """Normalize one value as `normalize` does.

        Args:
            cell: Cell text.

        Returns:
            The training category, `cell` if it is unknown, or None if it is missing.
        """
        if cell is None or cell in self._category_set:
            return cell
        if (value_key := normalize_value(cell)) is None:
            return "NA" if cell.strip().upper() == "NA" and "NA" in self._category_set else None
        return self.category_by_key.get(value_key, cell)

    @cached_property
    def category_by_key(self) -> dict[str, str]:
        """The training category for each result of `normalize_value`."""
        category_by_key = _index_by_key(self._categories)
        category_by_boolean = {
            BOOLEAN_LETTERS.get(value_key, value_key): text for value_key, text in category_by_key.items()
        }
        if category_by_boolean.keys() != {"0", "1"}:
            return category_by_key
        return (
            category_by_boolean
            | {letter: category_by_boolean[boolean] for letter, boolean in BOOLEAN_LETTERS.items()}
            | category_by_key
        )


def _index_by_key(texts: Iterable[str]) -> dict[str, str]:
    """Map each normalized value to its first spelling."""
    text_by_key: dict[str, str] = {}
    for text in texts:
        if (value_key := normalize_value(text)) is not None:
            text_by_key.setdefault(value_key, text)
    return text_by_key


def encode_entities(column: pl.Series) -> pl.Series:
    """Encode entity ids as small non-negative integers.

    Args:
        column: Card, customer or other entity ids.

    Returns:
        One code per row; null where the id is missing.
    """
    if not column.dtype.is_integer():
        return map_unique_values(
            column,
            lambda unique_values: (
                normalize_values(unique_values, is_id=True).rank("dense").cast(pl.Int64) - 1
            ),
        )
    minimum, maximum = column.min(), column.max()
    if isinstance(minimum, int) and isinstance(maximum, int) and 0 <= minimum <= maximum <= 2 * len(column):
        return column.cast(pl.Int64)
    return map_unique_values(column, lambda unique_values: unique_values.rank("dense").cast(pl.Int64) - 1)

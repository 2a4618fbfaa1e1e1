"""Reversible escaping of text that a spreadsheet would evaluate as a formula."""

import polars as pl

# Leading apostrophes are matched too, so that text that already has one survives a round trip.
_FORMULA_PATTERN = r"^'*(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER_PATTERN = r"^'*\s*[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*$"


def escape_formulas(text: pl.Series) -> pl.Series:
    """Prefix an apostrophe to cells that a spreadsheet would evaluate, except signed numbers.

    Args:
        text: String column.

    Returns:
        The escaped column.
    """
    is_formula = _match_formulas(text)
    return ("'" + text).zip_with(is_formula, text).alias(text.name) if is_formula.any() else text


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Invert `escape_formulas`.

    Args:
        text: String column.

    Returns:
        The original text.
    """
    if not text.str.starts_with("'").any():
        return text
    return text.str.strip_prefix("'").zip_with(_match_formulas(text), text)


def _match_formulas(text: pl.Series) -> pl.Series:
    is_formula = text.str.contains(_FORMULA_PATTERN).fill_null(False)
    return (
        is_formula & ~text.str.contains(_SIGNED_NUMBER_PATTERN).fill_null(False)
        if is_formula.any()
        else is_formula
    )

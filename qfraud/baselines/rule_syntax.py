"""Conditions of rules, and their text form.

A rule is one line: conditions joined by `and`, with an optional comment after `#`. A name or value that
is not a single word is written as a JSON string.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.errors import InputError
from qfraud.utils.stored import Stored

_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "is": np.equal}
_SYNONYMS = {"=": "is", "==": "is", "!=": "is not"}
_UNARY_OPERATORS = ("is missing", "is not missing")
_KEYWORDS = ("and", "is", "not", "missing")
_WORD = r"""[^\s"#<>=!]+"""
_TOKEN = re.compile(rf"""#.*|"(?:[^"\\]|\\.)*"|[<>=!]+|{_WORD}|\S""")


@dataclass(frozen=True)
class Condition(Stored):
    """A predicate on one column. A missing value satisfies only "is missing".

    Attributes:
        column: Column index.
        operator: "<", "<=", ">", ">=", "is", "is not", "is missing" or "is not missing".
        value: The encoded operand.
    """

    column: int
    operator: str
    value: float

    def match_values(self, values: np.ndarray) -> np.ndarray:
        """Evaluate the predicate.

        Args:
            values: Encoded values of the column.

        Returns:
            One boolean per value.
        """
        if self.operator in _UNARY_OPERATORS:
            return np.isnan(values) == (self.operator == "is missing")
        if self.operator == "is not":
            return (values != self.value) & ~np.isnan(values)
        return _COMPARISONS[self.operator](values, self.value)


def match_conditions(conditions: Iterable[Condition], matrix: np.ndarray) -> np.ndarray:
    """Evaluate a conjunction.

    Args:
        conditions: The conditions. Every row satisfies an empty list.
        matrix: Encoded rows.

    Returns:
        One boolean per row.
    """
    is_match = np.ones(len(matrix), bool)
    for condition in conditions:
        is_match &= condition.match_values(matrix[:, condition.column])
    return is_match


def format_conditions(conditions: Iterable[Condition], encoder: Encoder) -> str:
    """Write a conjunction as text that `parse_conditions` reads back exactly.

    Args:
        conditions: The conditions.
        encoder: The encoder of the table.

    Returns:
        Text such as "hour >= 22 and channel is web".
    """
    texts = []
    for condition in conditions:
        words = [_quote(encoder.names[condition.column]), condition.operator]
        if condition.operator not in _UNARY_OPERATORS:
            categories, value = encoder.categories[condition.column], float(condition.value)
            words.append(
                repr(value).removesuffix(".0") if categories is None else _quote(categories[int(value)])
            )
        texts.append(" ".join(words))
    return " and ".join(texts)


def parse_conditions(text: str, encoder: Encoder) -> list[Condition]:
    """Parse one rule.

    Args:
        text: One line.
        encoder: The encoder of the table.

    Returns:
        The conditions; none for a blank line or a comment.

    Raises:
        InputError: The syntax is invalid, or a column or category is not in the training rows.
    """
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("#")]
    groups = [list(group) for is_and, group in groupby(tokens, _is_conjunction) if not is_and]
    try:
        if tokens and len(groups) != sum(map(_is_conjunction, tokens)) + 1:
            raise ValueError("'and' needs a condition on both sides")
        return [_parse_condition(group, encoder) for group in groups]
    except ValueError as error:
        raise InputError(f"Invalid rule {text.strip()!r}: {error}.") from error


def _is_conjunction(token: str) -> bool:
    return token.lower() == "and"


def _parse_condition(tokens: list[str], encoder: Encoder) -> Condition:
    """Parse the tokens of one condition; raise ValueError with the reason if they are invalid."""
    if (name := _unquote(tokens[0])) not in encoder.names:
        raise ValueError(f"{name!r} is not a feature; the features are {', '.join(encoder.names[:40])}")
    column, words = encoder.names.index(name), [_SYNONYMS.get(token, token.lower()) for token in tokens[1:]]
    if (operator := " ".join(words)) in _UNARY_OPERATORS:
        return Condition(column, operator, 0.0)
    if (operator := " ".join(words[:-1])) not in (*_COMPARISONS, "is not"):
        raise ValueError(
            "a condition is COLUMN OPERATOR VALUE with one of <, <=, >, >=, is and is not, or COLUMN is "
            "missing; put names and values with spaces in double quotes"
        )
    operand, categories = _unquote(tokens[-1]), encoder.categories[column]
    if categories is None:
        if np.isnan(value := float({"true": "1", "false": "0"}.get(operand.lower(), operand))):
            raise ValueError("use 'is missing' to test for NaN")
        return Condition(column, operator, value)
    if not operator.startswith("is"):
        raise ValueError(f"column {name!r} holds text, which has no order")
    if operand not in categories:
        raise ValueError(
            f"no training row has {operand!r} in column {name!r}, whose values include {categories[:10]}"
        )
    return Condition(column, operator, float(categories.index(operand)))


def _quote(text: str) -> str:
    is_word = re.fullmatch(_WORD, text) and text.isprintable() and text.lower() not in _KEYWORDS
    return text if is_word else json.dumps(text, ensure_ascii=not text.isprintable())


def _unquote(token: str) -> str:
    return json.loads(token) if token.startswith('"') else token

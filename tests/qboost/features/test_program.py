"""The compiled evaluator, against the documented meaning of each expression in plain Python."""

import bisect
import math

import numpy as np
import pytest

from qfraud import QBoostClassifier
from qfraud.qboost.features.expressions import Binned, Column, Comparison, Lookup, Projection
from qfraud.qboost.features.program import Program
from tests.qboost.tables import make_transactions


def evaluate_expression(expression, row):
    values = [evaluate_expression(operand, row) for operand in expression.get_operands()]
    match expression:
        case Column(index):
            return row[index]
        case Binned(_, edges, missing_bin):
            return missing_bin if math.isnan(values[0]) else 1 + bisect.bisect_right(edges, values[0])
        case Lookup(_, keys, stored_values, default):
            matches = stored_values[(keys == np.nan_to_num(values, nan=-1)).all(axis=1)]
            return matches[0] if len(matches) else default
        case Comparison(_, _, is_ratio):
            return values[0] / values[1] if is_ratio else values[0] - values[1]
        case Projection(_, low, high, centers, coefficients):
            return np.nancumsum(coefficients * (np.clip(values, low, high) - centers))[-1]


@np.errstate(all="ignore")
def test_scores_match_model_description():
    model = QBoostClassifier().fit(*make_transactions())
    tables, matrix = (
        model.get_weighted_tables(),
        model.encoder_.transform(make_transactions(130, seed=1)[0]).copy(),
    )
    generator = np.random.default_rng(0)
    is_special = generator.random(matrix.shape) < 0.15
    matrix[is_special] = generator.choice([np.nan, 0.0, np.inf, -np.inf, 1e308], is_special.sum())
    matrix[is_special & model.encoder_.is_category] = np.nan
    operands = [axis.operand for axis in tables.axes]
    assert {type(operand) for operand in operands} == {Column, Lookup, Comparison, Projection}

    expected_values = [[evaluate_expression(operand, row) for row in matrix] for operand in operands]
    np.testing.assert_array_equal(Program(operands).evaluate(matrix), expected_values)
    bins = np.array([[evaluate_expression(axis, row) for row in matrix] for axis in tables.axes])
    votes = [
        cells[bins[first], bins[second]]
        for cells, (first, second) in zip(tables.cells, tables.pairs, strict=True)
    ]
    np.testing.assert_array_equal(tables(matrix), np.sum(votes, axis=0, dtype=float) + tables.intercept)
    np.testing.assert_array_equal(tables(matrix[-1:]), tables(matrix)[-1:])


def test_lookup_with_large_codes():
    keys = np.array([[999_999, 999_999, 999_999], [-1, 0, 999_999], [0, -1, -1]])
    lookup = Lookup(tuple(map(Column, range(3))), keys, np.array([1.0, 2.0, 3.0]), -7.0, "count")
    matrix = np.vstack([np.where(keys < 0, np.nan, keys), [0, 0, 0]])
    assert Program([lookup]).evaluate(matrix).tolist() == [[1, 2, 3, -7]]


def test_evaluate_rejects_narrow_matrix():
    with pytest.raises(ValueError, match="at least 4 columns; got 3"):
        Program([Column(3)]).evaluate(np.zeros((2, 3)))

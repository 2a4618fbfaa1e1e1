"""Export in the CPLEX LP format, which SCIP, Gurobi and CPLEX read."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from qfraud.solvers.problem import Problem

LP_HEADER = "\\ Written by qfraud\n"


def generate_lp_lines(problem: Problem) -> Iterator[str]:
    """Format a problem with one term per line, since readers limit the line length.

    Weight `i` is the variable `w<i>`. Under a cap, the binary variable `z<i>` selects it. A negated problem
    is written as the original maximization.

    Args:
        problem: The problem to format.

    Yields:
        The file's text, in pieces that end with a line break.
    """
    sign, indices = problem.objective_sign, range(problem.size)
    # x * x = x for a binary variable.
    linear = problem.C + problem.J.diagonal() if problem.binary else problem.C
    upper = sparse.triu(problem.to_sparse(), 1 if problem.binary else 0, format="coo")
    yield f"{LP_HEADER}{'Maximize' if problem.negated else 'Minimize'}\n objective:\n"
    yield from (f" {value:+.17g} w{i}\n" for i, value in enumerate(sign * linear))
    if upper.nnz:
        yield " + [\n"
        values = sign * upper.data * np.where(upper.row == upper.col, 2, 4)
        for i, j, value in zip(upper.row, upper.col, values, strict=True):
            yield f" {value:+.17g} w{i} ^2\n" if i == j else f" {value:+.17g} w{i} * w{j}\n"
        yield " ] / 2\n"
    yield f" {sign * problem.offset:+.17g}\nSubject To\n"
    if not problem.binary:
        yield from (" weight_sum:\n", *(f" + w{i}\n" for i in indices), " = 1\n")
    if problem.capped:
        yield from (" max_nonzero:\n", *(f" + z{i}\n" for i in indices), f" <= {problem.max_nonzero}\n")
        yield from (f" selection{i}: w{i} - z{i} <= 0\n" for i in indices)
    if problem.binary or problem.capped:
        yield "Binaries\n"
        yield from (f" {'w' if problem.binary else 'z'}{i}\n" for i in indices)
    yield "End\n"

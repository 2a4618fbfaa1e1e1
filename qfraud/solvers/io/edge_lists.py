"""Parsers for the text formats Gset and qbsolv: a header line, then one `i j weight` entry per line."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy import sparse

from qfraud.errors import InputError
from qfraud.solvers.problem import BinaryProblem, check_problem_size

GSET_HEADER = re.compile(r"(\d+)\s+(\d+)")
QBSOLV_HEADER = re.compile(r"p\s+qubo\s+\S+\s+(\d+)\s+(\d+)\s+(\d+)", re.IGNORECASE)


class ContentLines:
    """An iterator over the stripped lines that are not blank or a comment.

    Args:
        lines: All lines of a file.
        comment_prefixes: The characters with which a comment line starts.

    Attributes:
        line_number: The number of the line that was read last, from 1.
        line: That line.
    """

    def __init__(self, lines: Iterable[str], comment_prefixes: str = "cC#%") -> None:
        self._comment_prefixes = comment_prefixes
        self._lines, self.line_number, self.line = enumerate(lines, 1), 0, ""

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        while True:
            self.line_number, line = next(self._lines)
            self.line = line.strip()
            if self.line and self.line[0] not in self._comment_prefixes:
                return self.line


def parse_gset(lines: ContentLines) -> BinaryProblem:
    """Parse a maximum cut instance: `node_count edge_count`, then `i j weight` with nodes from 1.

    Args:
        lines: The file's lines. If no edge has a weight, all weights are 1.

    Returns:
        The problem of minimizing the negated cut weight.

    Raises:
        InputError: If the file is malformed, truncated or too large.
    """
    size, edge_count = _parse_header(lines, GSET_HEADER, "node_count edge_count")
    edges = _parse_entries(lines, size, edge_count, first_index=1, default_weight=1.0)
    if len(loops := edges.row[edges.row == edges.col]):
        raise InputError(
            f"node {loops[0] + 1} has an edge to itself, which a Gset graph does not have. "
            "If the file lists QUBO coefficients, convert it to qbsolv's format."
        )
    # An edge is cut if x[i] + x[j] - 2 * x[i] * x[j] is 1.
    return BinaryProblem(-2 * edges, edges.sum(axis=0) + edges.sum(axis=1)).negate()


def parse_qbsolv(lines: ContentLines) -> BinaryProblem:
    """Parse a QUBO: `p qubo topology variable_count diagonal_count coupler_count`, then `i j weight` from 0.

    Args:
        lines: The file's lines.

    Returns:
        The problem of minimizing the sum of `weight * x[i] * x[j]` over the entries.

    Raises:
        InputError: If the file is malformed, truncated or too large.
    """
    layout = "p qubo 0 variable_count diagonal_count coupler_count"
    size, diagonal_count, coupler_count = _parse_header(lines, QBSOLV_HEADER, layout)
    entries = _parse_entries(lines, size, diagonal_count + coupler_count, first_index=0)
    linear = entries.diagonal()
    entries.data[entries.row == entries.col] = 0
    return BinaryProblem(entries, linear)


def _parse_header(lines: ContentLines, pattern: re.Pattern[str], layout: str) -> list[int]:
    """Return the counts on the first line."""
    if not (match := pattern.fullmatch(next(lines, ""))):
        raise InputError(f"expected the header '{layout}'; line {lines.line_number} is {lines.line[:60]!r}.")
    return [int(count) for count in match.groups()]


def _parse_entries(
    lines: ContentLines, size: int, entry_count: int, first_index: int, default_weight: float | None = None
) -> sparse.coo_array:
    """Return the remaining lines as a matrix, after checking them against the header's counts."""
    check_problem_size(size, entry_count)
    entries = np.empty((0, 3))
    if first_line := next(lines, ""):
        try:
            entries = np.loadtxt(chain([first_line], lines), ndmin=2)
        except ValueError as error:
            raise InputError(
                f"expected 'i j weight'; line {lines.line_number} is {lines.line[:60]!r}."
            ) from error
    if entries.shape[1] == 2 and default_weight is not None:
        entries = np.insert(entries, 2, default_weight, axis=1)
    if entries.shape[1] != 3:
        raise InputError(f"expected 'i j weight'; the first entry is {first_line[:60]!r}.")
    if len(entries) != entry_count:
        raise InputError(f"the header declares {entry_count:,} entries, but the file has {len(entries):,}.")
    indices = entries[:, :2] - first_index
    is_valid = (indices >= 0) & (indices < size) & (indices == np.floor(indices))
    if not is_valid.all():
        raise InputError(
            f"an entry has the index {indices[~is_valid][0] + first_index:.10g}; "
            f"indices must be integers from {first_index} to {size - 1 + first_index}."
        )
    return sparse.coo_array((entries[:, 2], tuple(indices.T.astype(np.int32))), shape=(size, size))

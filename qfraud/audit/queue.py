"""The review queue: the primary model's top rows, interleaved with rows from the screening."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np


@dataclass(frozen=True)
class QueueSource:
    """Candidate rows from one source of the screening.

    Attributes:
        name: Value of the queue's `source` column.
        row_indices: Candidates, by descending priority.
        weight: Relative share of the reserved queue entries.
    """

    name: str
    row_indices: np.ndarray
    weight: float = 1.0


def select_top_rows(scores: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    """Select the eligible rows with the highest scores.

    Args:
        scores: One score per row.
        is_eligible: Per row, whether it can be selected.
        count: Maximum number of rows.

    Returns:
        Row indices by descending score; ties by ascending index.
    """
    indices = np.flatnonzero(is_eligible)
    if len(indices) > count:
        indices = indices[scores[indices] >= np.partition(scores[indices], -count)[-count]]
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def count_reserved_entries(queue_size: int, reserve: float) -> int:
    """Count the entries of a queue that are reserved for the screening.

    Args:
        queue_size: Number of entries.
        reserve: Reserved fraction.

    Returns:
        The product, rounded down.
    """
    return int(queue_size * reserve + 1e-9)


def fill_queue(
    primary_indices: np.ndarray, sources: list[QueueSource], size: int, reserve: float
) -> dict[int, str]:
    """Interleave the candidates so that every prefix of the queue has the reserved fraction.

    When the primary model or the screening has no candidates left, the other fills the queue.

    Args:
        primary_indices: The primary model's candidates, by descending score.
        sources: The screening's candidates.
        size: Maximum number of entries.
        reserve: Fraction of the entries reserved for `sources`.

    Returns:
        The source name of each queued row index, in review order.
    """
    primary: Iterator[tuple[int, str]] = ((row, "primary") for row in primary_indices.tolist())
    schedule = sorted(
        ((rank + 0.5) / source.weight, source_index, row, source.name)
        for source_index, source in enumerate(sources)
        for rank, row in enumerate(source.row_indices[:size].tolist())
    )
    screening: Iterator[tuple[int, str]] = ((row, name) for *_, row, name in schedule)
    queue: dict[int, str] = {}
    for index in range(size):
        is_reserved = count_reserved_entries(index + 1, reserve) > count_reserved_entries(index, reserve)
        for row, name in chain(screening, primary) if is_reserved else chain(primary, screening):
            if row not in queue:
                queue[row] = name
                break
    return queue

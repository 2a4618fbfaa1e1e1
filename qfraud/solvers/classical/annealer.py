"""What the annealers of all problem types share: their interface, and the timing of a read."""

import math
import time
from collections.abc import Iterator
from typing import Protocol

import numpy as np

# The maximum work between two clock readings, in coefficient visits: a few milliseconds.
_BLOCK_WORK = 10_000_000
_MAX_BLOCK_SWEEPS = 10_000
# The time reserved for postprocessing: the smaller of a fraction of the read and a number of sweeps.
_RESERVED_FRACTION, _RESERVED_SWEEPS = 0.15, 200


class Deadline:
    """A time on the `perf_counter` clock, which any thread can cancel.

    Args:
        seconds: The time from now.
        parent: A deadline that also bounds this one.
    """

    def __init__(self, seconds: float = math.inf, parent: Deadline | None = None) -> None:
        self._end_time, self._parent = time.perf_counter() + seconds, parent

    @property
    def remaining_seconds(self) -> float:
        """The time left; negative after the deadline."""
        seconds = self._end_time - time.perf_counter()
        return seconds if self._parent is None else min(seconds, self._parent.remaining_seconds)

    def cancel(self) -> None:
        """Move the deadline into the past."""
        self._end_time = -math.inf


class Annealer(Protocol):
    """Annealing on one problem. `run_batch` is thread-safe.

    Attributes:
        batch_size: The number of reads in one batch.
        batch_count: The default number of batches.
        sweep_count: The default number of sweeps.
        sweep_work: The approximate number of coefficients that one sweep visits.
        is_convex: Whether every read converges to the global optimum.
    """

    batch_size: int
    batch_count: int
    sweep_count: int
    sweep_work: int
    is_convex: bool

    def run_batch(
        self, rng: np.random.Generator, sweep_count: int, deadline: Deadline, incumbent: np.ndarray | None
    ) -> np.ndarray:
        """Anneal once.

        Args:
            rng: The source of randomness.
            sweep_count: The length of the schedule, unless `deadline` shortens it.
            deadline: The time by which the batch ends.
            incumbent: The best earlier read, if any, which the annealer may recombine with the new ones.

        Returns:
            `batch_size` feasible rows of weights, the best first.
        """


def iterate_progress(sweep_count: int, sweep_work: int, deadline: Deadline) -> Iterator[np.ndarray]:
    """Split a schedule into blocks of sweeps, and compress it if it would end after the deadline.

    The caller runs each block before it requests the next, which gives the time per sweep.

    Args:
        sweep_count: The number of sweeps if time permits.
        sweep_work: The number of coefficients that one sweep visits.
        deadline: The time by which the read, including its postprocessing, ends.

    Yields:
        Each sweep's position in the schedule, in `(0, 1]`.
    """
    max_block_size = min(_BLOCK_WORK // sweep_work + 1, _MAX_BLOCK_SWEEPS)
    available_seconds = deadline.remaining_seconds
    # Under a time limit, the first block is short since the time per sweep is not known yet.
    block_size = max_block_size if available_seconds == math.inf else max_block_size // 100 + 1
    progress, remaining_count = 0.0, sweep_count
    planned_count = sweep_count
    while planned_count > 0 and deadline.remaining_seconds > 0:
        block_size = min(block_size, planned_count)
        block = progress + np.arange(1, block_size + 1) * ((1 - progress) / planned_count)
        start_time = time.perf_counter()
        yield block
        if block_size == planned_count:
            return
        progress, remaining_count = block[-1], remaining_count - block_size
        planned_count = remaining_count
        if available_seconds < math.inf:
            sweep_seconds = (time.perf_counter() - start_time) / block_size
            reserved_seconds = min(_RESERVED_FRACTION * available_seconds, _RESERVED_SWEEPS * sweep_seconds)
            affordable_count = (deadline.remaining_seconds - reserved_seconds) / sweep_seconds
            planned_count = int(max(0, min(remaining_count, affordable_count)))
            block_size = min(max_block_size, max(8, planned_count // 3))


def get_quantile(values: np.ndarray, fraction: float) -> float:
    """Select a quantile without interpolation, in a tenth of `np.quantile`'s time on small arrays.

    Args:
        values: A one-dimensional array.
        fraction: The quantile, in `[0, 1)`.

    Returns:
        The value of that rank, or 0 if `values` is empty.
    """
    rank = int(fraction * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0

"""Annealers for binary problems: 16 replicas in SIMD lanes, or one replica with stored local fields."""

from functools import partial
from typing import NamedTuple

import numpy as np

from qfraud.solvers.classical import lane_moves, replica_moves
from qfraud.solvers.classical.annealer import Deadline, iterate_progress
from qfraud.solvers.classical.binary_schedule import Schedule, run_descent_sweeps
from qfraud.solvers.classical.lane_moves import LANE_COUNT
from qfraud.solvers.problem import MAX_DENSE_VARIABLES, Problem

_DEFAULT_SWEEPS = 1000
# The densities of J above which it is stored as a dense matrix, and above which tabu search is used.
_MIN_DENSE_DENSITY, _MIN_TABU_DENSITY = 1 / 6, 1 / 20
# The lanes overtake one replica after about this many seconds per coefficient and per unit of mean degree.
_LANE_BREAK_EVEN_SECONDS = 2e-9
# At temperature 1, these thresholds accept every second flip.
_COIN_FLIP_THRESHOLDS = np.array([-np.inf, np.inf], np.float32)


class _Qubo(NamedTuple):
    """The kernels' form of a problem: scaled to magnitude 1, with the diagonal moved to `linear`.

    The matrix is float32, in CSR form. A dense one has every entry in `couplings`, and empty `columns`.
    """

    row_starts: np.ndarray
    columns: np.ndarray
    couplings: np.ndarray
    linear: np.ndarray


def select_binary_annealer(problem: Problem, time_limit: float) -> type[LaneAnnealer | ReplicaAnnealer]:
    """Select the faster annealer for a problem, whichever way its `J` is stored.

    A lane sweep visits every coefficient, whereas one replica visits only the rows of accepted flips. That
    wins on a dense problem, and if the time limit allows only a few lane sweeps.

    Args:
        problem: A binary problem.
        time_limit: The time for one read in seconds; infinity for no limit.

    Returns:
        The annealer's class. Its memory is linear in the number of nonzero coefficients.
    """
    break_even_seconds = _LANE_BREAK_EVEN_SECONDS * problem.nonzero_count**2 / problem.size
    prefers_replica = _exceeds_density(problem, _MIN_DENSE_DENSITY) or time_limit < break_even_seconds
    return ReplicaAnnealer if prefers_replica else LaneAnnealer


class LaneAnnealer:
    """An `Annealer` that runs 16 replicas at once, then recombines them.

    Args:
        problem: A binary problem.

    Attributes:
        initial_read: The state after the two descent sweeps from which the temperatures are estimated.
    """

    batch_size, batch_count, sweep_count = LANE_COUNT, 2, _DEFAULT_SWEEPS
    is_convex = False

    def __init__(self, problem: Problem) -> None:
        self._qubo, squared_norms = _convert_problem(problem, dense=False)
        self._size, self.sweep_work = problem.size, problem.nonzero_count + 8 * problem.size
        state = self._draw_state(np.random.default_rng(0))
        run_descent_sweeps(partial(lane_moves.run_sweeps, *self._qubo, state))
        self._schedule = Schedule(squared_norms, self._evaluate_state(state)[1], self.sweep_work)
        self.initial_read = state.astype(np.uint8) & 1

    def run_batch(
        self, rng: np.random.Generator, sweep_count: int, deadline: Deadline, incumbent: np.ndarray | None
    ) -> np.ndarray:
        """See `Annealer.run_batch`."""
        state = self._draw_state(rng)
        self._schedule.anneal(
            partial(lane_moves.run_sweeps, *self._qubo, state),
            rng,
            sweep_count,
            deadline,
            incumbent is not None,
        )
        lanes = self._evaluate_state(state)[0].argsort(kind="stable").astype(np.uint16)
        reads = (state >> lanes[:, None]).astype(np.uint8) & 1
        donors = [*([] if incumbent is None else [incumbent]), *reads[1:]]
        self._recombine(reads[0], donors, deadline, max_failure_count=2 + sweep_count // 1000)
        return reads

    def _draw_state(self, rng: np.random.Generator) -> np.ndarray:
        """Return uniformly random bits for all replicas."""
        return rng.integers(2**LANE_COUNT, size=self._size, dtype=np.uint16)

    def _evaluate_state(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each replica's objective, and the flip costs in the first replica."""
        outputs = np.zeros(LANE_COUNT), np.empty(self._size)
        lane_moves.evaluate_state(*self._qubo, state, *outputs)
        return outputs

    def _recombine(
        self, best: np.ndarray, donors: list[np.ndarray], deadline: Deadline, max_failure_count: int
    ) -> None:
        """Improve `best` in place with each connected region in which a donor is better."""
        queue, failure_count = np.empty(self._size + 1, np.uint32), 0
        for donor in donors:
            if failure_count == max_failure_count or deadline.remaining_seconds <= 0:
                return
            differs = best ^ donor
            is_distant = np.count_nonzero(differs) > self._size / 4
            has_improved = lane_moves.flip_components(*self._qubo, best, differs, queue, 1)
            if is_distant:
                # Under a global flip symmetry, the regions of equal values are differences too.
                has_improved |= lane_moves.flip_components(*self._qubo, best, differs, queue, 0)
                failure_count = 0 if has_improved else failure_count + 1


class ReplicaAnnealer:
    """An `Annealer` that runs one replica, then tabu search, which crosses penalty barriers much faster.

    Args:
        problem: A binary problem. A very sparse one gets no tabu search, whose moves visit every variable.

    Attributes:
        initial_read: The state after the two descent sweeps from which the temperatures are estimated.
    """

    batch_size, batch_count, sweep_count = 1, 8, _DEFAULT_SWEEPS
    is_convex = False

    def __init__(self, problem: Problem) -> None:
        self._qubo, squared_norms = _convert_problem(problem, _exceeds_density(problem, _MIN_DENSE_DENSITY))
        self._uses_tabu = _exceeds_density(problem, _MIN_TABU_DENSITY)
        self.sweep_work = problem.nonzero_count // (50 if self._uses_tabu else 5) + 8 * problem.size
        state = self._draw_state(np.random.default_rng(0))
        run_descent_sweeps(partial(replica_moves.run_sweeps, *state))
        self._schedule = Schedule(squared_norms, np.abs(state[-2]), self.sweep_work)
        self.initial_read = (state[-1] < 0).astype(np.uint8)

    def run_batch(
        self, rng: np.random.Generator, sweep_count: int, deadline: Deadline, incumbent: np.ndarray | None
    ) -> np.ndarray:
        """See `Annealer.run_batch`."""
        state = self._draw_state(rng)
        annealing_deadline = (
            Deadline(deadline.remaining_seconds / 2, deadline) if self._uses_tabu else deadline
        )
        self._schedule.anneal(
            partial(replica_moves.run_sweeps, *state),
            rng,
            sweep_count,
            annealing_deadline,
            incumbent is not None,
        )
        best_directions = state[-1].copy()
        if self._uses_tabu:
            size, excess = len(best_directions), 0.0
            tabu_counts = np.zeros(size, np.int64)
            tenure_range = min(size // 100 + 1, size - 1), min(size // 50 + 16, size)
            for progress in iterate_progress(sweep_count, self.sweep_work, deadline):
                # A move visits every variable, so the moves of a block cost about as much as its sweeps.
                tenures = rng.integers(*tenure_range, size=len(progress) * self.sweep_work // size)
                excess = replica_moves.run_tabu_moves(*state, best_directions, excess, tabu_counts, tenures)
        return (best_directions < 0).astype(np.uint8)[None]

    def _draw_state(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the kernels' leading arguments: the matrix, and random fields and directions."""
        *matrix, linear = self._qubo
        state = (*matrix, linear.copy(), np.ones(len(linear)))
        replica_moves.run_sweeps(
            *state, np.ones(1, np.float32), _COIN_FLIP_THRESHOLDS, rng.bit_generator.random_raw()
        )
        return state


def _exceeds_density(problem: Problem, density: float) -> bool:
    """Return whether `J` has more than this fraction of nonzero entries, and fits in a dense matrix."""
    return problem.size <= MAX_DENSE_VARIABLES and problem.nonzero_count > density * problem.size**2


def _convert_problem(problem: Problem, dense: bool) -> tuple[_Qubo, np.ndarray]:
    """Return the kernels' form of a problem, and the squared norm of each variable's couplings."""
    # A power of two keeps integer coefficients exact.
    factor = float(np.ldexp(1.0, -np.frexp(problem.scale)[1]))
    linear = (problem.C + problem.J.diagonal()) * factor
    if dense:
        matrix = _scale_to_float32(problem.to_dense(), 2 * factor)
        np.fill_diagonal(matrix, 0)
        row_starts = np.arange(problem.size + 1, dtype=np.uint32) * np.uint32(problem.size)
        qubo = _Qubo(row_starts, np.empty(0, np.uint32), matrix.ravel(), linear)
        return qubo, np.einsum("ij,ij->i", matrix, matrix)
    csr = problem.to_sparse()
    couplings, squared_norms = _scale_to_float32(csr.data, 2 * factor), np.empty(problem.size, np.float32)
    qubo = _Qubo(csr.indptr.astype(np.uint32), csr.indices.astype(np.uint32), couplings, linear)
    lane_moves.clear_diagonal(*qubo[:3], squared_norms)
    return qubo, squared_norms


def _scale_to_float32(values: np.ndarray, factor: float) -> np.ndarray:
    """Return `values * factor` as float32, without a float64 copy."""
    return np.multiply(values, factor, out=np.empty(values.shape, np.float32))

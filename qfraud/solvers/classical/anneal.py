"""Simulated annealing for every problem type."""

import math
import time
from collections.abc import Callable
from functools import cache
from typing import override

import numpy as np

from qfraud.errors import InputError
from qfraud.parallel import get_thread_count, map_in_threads, split_range
from qfraud.solvers.base import Samples, Solver, check_effort
from qfraud.solvers.classical.annealer import Annealer, Deadline
from qfraud.solvers.classical.binary_annealer import LaneAnnealer, ReplicaAnnealer, select_binary_annealer
from qfraud.solvers.classical.greedy import select_forward
from qfraud.solvers.classical.simplex_annealer import SimplexAnnealer
from qfraud.solvers.problem import BinaryProblem, Problem, SimplexProblem
from qfraud.utils.validation import check_number

# Below this many coefficient visits per batch, threads cost more than they save.
_MIN_THREAD_WORK = 1_000_000


class AnnealSolver(Solver):
    """Simulated annealing for simplex, capped and binary problems, with temperatures set from the problem.

    Without `time_limit`, the result depends only on the problem and the seed.

    Args:
        samples: The number of reads (annealing runs) to return. By default it depends on the problem type.
        sweeps: The length of each read; a sweep proposes one move per variable. By default it depends on
            the problem type.
        n_jobs: The number of threads; None uses all cores.
        time_limit: The maximum time in seconds. Reads are shortened to fit. Without `samples`, reads are
            repeated until the limit, each longer than the last unless `sweeps` is set.
        target: An objective at which the repetition under `time_limit` stops.
    """

    name = "anneal"
    takes_binary = takes_cap = respects_time_limit = True

    def __init__(
        self,
        samples: int | None = None,
        sweeps: int | None = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
    ) -> None:
        self.samples = samples
        self.sweeps = sweeps
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.target = target

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        check_effort(self.samples, self.sweeps)
        get_thread_count(self.n_jobs)
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0)
        if self.target is not None:
            check_number("target", self.target, -math.inf)
            if self.time_limit is None or self.samples is not None:
                raise InputError(f"`target={self.target!r}` requires `time_limit` and `samples=None`.")

    @override
    def warm_up(self, problem: Problem) -> None:
        annealer_class: Callable[[Problem], Annealer] = (
            self._select_binary_annealer(problem) if problem.binary else SimplexAnnealer
        )
        _compile_kernels(annealer_class)

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        if problem.max_nonzero == 1 and self.samples is None:
            return Samples(select_forward(problem))  # The first greedy step tries every feasible solution.
        start_time = time.perf_counter()
        deadline = Deadline(math.inf if self.time_limit is None else self.time_limit)
        annealer: Annealer
        if problem.binary:
            annealer = binary_annealer = self._select_binary_annealer(problem)(problem)
            # A read without sweeps repeats the setup's descent, which is most of the setup's time.
            if self.samples is None and deadline.remaining_seconds < (time.perf_counter() - start_time) / 2:
                return Samples(binary_annealer.initial_read)
        else:
            annealer = SimplexAnnealer(problem, deadline)
        try:
            if self.time_limit is None or self.samples is not None or annealer.is_convex:
                return self._run_fixed_reads(annealer, seed, deadline)
            return self._run_until_deadline(problem, annealer, seed, deadline, start_time)
        finally:
            deadline.cancel()  # After a KeyboardInterrupt, this ends the reads on other threads.

    def _select_binary_annealer(self, problem: Problem) -> type[LaneAnnealer | ReplicaAnnealer]:
        """Return the annealer class for a binary problem."""
        return select_binary_annealer(
            problem, math.inf if self.time_limit is None or self.samples else self.time_limit
        )

    def _run_fixed_reads(self, annealer: Annealer, seed: int, deadline: Deadline) -> Samples:
        """Run `samples` reads, or return the best read of each of the default number of batches."""
        sweep_count = self.sweeps or annealer.sweep_count
        if self.samples is None:
            read_counts = [1] * annealer.batch_count
        else:
            read_counts = [
                block.stop - block.start for block in split_range(self.samples, annealer.batch_size)
            ]
        is_long = sweep_count * annealer.sweep_work > _MIN_THREAD_WORK
        worker_count = get_thread_count(self.n_jobs) if is_long else 1

        def run_batch(index: int) -> np.ndarray:
            queued_count = math.ceil((len(read_counts) - index) / worker_count)
            batch_deadline = Deadline(deadline.remaining_seconds / queued_count, deadline)
            rng = np.random.default_rng([seed, index])
            return annealer.run_batch(rng, sweep_count, batch_deadline, None)[: read_counts[index]]

        reads = map_in_threads(run_batch, range(len(read_counts)), worker_count)
        return Samples(np.concatenate(reads), {"sweeps": sweep_count})

    def _run_until_deadline(
        self, problem: Problem, annealer: Annealer, seed: int, deadline: Deadline, start_time: float
    ) -> Samples:
        """Repeat batches on every thread, and return each thread's best read."""
        improvements: list[tuple[float, float]] = []

        def run_worker(index: int) -> np.ndarray:
            rng = np.random.default_rng([seed, index])
            sweep_count, best_read, best_objective = self.sweeps or annealer.sweep_count, None, math.inf
            while True:
                batch_start_time = time.perf_counter()
                read = annealer.run_batch(rng, sweep_count, deadline, best_read)[0]
                objective, end_time = problem.objective(read), time.perf_counter()
                if best_read is None or objective < best_objective:
                    best_read, best_objective = read, objective
                    improvements.append((end_time - start_time, objective))
                if self.target is not None and objective <= self.target:
                    deadline.cancel()
                # A much shorter batch is unlikely to improve on this one.
                if deadline.remaining_seconds < (end_time - batch_start_time) / 4:
                    return best_read
                # Linear growth gives both many restarts and long reads; which helps depends on the instance.
                sweep_count += 0 if self.sweeps else annealer.sweep_count

        worker_count = get_thread_count(self.n_jobs)
        reads = map_in_threads(run_worker, range(worker_count), worker_count)
        trace: list[tuple[float, float]] = []
        for seconds, objective in sorted(improvements):
            if not trace or objective < trace[-1][1]:
                trace.append((seconds, objective))
        return Samples(reads, trace=trace)


@cache
def _compile_kernels(annealer_class: Callable[[Problem], Annealer]) -> None:
    """Compile or load an annealer's kernels, by running it on a trivial problem."""
    problem_class = SimplexProblem if annealer_class is SimplexAnnealer else BinaryProblem
    annealer_class(problem_class(np.eye(8), -np.ones(8))).run_batch(
        np.random.default_rng(0), 1, Deadline(), None
    )

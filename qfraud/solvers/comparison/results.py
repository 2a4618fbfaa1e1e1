"""The results of a solver comparison."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

import numpy as np

from qfraud.solvers.comparison.time_to_target import (
    bootstrap_interval,
    estimate_expected_time,
    estimate_time_to_target,
)
from qfraud.solvers.problem import Problem
from qfraud.solvers.reference import Reference
from qfraud.solvers.solution import Solution


@dataclass(frozen=True)
class Run:
    """One run of a solver.

    Attributes:
        seed: The random seed.
        solution: The result, or None if the solver returned none within the time limit.
        measures: The result of the comparison's `measure` function.
        seconds: The duration. For a remote device it is the device time, without queue or network.
        trace: `(seconds, objective)` of each improvement, in order.
    """

    seed: int
    solution: Solution | None
    measures: dict[str, float]
    seconds: float
    trace: Sequence[tuple[float, float]]

    @property
    def objective(self) -> float:
        """The minimized objective; infinity if there is no solution."""
        return self.trace[-1][1] if self.trace else math.inf


@dataclass(frozen=True)
class SolverComparison:
    """The runs of several solvers. Indexing by solver name, or iterating, gives rows of statistics.

    Rows and summaries give objectives as the instance defines them: a maximization has its original sign.

    Attributes:
        problem: The problem that was solved.
        reference: The reference for the gaps.
        runs: Solver name -> its runs.
        target_gap: The largest gap that counts as a success.
        budget: The time for which `success_in_budget` is estimated, in seconds.
        time_limit: The enforced time per run in seconds, if any.
    """

    problem: Problem
    reference: Reference
    runs: dict[str, list[Run]]
    target_gap: float
    budget: float
    time_limit: float | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, name: str) -> dict[str, Any]:
        """Return a solver's statistics: medians over its runs, and means of the measures."""
        runs, sign = self.runs[name], self.problem.objective_sign
        objectives = [run.objective for run in runs]
        gaps = [self.reference.compute_gap(objective) for objective in objectives]
        solutions = [run.solution for run in runs if run.solution]
        measures = [run.measures for run in runs if run.solution]
        return {
            "name": name,
            "objective": sign * median(objectives),
            "best_objective": sign * min(objectives),
            "gap": median(gaps),
            "best_gap": min(gaps),
            "worst_gap": max(gaps),
            "raw_gap": _get_median([solution.raw_gap for solution in solutions]),
            "seconds": median(run.seconds for run in runs),
            "queue_seconds": _get_median([solution.details.get("queue_seconds") for solution in solutions]),
            "kept": round(median(solution.kept for solution in solutions)) if solutions else None,
            "timeout_count": len(runs) - len(solutions),
            **self._compute_success_statistics(runs),
            **{key: fmean(values[key] for values in measures) for key in (measures[0] if measures else ())},
        }

    def summary(self, samples: bool = False) -> dict[str, Any]:
        """Summarize the comparison, including every run.

        Args:
            samples: Whether to include each run's weights and raw samples.

        Returns:
            A JSON-serializable dict, with None for infinite values.
        """
        problem = self.problem
        return {
            "problem": {
                "variables": problem.size,
                "binary": problem.binary,
                "max_nonzero": problem.max_nonzero,
                "maximize": problem.negated,
            },
            "reference": {
                "objective": problem.objective_sign * self.reference.objective,
                "kind": self.reference.kind,
            },
            "target_gap": self.target_gap,
            "budget_seconds": self.budget,
            "time_limit": self.time_limit,
            "solvers": [
                {key: _replace_infinity(value) for key, value in row.items()}
                | {"runs": [self._summarize_run(run, samples) for run in self.runs[row["name"]]]}
                for row in self
            ],
        }

    def __repr__(self) -> str:
        line = "{name:<16} objective {objective:<14.9g} gap {gap:<9.2g} {seconds:>9.4f} s  {kept} nonzero"
        title = f"{self.problem!r}, gaps to the {self.reference.kind}"
        return "\n".join([title, *(line.format(**row) for row in self)])

    def _compute_success_statistics(self, runs: list[Run]) -> dict[str, Any]:
        """Return the success rates and the times to target, with their intervals."""
        durations = np.array([run.seconds for run in runs])
        first_success_times = np.array([self._find_first_success(run) for run in runs])
        is_success = np.isfinite(first_success_times)
        success_rate = float(is_success.mean())
        run_count = self.budget // max(float(np.median(durations)), 1e-9)
        statistics: dict[str, Any] = {
            "success_rate": success_rate,
            "success_in_budget": 1 - (1 - success_rate) ** run_count,
        }
        for key, estimator, seconds in (
            ("seconds_to_target", estimate_time_to_target, durations),
            (
                "expected_seconds_to_target",
                estimate_expected_time,
                np.minimum(first_success_times, durations),
            ),
        ):
            statistics[key] = _replace_infinity(float(estimator(seconds, is_success)))
            statistics[f"{key}_interval"] = bootstrap_interval(estimator, seconds, is_success)
        return statistics

    def _find_first_success(self, run: Run) -> float:
        """Return the time at which a run first reached `target_gap`, or infinity."""
        compute_gap = self.reference.compute_gap
        return next((time for time, value in run.trace if compute_gap(value) <= self.target_gap), math.inf)

    def _summarize_run(self, run: Run, include_samples: bool) -> dict[str, Any]:
        """Return one run as a JSON-serializable dict."""
        solution, sign = run.solution, self.problem.objective_sign
        summary: dict[str, Any] = {
            "seed": int(run.seed),
            "objective": None,
            "gap": None,
            "timed_out": solution is None,
        }
        if solution is not None:
            summary |= solution.summary() | run.measures
            summary |= {"objective": sign * run.objective, "wall_seconds": solution.seconds}
            if include_samples:
                summary |= {"weights": solution.weights.tolist(), "samples": solution.samples.tolist()}
        trace = [
            {
                "seconds": time,
                "objective": sign * value,
                "gap": _replace_infinity(self.reference.compute_gap(value)),
            }
            for time, value in run.trace
        ]
        return summary | {"seconds": run.seconds, "trace": trace}


def _get_median(values: list[float | None]) -> float | None:
    """Return the median of the values that are not None, or None if there are none."""
    present_values = [value for value in values if value is not None]
    return median(present_values) if present_values else None


def _replace_infinity(value: Any) -> Any:
    """Replace infinite values, which JSON lacks, by None, also inside a list."""
    if isinstance(value, list):
        return [_replace_infinity(element) for element in value]
    return None if isinstance(value, float) and math.isinf(value) else value

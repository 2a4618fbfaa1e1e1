"""The solver interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qfraud.errors import InputError
from qfraud.solvers.problem import Problem
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

MAX_SAMPLES, MAX_SWEEPS = 10_000, 10_000_000


@dataclass(frozen=True)
class Samples:
    """The raw output of a solver.

    Attributes:
        weights: One row per sample, in any order. Rows need not be feasible.
        details: JSON-serializable metadata for the report, such as a job ID.
        optimal: Whether the best row is a proven optimum.
        trace: `(seconds, objective)` of each improvement in order, if the solver records them.
    """

    weights: ArrayLike
    details: dict[str, Any] = field(default_factory=dict)
    optimal: bool = False
    trace: Sequence[tuple[float, float]] = ()


class Solver(Stored, BaseEstimator):
    """Base class of all solvers. A subclass implements `sample`.

    As in scikit-learn, `__init__` only stores its arguments. `solve` validates, repairs and ranks the
    samples.

    Attributes:
        takes_binary: Whether the solver supports a `BinaryProblem`.
        takes_cap: Whether the solver supports a `SimplexProblem` with `max_nonzero`.
        deterministic: Whether the result is independent of the seed, so that a restart is useless.
        respects_time_limit: Whether the solver returns at once, or within its `time_limit` parameter. A
            comparison runs any other solver in a process that it can kill.
    """

    takes_binary = False
    takes_cap = False
    deterministic = False
    respects_time_limit = False

    @property
    def name(self) -> str:
        """The name in reports; by default, the class name."""
        return type(self).__name__

    @property
    def paid(self) -> bool:
        """Whether a solve is billed or uses an allocation."""
        return False

    @property
    def max_job_count(self) -> int:
        """The maximum number of jobs that one solve submits, if the solver is paid."""
        return 1

    def warm_up(self, problem: Problem) -> None:
        """Import and compile what `sample` needs, so that the measured time excludes it.

        Args:
            problem: The problem that will be passed to `sample`.
        """

    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        """Validate the solver's parameters against a problem's size and type, before the problem is built.

        Args:
            variables: The number of variables.
            binary: Whether the variables are binary.
            max_nonzero: The cardinality constraint, if any.

        Raises:
            InputError: If a parameter is invalid or the solver does not support the problem.
        """
        if binary and not self.takes_binary:
            raise InputError(
                f"The solver {self.name} does not support binary weights; use `solver='anneal'`."
            )
        if max_nonzero is not None and max_nonzero < variables and not self.takes_cap:
            raise InputError(f"The solver {self.name} does not support `max_nonzero`; use `solver='anneal'`.")

    def sample(self, problem: Problem, seed: int) -> Samples:
        """Search for weights with a low objective.

        Args:
            problem: The problem to minimize.
            seed: The random seed. A local solver returns the same samples for the same seed.

        Returns:
            One or more candidate weight vectors.
        """
        raise NotImplementedError


def check_effort(samples: int | None, sweeps: int | None) -> None:
    """Validate the parameters that the local search solvers share.

    Args:
        samples: The number of reads, or None for the default.
        sweeps: The length of each read, or None for the default.

    Raises:
        InputError: If either is not a positive integer within its limit.
    """
    for name, value, maximum in (("samples", samples, MAX_SAMPLES), ("sweeps", sweeps, MAX_SWEEPS)):
        if value is not None:
            check_number(name, value, 1, maximum, integer=True)

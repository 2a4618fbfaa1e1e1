"""The base class of the Dirac-3 solver and its emulator."""

from typing import override

from qfraud.errors import InputError
from qfraud.solvers.base import Solver
from qfraud.solvers.constants import DEVICE_LIMITS
from qfraud.utils.validation import check_choice, check_number

MAX_SAMPLES, MAX_JOBS = 100, 20
#: The limit on variables also bounds the sum of an integer job's levels.
LEVELS_PER_BINARY_VARIABLE = 2


class Dirac3Base(Solver):
    """The parameters and limits that the device and its emulator share."""

    takes_binary = takes_cap = True
    device: str
    samples: int
    max_jobs: int
    polish: bool

    @property
    @override
    def max_job_count(self) -> int:
        return self.max_jobs

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        check_choice("device", self.device, DEVICE_LIMITS)
        check_number("samples", self.samples, 1, MAX_SAMPLES, integer=True)
        check_number("max_jobs", self.max_jobs, 1, MAX_JOBS, integer=True)
        limit = DEVICE_LIMITS[self.device] // (LEVELS_PER_BINARY_VARIABLE if binary else 1)
        if (variable_count := min(variables, max_nonzero or variables)) > limit:
            raise InputError(
                f"The device {self.device} takes at most {limit:,} {'binary ' * binary}variables; this "
                f"problem has up to {variable_count:,}. Reduce `max_learners`, or use `solver='anneal'`."
            )

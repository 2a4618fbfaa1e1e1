"""D-Wave's tabu search for QUBOs."""

from typing import TYPE_CHECKING, override

from qfraud.errors import InputError
from qfraud.solvers.problem import MAX_DENSE_VARIABLES
from qfraud.solvers.qubo.sampler import LocalSearchSolver
from qfraud.utils.imports import import_optional

if TYPE_CHECKING:
    import dimod


class TabuSolver(LocalSearchSolver):
    """The `TabuSampler` of dwave-samplers through the dimod adapter. Requires the extra `neal`.

    The search is bounded by its move count and not by a timeout, so a seed gives one result. It stores a
    dense matrix, which limits it to 10,000 variables.

    Args:
        samples: Reads in each call: 4 in a global search, 1 in each round.
        sweeps: Moves in each read: 10,000 in a global search, 200 in each round. A move scans every variable.
        bits: As for `DimodSolver`.
        rounds: As for `DimodSolver`.
    """

    name = "tabu"

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        super().check(variables, binary, max_nonzero)
        if variables > MAX_DENSE_VARIABLES:
            raise InputError(
                f"The solver tabu supports at most {MAX_DENSE_VARIABLES:,} variables; the problem has "
                f"{variables:,}. Use `solver='anneal'`."
            )
        import_optional("dwave.samplers", "neal")

    @override
    def call_sampler(self, bqm: dimod.BinaryQuadraticModel, seed: int, is_global: bool) -> dimod.SampleSet:
        sampler = import_optional("dwave.samplers", "neal").TabuSampler()
        return sampler.sample(
            bqm,
            num_reads=self.samples or (4 if is_global else 1),
            coefficient_z_first=self.sweeps or (10_000 if is_global else 200),
            lower_bound_z=0,
            num_restarts=0,
            timeout=None,
            seed=seed,
        )

"""D-Wave's simulated annealer for QUBOs."""

from typing import TYPE_CHECKING, override

import numpy as np

from qfraud.solvers.qubo.sampler import LocalSearchSolver
from qfraud.utils.imports import import_optional

if TYPE_CHECKING:
    import dimod


class NealSolver(LocalSearchSolver):
    """`neal` through the dimod adapter. Requires the extra `neal`.

    Args:
        samples: Reads in each call: 10 in a global search, 2 in a round.
        sweeps: Sweeps in each read: 1,000 in a global search, 50 in a round.
        bits: As for `DimodSolver`.
        rounds: As for `DimodSolver`.
    """

    name = "neal"

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        super().check(variables, binary, max_nonzero)
        import_optional("neal", "neal")

    @override
    def call_sampler(self, bqm: dimod.BinaryQuadraticModel, seed: int, is_global: bool) -> dimod.SampleSet:
        if is_global:
            read_count, sweep_count, beta_range = 10, 1000, None
        else:  # computing neal's default `beta_range` would take longer than a round's annealing
            mean_bias = np.abs(np.fromiter(bqm.linear.values(), float)).mean() or 1.0
            read_count, sweep_count, beta_range = 2, 50, (1 / mean_bias, 1e4 / mean_bias)
        return (
            import_optional("neal", "neal")
            .SimulatedAnnealingSampler()
            .sample(
                bqm,
                num_reads=self.samples or read_count,
                num_sweeps=self.sweeps or sweep_count,
                beta_range=beta_range,
                seed=seed,
            )
        )

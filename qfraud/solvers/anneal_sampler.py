"""The annealer as a dimod sampler."""

from typing import Any, override

import dimod
import numpy as np

from qfraud.solvers.classical.anneal import AnnealSolver
from qfraud.solvers.dispatch import draw_samples
from qfraud.solvers.io.dimod_models import from_bqm, get_variable_order


class AnnealSampler(dimod.Sampler):
    """`AnnealSolver` for binary quadratic models, with the parameter names of D-Wave's samplers."""

    @property
    @override
    def parameters(self) -> dict[str, list[str]]:
        """The keyword arguments of `sample`."""
        return {name: [] for name in ("num_reads", "num_sweeps", "seed", "time_limit", "n_jobs")}

    @property
    @override
    def properties(self) -> dict[str, Any]:
        """Empty: the sampler has no properties."""
        return {}

    @override
    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        seed: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        **parameters: Any,
    ) -> dimod.SampleSet:
        """Minimize a model. The samples are local minima, not draws from a Boltzmann distribution.

        Args:
            bqm: The model, with spin or binary variables.
            num_reads: The number of samples; see `samples` of `AnnealSolver`.
            num_sweeps: The length of each read.
            seed: The random seed; None draws a new one.
            time_limit: The maximum annealing time in seconds.
            n_jobs: The number of threads; None uses all cores.
            **parameters: Ignored with a warning, as dimod's sampler interface specifies.

        Returns:
            The samples, with the model's labels, variable type and energies.

        Raises:
            InputError: If a parameter or a bias is invalid.
        """
        self.remove_unknown_kwargs(**parameters)
        if not bqm.num_variables:
            return dimod.SampleSet.from_samples_bqm((np.empty((num_reads or 1, 0), np.int8), []), bqm)
        solver = AnnealSolver(num_reads, num_sweeps, n_jobs, time_limit)
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
        bits = np.asarray(draw_samples(from_bqm(bqm), solver, seed)[0].weights, dtype=np.int8)
        values = 2 * bits - 1 if bqm.vartype is dimod.SPIN else bits
        return dimod.SampleSet.from_samples_bqm((values, get_variable_order(bqm)), bqm)

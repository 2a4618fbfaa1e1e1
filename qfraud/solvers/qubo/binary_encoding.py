"""A weight problem as a QUBO, for dimod's samplers."""

import dimod
import numpy as np
from numpy.typing import ArrayLike

from qfraud.errors import InputError
from qfraud.solvers.errors import SolverError
from qfraud.solvers.io.dimod_models import to_bqm
from qfraud.solvers.problem import Problem
from qfraud.solvers.reformulation import estimate_coordinate_steps
from qfraud.utils.validation import check_number

MAX_BITS, MAX_BINARY_VARIABLES = 16, 10_000
_PENALTY_SCALE = 0.01


class BinaryEncoding:
    """`problem` as a binary quadratic model, with the decoding of its samples.

    A `BinaryProblem` is a QUBO already. On the simplex, weight `i` is
    `base[i] + step[i] * sum(2**b * x[i * bits + b] for b in range(bits))`. Where the weights sum to one,
    the energy is the objective. Elsewhere it is, to first order, the objective of the renormalized weights,
    plus a penalty on the squared excess. The penalty can therefore be weak, which matters because a
    strong one blocks an annealer's single-bit moves.

    Args:
        problem: The problem to encode.
        bits: Binary variables for each weight.
        center: The feasible weights that the energy is expanded around; by default, equal ones.
        base: The lowest value of each weight.
        step: The value of each weight's lowest bit. By default a weight ranges up to twice its center, plus
            its optimal increase when the other weights are fixed.

    Attributes:
        bqm: The `dimod.BinaryQuadraticModel`, with variables labeled from 0.

    Raises:
        InputError: If the problem has a `max_nonzero`, or its encoding is too large.
    """

    def __init__(
        self,
        problem: Problem,
        bits: int = 3,
        center: ArrayLike | None = None,
        base: float | np.ndarray = 0.0,
        step: float | np.ndarray | None = None,
    ) -> None:
        ones = np.ones(problem.size)
        if problem.binary:
            self.bqm, self._base, self._bit_values = to_bqm(problem), 0 * ones, ones[:, None]
            return
        if problem.capped:
            raise InputError("A single binary model cannot express `max_nonzero`; export to .npz or .lp.")
        check_encodable(problem.size, bits)
        center = ones / problem.size if center is None else np.asarray(center)
        if step is None:
            increases = np.maximum(estimate_coordinate_steps(problem, center), 0)
            step = np.minimum(2 * center + increases, 1) / (2**bits - 1)
        self._base, self._bit_values = base * ones, np.outer(step * ones, 2.0 ** np.arange(bits))
        quadratic, linear = _expand_objective(problem, center)
        shift, values = self._base - center, self._bit_values.ravel()
        weight_indices = np.arange(problem.size).repeat(bits)
        self.bqm = _build_bqm(
            quadratic[np.ix_(weight_indices, weight_indices)] * np.outer(values, values),
            (linear + 2 * quadratic @ shift)[weight_indices] * values,
            problem.objective(center) + shift @ (quadratic @ shift + linear),
        )

    def decode(self, sampleset: dimod.SampleSet) -> np.ndarray:
        """Convert samples to weights, matching variables by label.

        Args:
            sampleset: Samples of `bqm`.

        Returns:
            One row of weights per sample, not renormalized.

        Raises:
            SolverError: If `sampleset` is empty or lacks a variable.
        """
        labels = range(self._bit_values.size)
        if not isinstance(sampleset, dimod.SampleSet):
            raise SolverError(f"The sampler returned a {type(sampleset).__name__}, not a dimod.SampleSet.")
        if not len(sampleset) or any(label not in sampleset.variables for label in labels):
            raise SolverError(f"The sampler returned no sample with all of the variables 0 to {labels[-1]}.")
        bits = sampleset.record.sample[:, [sampleset.variables.index(label) for label in labels]] > 0
        return self._base + np.einsum(
            "sib,ib->si", bits.reshape(-1, *self._bit_values.shape), self._bit_values
        )


def check_encodable(variable_count: int, bits: int) -> None:
    """Check the size of a QUBO before it is built.

    Args:
        variable_count: The number of weights.
        bits: Binary variables for each weight.

    Raises:
        InputError: If the QUBO would exceed `MAX_BINARY_VARIABLES`.
    """
    check_number("bits", bits, 1, MAX_BITS, integer=True)
    if variable_count * bits > MAX_BINARY_VARIABLES:
        raise InputError(
            f"{variable_count:,} weights of {bits} bits require {variable_count * bits:,} binary variables; "
            f"the limit is {MAX_BINARY_VARIABLES:,}. Reduce `bits` or `max_learners`, or use "
            "`solver='anneal'`."
        )


def _expand_objective(problem: Problem, center: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Expand the energy in a step `d`: the objective along `d - sum(d) * center`, plus a penalty."""
    half_gradient = problem.J @ center
    quadratic = problem.J - half_gradient - half_gradient[:, None] + center @ half_gradient
    gradient = 2 * half_gradient + problem.C
    linear = gradient - gradient @ center
    penalty = _PENALTY_SCALE * np.abs(quadratic.diagonal()).mean() + np.abs(linear) @ center
    return quadratic + penalty, linear


def _build_bqm(quadratic: np.ndarray, linear: np.ndarray, offset: float) -> dimod.BinaryQuadraticModel:
    """Build the model of `x'(quadratic)x + linear'x + offset`."""
    couplings = 2 * np.triu(quadratic, 1)
    return dimod.BinaryQuadraticModel(linear + quadratic.diagonal(), couplings, float(offset), dimod.BINARY)

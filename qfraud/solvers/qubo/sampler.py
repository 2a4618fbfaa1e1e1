"""The adapter from dimod samplers to solvers."""

import math
from typing import TYPE_CHECKING, Any, override

import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.base import Samples, Solver, check_effort
from qfraud.solvers.polish import polish_samples
from qfraud.solvers.problem import Problem, SimplexProblem
from qfraud.solvers.qubo.binary_encoding import BinaryEncoding, check_encodable
from qfraud.solvers.reformulation import (
    build_swap_reformulation,
    compute_lower_bounds,
    estimate_coordinate_steps,
    select_best_sample,
    select_working_set,
)
from qfraud.utils.validation import check_number

if TYPE_CHECKING:
    import dimod

MAX_ROUNDS = 10_000
_DEFAULT_ROUNDS, _MAX_KEPT_SAMPLES = 30, 1_000
_ROUNDS_PER_SELECTION = 6
_STEP_GROWTH, _STEP_DECAY = 1.3, 0.6
_MAX_ENTERING_COUNT, _ZERO_TOLERANCE = 120, 1e-9


class EncodedSolver(Solver):
    """Solves any problem by calls of a QUBO sampler. A subclass implements `call_sampler`.

    A binary problem takes one call. A simplex problem takes one call with several bits per weight, or
    rounds that each propose a step for every weight, of which the sampler selects a subset. Under
    `max_nonzero`, the first sixth of the calls selects the nonzero weights and the rest optimizes them.
    After a single call they are fitted locally, and `details["raw_objective"]` is the objective before that.
    """

    takes_binary = takes_cap = True
    bits: int | None
    rounds: int | None

    def call_sampler(self, bqm: dimod.BinaryQuadraticModel, seed: int, is_global: bool) -> dimod.SampleSet:
        """Sample a binary quadratic model.

        Args:
            bqm: The model.
            seed: The seed, for a sampler that takes one.
            is_global: True for a global search; False for one of many rounds, where a short run suffices.

        Returns:
            The samples.
        """
        raise NotImplementedError

    @property
    @override
    def max_job_count(self) -> int:
        return self._get_rounds_and_bits()[0]

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        if self.rounds is not None:
            check_number("rounds", self.rounds, 1, MAX_ROUNDS, integer=True)
        if not binary:
            check_encodable(min(variables, max_nonzero or variables), self._get_rounds_and_bits()[1])

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        rng, (round_count, bits) = np.random.default_rng(seed), self._get_rounds_and_bits()
        if problem.binary:
            return Samples(self._sample_encoding(BinaryEncoding(problem), rng, True), {"sampler_calls": 1})
        if problem.capped:
            selection_count = math.ceil(round_count / _ROUNDS_PER_SELECTION)
            samples = self._select_support(problem, selection_count, rng)
            samples = self._refine_samples(problem, samples, round_count - selection_count, rng)
        elif round_count == 1:
            samples = self._sample_encoding(_encode_weight_ranges(problem, bits), rng, True)
        else:
            samples = self._refine_samples(
                problem, np.full((1, problem.size), 1 / problem.size), round_count, rng
            )
        result = Samples(samples, {"sampler_calls": round_count})
        return (
            polish_samples(problem, result, keep_support=True)
            if problem.capped and round_count == 1
            else result
        )

    def _select_support(self, problem: Problem, call_count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample swaps from the best selection so far, `call_count` times; return all samples."""
        samples, center = np.empty((0, problem.size)), None
        for _ in range(call_count):
            swaps = build_swap_reformulation(problem, center)
            values = self._sample_encoding(BinaryEncoding(swaps.subproblem), rng, True)
            samples = np.vstack([samples, swaps.variable_map.decode(values)])
            center, _ = select_best_sample(problem, samples)
        return samples

    def _refine_samples(
        self, problem: Problem, samples: np.ndarray, round_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Run rounds from the best of `samples`; return the samples of the last round that improved on it."""
        weights, objective = select_best_sample(problem, samples)
        step_sizes, bits = weights * rng.choice([-1.0, 1.0], problem.size), self._get_rounds_and_bits()[1]
        for _ in range(round_count if weights.any() else 0):
            indices = select_working_set(problem, weights, _MAX_ENTERING_COUNT)
            subproblem = SimplexProblem(
                problem.J[np.ix_(indices, indices)], problem.C[indices], problem.offset
            )
            center, entering_step = weights[indices], np.median(np.abs(step_sizes[weights > 0]))
            steps = np.where(center > 0, np.maximum(step_sizes[indices], -center), entering_step)
            encoding = BinaryEncoding(subproblem, bits, center, base=center, step=steps / (2**bits - 1))
            decoded = self._sample_encoding(encoding, rng, False)
            decoded[decoded < _ZERO_TOLERANCE * center] = 0
            feasible = subproblem.repair_samples(decoded)
            objectives = np.where(feasible.any(axis=1), subproblem.objectives(feasible), np.inf)
            is_moved = np.zeros(len(indices), bool)
            if objectives[best_index := objectives.argmin()] < objective:
                samples = np.zeros((len(feasible), problem.size))
                samples[:, indices] = feasible
                weights, objective = samples[best_index], objectives[best_index]
                is_moved = decoded[best_index] != center
            # An accepted step grows; a rejected step reverses and shrinks.
            step_sizes[indices] = steps * np.where(is_moved, _STEP_GROWTH, -_STEP_DECAY)
        return samples

    def _get_rounds_and_bits(self) -> tuple[int, int]:
        """Resolve the defaults of `rounds` and `bits`: a paid sampler is called once."""
        rounds = self.rounds or (1 if self.paid else _DEFAULT_ROUNDS)
        return rounds, (3 if rounds == 1 else 1) if self.bits is None else self.bits

    def _sample_encoding(
        self, encoding: BinaryEncoding, rng: np.random.Generator, is_global: bool
    ) -> np.ndarray:
        """Call the sampler once and decode its best samples."""
        sampleset = self.call_sampler(encoding.bqm, int(rng.integers(2**31 - 1)), is_global)
        if hasattr(sampleset, "truncate") and len(sampleset) > _MAX_KEPT_SAMPLES:
            sampleset = sampleset.truncate(_MAX_KEPT_SAMPLES)
        return encoding.decode(sampleset)


class LocalSearchSolver(EncodedSolver):
    """The parameters of the built-in samplers, which draw `samples` reads of `sweeps` steps in each call."""

    def __init__(
        self,
        samples: int | None = None,
        sweeps: int | None = None,
        bits: int | None = None,
        rounds: int | None = None,
    ) -> None:
        self.samples = samples
        self.sweeps = sweeps
        self.bits = bits
        self.rounds = rounds

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        super().check(variables, binary, max_nonzero)
        check_effort(self.samples, self.sweeps)


class DimodSolver(EncodedSolver):
    """Wraps a dimod sampler. `solve` does so automatically; construct it directly to set its options.

    Args:
        sampler: An object with dimod's `sample(bqm)`. It receives a seed if its `parameters` list one.
        parameters: Keyword arguments for each call, such as `{"num_reads": 100}`.
        bits: Binary variables for each simplex weight: 1, or 3 if there is one round.
        rounds: Calls of the sampler for a simplex problem: 30, or 1 on a QPU or a hybrid service.

    A model file keeps the sampler's name only, since a sampler may hold a token.
    """

    def __init__(
        self,
        sampler: Any,
        parameters: dict[str, Any] | None = None,
        bits: int | None = None,
        rounds: int | None = None,
    ) -> None:
        self.sampler = sampler
        self.parameters = parameters
        self.bits = bits
        self.rounds = rounds

    @property
    @override
    def name(self) -> str:
        return self.sampler if isinstance(self.sampler, str) else type(self.sampler).__name__

    @property
    @override
    def paid(self) -> bool:
        return _is_remote(self.sampler)

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        if not hasattr(self.sampler, "sample"):
            raise InputError(
                f"The sampler {self.name} has no method `sample`. A model file keeps only a sampler's "
                "name: to fit a loaded model, set `solver` again with set_params."
            )
        accepted = getattr(self.sampler, "parameters", None)
        if accepted is not None and (unknown := sorted(set(self.parameters or ()) - set(accepted))):
            raise InputError(f"{self.name} takes no parameter {unknown}; it takes {sorted(accepted)}.")
        super().check(variables, binary, max_nonzero)

    @override
    def call_sampler(self, bqm: dimod.BinaryQuadraticModel, seed: int, is_global: bool) -> dimod.SampleSet:
        seed_parameter = {"seed": seed} if "seed" in getattr(self.sampler, "parameters", ()) else {}
        return self.sampler.sample(bqm, **(seed_parameter | (self.parameters or {})))

    def _get_stored_state(self) -> dict[str, Any]:
        return super()._get_stored_state() | {"sampler": self.name, "parameters": None}


def _encode_weight_ranges(problem: Problem, bits: int) -> BinaryEncoding:
    """Encode each weight on a grid over the range that is predicted from equal weights."""
    center = np.full(problem.size, 1 / problem.size)
    steps = estimate_coordinate_steps(problem, center)
    margin = min(float(np.sqrt(np.mean(steps**2))), 1 / problem.size)
    lower_bounds = compute_lower_bounds(center, steps, margin)
    upper_bounds = np.minimum(center + np.maximum(steps, 0) + margin, 1)
    return BinaryEncoding(problem, bits, center, lower_bounds, (upper_bounds - lower_bounds) / (2**bits - 1))


def _is_remote(sampler: Any) -> bool:
    """Test whether a sampler, or one that it wraps, is a QPU or a hybrid service."""
    category = getattr(sampler, "properties", {}).get("category")
    return category in ("qpu", "hybrid") or any(map(_is_remote, getattr(sampler, "children", ())))

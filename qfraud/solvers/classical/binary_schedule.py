"""The temperature schedule and the acceptance rule for binary problems."""

import math
from collections.abc import Callable

import numpy as np

from qfraud.solvers.classical.annealer import Deadline, get_quantile, iterate_progress
from qfraud.solvers.classical.lane_moves import THRESHOLD_COUNT

# The temperatures of the schedule's main part, relative to the typical barrier, and the durations between.
_MAIN_TEMPERATURES, _MAIN_DURATIONS = (0.6, 0.4, 0.18), (0.5, 0.5)
# A head covers the strongest variables and a tail the weakest, with these durations per factor of e.
_HEAD_DURATION, _TAIL_DURATION = 0.02, 0.07
_FINAL_TEMPERATURE = 0.03
# The lower quartile of a spin glass's flip costs at a local minimum, in standard deviations of the field.
_SPIN_GLASS_CHEAP_COST = 0.7
# The best temperatures differ between instances, and are lower for long reads, so restarts vary them.
_RESTART_FACTORS = (0.55, 1.05)
_MAX_DESCENT_SWEEPS = 100

# A flip is accepted if it costs less than the temperature times 0.7 + 0.3 * Exp(1). The Metropolis rule,
# which has Exp(1) alone, needs more sweeps for the same objective.
_THRESHOLDS = np.random.default_rng(0).permutation(
    0.7 - 0.3 * np.log((np.arange(THRESHOLD_COUNT, dtype=np.float32) + 0.5) / THRESHOLD_COUNT)
)

#: A kernel's `run_sweeps`, bound to a problem and a state. It takes temperatures, thresholds and a seed.
type SweepFunction = Callable[[np.ndarray, np.ndarray, int], bool]


class Schedule:
    """Temperatures derived from a problem's couplings. They are piecewise geometric.

    Args:
        squared_norms: The squared norm of each variable's couplings.
        flip_costs: The absolute objective change of each flip, near a local minimum.
        sweep_work: The number of coefficients that one sweep visits.
    """

    def __init__(self, squared_norms: np.ndarray, flip_costs: np.ndarray, sweep_work: int) -> None:
        is_coupled = squared_norms > 0
        # The standard deviation of each local field in a random state. Any scale suits a linear objective.
        deviations = np.sqrt(squared_norms[is_coupled]) / 2 if is_coupled.any() else np.ones(1)
        typical_deviation = float(np.minimum(deviations, get_quantile(deviations, 0.98)).mean())
        # That overestimates the barriers if many flips are cheap, as with couplings of one sign.
        relative_costs = flip_costs[is_coupled] / deviations
        cheap_cost = get_quantile(relative_costs[relative_costs > 1e-4], 0.25) or 1.0
        barrier = typical_deviation * min(1.0, cheap_cost / _SPIN_GLASS_CHEAP_COST)
        main = [barrier * temperature for temperature in _MAIN_TEMPERATURES]
        first = main[0] * max(1.0, float(deviations.max()) / typical_deviation)
        last = _FINAL_TEMPERATURE * min(barrier, get_quantile(deviations, 0.02))
        head, tail = _HEAD_DURATION * math.log(first / main[0]), _TAIL_DURATION * math.log(main[-1] / last)
        times = np.cumsum([0, head, *_MAIN_DURATIONS, tail])
        self._positions, self._log_temperatures = times / times[-1], np.log([first, *main, last])
        self._sweep_work = sweep_work

    def anneal(
        self,
        run_sweeps: SweepFunction,
        rng: np.random.Generator,
        sweep_count: int,
        deadline: Deadline,
        is_restart: bool,
    ) -> None:
        """Run the schedule, then descend to a local minimum.

        Args:
            run_sweeps: The kernel.
            rng: The source of the kernel's seeds.
            sweep_count: The length of the schedule, unless `deadline` shortens it.
            deadline: The time by which the read ends.
            is_restart: Whether to scale the temperatures by a random factor.
        """
        knots = self._log_temperatures + (np.log(rng.uniform(*_RESTART_FACTORS)) if is_restart else 0)
        for progress in iterate_progress(sweep_count, self._sweep_work, deadline):
            log_temperatures = np.interp(progress, self._positions, knots)
            run_sweeps(
                np.exp(log_temperatures, dtype=np.float32), _THRESHOLDS, rng.bit_generator.random_raw()
            )
        for _ in range(_MAX_DESCENT_SWEEPS // 2):
            if not run_descent_sweeps(run_sweeps) or deadline.remaining_seconds <= 0:
                break


def run_descent_sweeps(run_sweeps: SweepFunction) -> bool:
    """Run two sweeps at temperature 0, which bring a random state near a local minimum.

    Args:
        run_sweeps: The kernel.

    Returns:
        Whether the second sweep changed the state.
    """
    return run_sweeps(np.zeros(2, np.float32), _THRESHOLDS, 0)

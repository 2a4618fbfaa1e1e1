"""Cross-fitted boosting of pair tables.

One model is trained per fold, on the other folds, and all models share their pairs. Every row thus has an
out-of-fold margin, used for early stopping, the weight problem and the alert threshold, while the mean of the
models is trained on all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qfraud.core.calibration import compute_base_margin
from qfraud.core.samples import EncodedSamples
from qfraud.parallel import map_in_threads, split_range
from qfraud.qboost.constants import FOLD_COUNT
from qfraud.qboost.pair_tables.axes import TrainingAxes
from qfraud.qboost.pair_tables.folds import Fold, RowSample
from qfraud.qboost.pair_tables.grids import GridSampler
from qfraud.qboost.pair_tables.pair_pool import FoldTable, PairPool, Steps
from qfraud.qboost.pair_tables.tree_builder import TreeBuilder, add_tables, allocate_lanes
from qfraud.utils.progress import track_step

_ROUNDS_PER_STAGE = 8  # rows are resampled after each stage
_THINNING_ROUND, _TRACKED_SAMPLE_COUNT = 2 * _ROUNDS_PER_STAGE, 32
_MAX_ROUND_COUNT = 640
_STEPS_PER_ROUND = 3  # in each fold model
_MIN_RELATIVE_IMPROVEMENT, _MIN_IMPROVEMENT = 1e-3, 0.05
_LEARNING_RATE_RANGE = (0.02, 0.6)
_RATE_DECREASE = 0.7
_CANDIDATE_COUNT_RANGE = (16, 256)  # candidate pairs per round
_SAMPLE_SIZE_RANGE = (6_000, 32_000)  # rows per class
_LONG_TABLE_ROW_COUNT = 50_000
_MODEL_AXIS_LANE_COUNT = FOLD_COUNT // 4
_AXES_PER_CANDIDATE = 4


class _Schedule(NamedTuple):
    """The initial learning rate, its factor after an improvement, and the stalled stages before stopping."""

    base_rate: float
    rate_increase: float
    early_stopping_stages: int


# Smaller steps lower the variance, which matters less on a long table and costs more there.
_SHORT_TABLE_SCHEDULE, _LONG_TABLE_SCHEDULE = _Schedule(0.05, 1.1, 3), _Schedule(0.1, 1.15, 2)


@dataclass(frozen=True)
class BoosterConfig:
    """The boosting parameters of `QBoostClassifier`; None selects a value from the data."""

    max_learners: int
    singles_only: bool
    learning_rate: float | None
    rounds: int | None


class Booster:
    """Trains the tables on construction.

    Args:
        samples: Training rows, with normalized weights and at most `FOLD_COUNT` folds.
        axes: The axes of `samples`.
        config: Boosting parameters.
        generator: Random generator.

    Attributes:
        pool: The trained tables.
        base_margin: The log-odds of the fraud rate.
        row_sample: The latest row sample.
    """

    def __init__(
        self,
        samples: EncodedSamples,
        axes: TrainingAxes,
        config: BoosterConfig,
        generator: np.random.Generator,
    ) -> None:
        assert samples.fold_indices is not None
        self.axes, self.is_fraud, self._generator = axes, samples.is_fraud, generator
        self._is_long = len(samples) >= _LONG_TABLE_ROW_COUNT
        self.base_margin = compute_base_margin(samples.is_fraud, samples.weight)
        self._minority_count = int(np.bincount(samples.is_fraud).min())
        self._fold_sample_size = int(np.clip(4 * self._minority_count, *_SAMPLE_SIZE_RANGE)) // FOLD_COUNT

        # With fewer folds than lanes, several lanes hold out one fold, and they divide its rows.
        fold_indices, fold_count = samples.fold_indices, int(samples.fold_indices.max()) + 1
        lane_folds, generators = np.arange(FOLD_COUNT) % fold_count, generator.spawn(FOLD_COUNT)
        self._is_training_lane = lane_folds != lane_folds[:, None]

        def create_fold(lane: int) -> Fold:
            rows = np.flatnonzero(fold_indices == lane_folds[lane])
            rows = rows[lane // fold_count :: np.count_nonzero(lane_folds == lane_folds[lane])]
            return Fold(lane, rows, samples, axes.bins, self.base_margin, generators[lane])

        self._folds = map_in_threads(create_fold, range(FOLD_COUNT))
        self.row_sample = RowSample.concatenate(
            [fold.sample_rows(self._fold_sample_size) for fold in self._folds]
        )

        # Boosting relies too much on an axis that is already a classifier, so most lanes omit each.
        lane_ranks = generator.permuted(np.tile(np.arange(FOLD_COUNT), (len(axes.axes), 1)), axis=1)
        self._is_usable = ~axes.is_model[:, None] | (lane_ranks < _MODEL_AXIS_LANE_COUNT)

        usable_axes = np.flatnonzero(axes.is_candidate)
        self.pool = PairPool(
            usable_axes, axes.is_informative[usable_axes], config.max_learners, config.singles_only
        )
        self._candidate_count = int(np.clip(len(usable_axes) // _AXES_PER_CANDIDATE, *_CANDIDATE_COUNT_RANGE))
        self._grid_sampler, self._tree_builder = (
            GridSampler(axes, generator),
            TreeBuilder(self._candidate_count),
        )
        self._train(config)

    def sum_out_of_fold_votes(self, tables: Sequence[FoldTable], factors: np.ndarray) -> np.ndarray:
        """Score every training row by the fold model that was trained without it.

        Args:
            tables: The tables to sum.
            factors: The multiplier of each table.

        Returns:
            One weighted sum per row.
        """
        sums = np.empty(len(self.is_fraud))
        for fold, fold_sums in zip(
            self._folds, self._map_folds(lambda fold: fold.sum_votes(tables, factors)), strict=True
        ):
            sums[fold.rows] = fold_sums
        return sums

    def _train(self, config: BoosterConfig) -> None:
        # The initial rate grows with the minority count, and increases while the out-of-fold loss improves.
        schedule = _LONG_TABLE_SCHEDULE if self._is_long else _SHORT_TABLE_SCHEDULE
        learning_rate = schedule.base_rate * float(np.clip(np.sqrt(self._minority_count / 400), 0.8, 4))
        best_loss, stalled_stage_count = np.inf, 0
        with track_step("Boosting pair tables", config.rounds) as advance:
            for rounds in split_range(config.rounds or _MAX_ROUND_COUNT, _ROUNDS_PER_STAGE):
                loss = self._run_stage(rounds.stop - rounds.start, config.learning_rate or learning_rate)
                advance(rounds.stop - rounds.start)
                has_improved = loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT) - _MIN_IMPROVEMENT
                best_loss = min(best_loss, loss)
                if rounds.stop == _THINNING_ROUND:
                    best_loss += self._thin_folds() - loss
                stalled_stage_count = 0 if has_improved else stalled_stage_count + 1
                if stalled_stage_count == schedule.early_stopping_stages and config.rounds is None:
                    break
                learning_rate *= schedule.rate_increase if has_improved else _RATE_DECREASE
                learning_rate = float(np.clip(learning_rate, *_LEARNING_RATE_RANGE))

    def _thin_folds(self) -> float:
        """Drop most of the easy rows of a long table, and return the new estimate of the loss."""
        self._map_folds(lambda fold: fold.thin_rows(_TRACKED_SAMPLE_COUNT * self._fold_sample_size))
        return sum(fold.compute_loss() for fold in self._folds)

    def _run_stage(self, round_count: int, learning_rate: float) -> float:
        """Boost on the row sample, update the tables and all margins, resample, and return the loss."""
        candidates = self.pool.propose_pairs(round_count, self._candidate_count, self._generator)
        steps, candidate_gains = self._fit_steps(candidates, learning_rate)
        steps, evicted = self.pool.add_steps(steps)
        self.pool.record_candidate_gains(candidates, candidate_gains)
        results = self._map_folds(
            lambda fold: (fold.update_margins(steps, evicted), fold.sample_rows(self._fold_sample_size))
        )
        losses, samples = zip(*results, strict=True)
        self.row_sample = RowSample.concatenate(samples)
        return sum(losses)

    def _fit_steps(self, candidates: np.ndarray, learning_rate: float) -> tuple[Steps, np.ndarray]:
        """Run one round per row of `candidates`; return the selected steps and every candidate's gain."""
        sample = self.row_sample
        weight = sample.weight[:, None] * self._is_training_lane[sample.lanes]
        fraud_weight = weight * self.is_fraud[sample.rows, None]
        margins, derivatives = allocate_lanes(len(weight)), allocate_lanes(2, len(weight))
        margins.fill(self.base_margin)
        self.pool.add_votes(sample.bins, margins)
        candidate_gains, steps = [], []
        for pairs, grids in zip(candidates, self._grid_sampler.draw_grids(candidates), strict=True):
            _compute_derivatives(margins, weight, fraud_weight, derivatives)
            gains, values = self._tree_builder.fit_trees(
                sample.bins, pairs, grids, self.axes.directions, derivatives
            )
            candidate_gains.append(gains.sum(axis=1))
            # Each lane selects its own steps, so that its held-out rows have no influence on the choice.
            gains *= self._is_usable[pairs].all(axis=1)
            gains *= np.argsort(np.argsort(-gains, axis=0, kind="stable"), axis=0) < _STEPS_PER_ROUND
            indices = np.flatnonzero(gains.any(axis=1)) if gains.any() else [0]  # a model needs one table
            values = values[indices] * ((gains[indices, None, None] > 0) * np.float32(learning_rate))
            steps.append(Steps(pairs[indices], grids[indices], values, gains[indices]))
            add_tables(sample.bins, pairs[indices], grids[indices], values, margins)
        return Steps(*map(np.concatenate, zip(*steps, strict=True))), np.array(candidate_gains)

    def _map_folds[Result](self, function: Callable[[Fold], Result]) -> list[Result]:
        return map_in_threads(function, self._folds, None if self._is_long else 1)


@np.errstate(over="ignore")
def _compute_derivatives(
    margins: np.ndarray, weight: np.ndarray, fraud_weight: np.ndarray, out: np.ndarray
) -> None:
    """Write the negative gradient and the hessian of the weighted log loss to `out`, without allocating."""
    gradient, hessian = out
    probability = np.exp(np.negative(margins, out=hessian), out=hessian)
    np.divide(1, np.add(probability, 1, out=probability), out=probability)
    expected_weight = np.multiply(weight, probability, out=gradient)
    np.multiply(np.subtract(1, probability, out=hessian), expected_weight, out=hessian)
    np.subtract(fraud_weight, expected_weight, out=gradient)

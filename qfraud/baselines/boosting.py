"""Cross-validated training of XGBoost, with early stopping and an optional random search."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xgboost

from qfraud.core.calibration import compute_log_loss
from qfraud.core.samples import EncodedSamples
from qfraud.evaluation.metrics import average_precision
from qfraud.parallel import get_thread_count, map_in_threads
from qfraud.utils.progress import track_step

MAX_ONE_HOT_CATEGORY_COUNT = 64
DEFAULT_PARAMS = {
    "max_depth": 6,
    "eta": 0.06,
    "subsample": 0.8,
    "colsample_bynode": 0.3,
    "lambda": 1.0,
    "min_child_weight": 0.1,
}
_SEARCH_SPACE: dict[str, tuple[float, ...]] = {
    "max_depth": (2, 3, 4, 5, 6, 8),
    "eta": (0.03, 0.06, 0.1, 0.2),
    "subsample": (0.6, 0.8, 1.0),
    "colsample_bynode": (0.2, 0.3, 0.5, 1.0),
    "lambda": (1.0, 5.0, 20.0),
    "min_child_weight": (0.3, 1.0, 5.0),
    "scale_pos_weight": (1.0, 3.0, 10.0),
}
_BIN_COUNT = 96
_MAX_ROUND_COUNT = 600
_ROUNDS_PER_STAGE = 10
_EARLY_STOPPING_STAGES = 3
_MIN_RELATIVE_IMPROVEMENT = 1e-3


class BoostingResult(NamedTuple):
    """The outcome of `FoldTrainer.train`.

    Attributes:
        params: XGBoost's parameters.
        boosters: One booster per fold, trained on the other folds.
        margin: Out-of-fold margin of each row, not corrected for `scale_pos_weight`.
    """

    params: dict[str, float]
    boosters: list[xgboost.Booster]
    margin: np.ndarray


class FoldTrainer:
    """Trains one booster per fold. The rows are quantized once for all parameter sets.

    Args:
        samples: XGBoost's inputs.
        fold_indices: Each row's fold. With a single fold, training and validation use the same rows.
        feature_types: Per column, "q" for numbers or "c" for category codes.
        increasing_inputs: Indices of the columns in which the margin must not decrease.
        seed: Seed.
        optional_inputs: Indices of the columns that every second booster does without.
    """

    def __init__(
        self,
        samples: EncodedSamples,
        fold_indices: np.ndarray,
        feature_types: list[str],
        increasing_inputs: list[int],
        seed: int,
        optional_inputs: Sequence[int] = (),
    ) -> None:
        self._samples, self._seed = samples, seed
        self._constraints = tuple(int(index in increasing_inputs) for index in range(len(feature_types)))
        self._fold_masks = [fold_indices == index for index in range(fold_indices.max() + 1)]
        self._thread_count = max(1, get_thread_count() // len(self._fold_masks))
        options = {"feature_types": feature_types, "enable_categorical": True, "nthread": self._thread_count}
        # Unweighted quantiles of an importance sample give finer bins where the classes overlap.
        bins = xgboost.QuantileDMatrix(samples.matrix, max_bin=_BIN_COUNT, **options)

        def build_matrices(fold_index: int) -> list[xgboost.DMatrix]:
            in_fold = self._fold_masks[fold_index]
            train = samples if in_fold.all() else samples.take(~in_fold)
            if fold_index % 2:
                train.matrix[:, optional_inputs] = 0
            return [
                xgboost.QuantileDMatrix(
                    train.matrix, train.is_fraud, weight=train.weight, ref=bins, max_bin=_BIN_COUNT, **options
                ),
                xgboost.DMatrix(samples.matrix[in_fold], **options),
            ]

        self._matrices = map_in_threads(build_matrices, range(len(self._fold_masks)))

    def train(self, params: Mapping[str, float], max_round_count: int = _MAX_ROUND_COUNT) -> BoostingResult:
        """Boost all folds in step, until their total validation loss stops improving.

        The rounds after the best one are kept, because the mean of the boosters overfits later than each.

        Args:
            params: XGBoost's parameters, including `scale_pos_weight`.
            max_round_count: Maximum number of trees per booster.

        Returns:
            The boosters and their out-of-fold margins.
        """
        fixed_params = {
            "objective": "binary:logistic",
            "max_bin": _BIN_COUNT,
            "max_cat_to_onehot": MAX_ONE_HOT_CATEGORY_COUNT + 1,
            "nthread": self._thread_count,
            "seed_per_iteration": True,
        }
        if any(self._constraints):
            fixed_params["monotone_constraints"] = self._constraints
        boosters = [
            xgboost.Booster({**params, **fixed_params, "seed": self._seed + index}, matrices)
            for index, matrices in enumerate(self._matrices)
        ]
        is_fraud, margin = self._samples.is_fraud, np.empty(len(self._samples))
        weight = self._samples.weight * np.where(is_fraud, params["scale_pos_weight"], 1)

        def run_stage(fold_index: int) -> None:
            booster, (train, validation) = boosters[fold_index], self._matrices[fold_index]
            for _ in range(_ROUNDS_PER_STAGE):
                booster.update(train, booster.num_boosted_rounds())
            margin[self._fold_masks[fold_index]] = booster.predict(validation, output_margin=True)

        best_loss, stalled_stage_count = np.inf, 0
        for _ in range(max_round_count // _ROUNDS_PER_STAGE):
            map_in_threads(run_stage, range(len(boosters)))
            loss = compute_log_loss(margin, is_fraud, weight)
            has_improved = loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT)
            best_loss, stalled_stage_count = (
                min(loss, best_loss),
                0 if has_improved else stalled_stage_count + 1,
            )
            if stalled_stage_count == _EARLY_STOPPING_STAGES:
                break
        return BoostingResult(dict(params), boosters, margin)

    def search(self, params: Mapping[str, float], trial_count: int) -> BoostingResult:
        """Train with `params` and with random parameter sets.

        Args:
            params: The default parameters.
            trial_count: Number of random parameter sets.

        Returns:
            The result with the highest out-of-fold average precision.
        """
        generator, samples = np.random.default_rng(self._seed), self._samples
        candidates = [params] + [
            {name: values[generator.integers(len(values))] for name, values in _SEARCH_SPACE.items()}
            for _ in range(trial_count)
        ]
        with track_step("Fitting XGBoost", len(candidates)) as advance:

            def score_result(result: BoostingResult) -> float:
                advance(1)
                return average_precision(samples.is_fraud, result.margin, samples.weight)

            return max(map(self.train, candidates), key=score_result)

"""QCi's published method: independently fitted learners, and squared loss on their votes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from qfraud.core.calibration import fit_platt_scaling, normalize_weights
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import assign_stratified_folds
from qfraud.errors import InputError
from qfraud.parallel import map_in_threads, split_range
from qfraud.preprocessing.standardization import Standardizer
from qfraud.qboost.independent.batched_learners import (
    BatchedLearners,
    fit_bayes_learners,
    fit_logistic_learners,
)
from qfraud.qboost.independent.estimator_learners import MAX_GP_ROW_COUNT, EstimatorLearners, fit_estimators
from qfraud.qboost.learners import QuadraticLoss, Scorer
from qfraud.utils.progress import logger
from qfraud.utils.stored import Stored

MAX_CANDIDATES = 10_000
_FOLD_COUNT = 3
_MAX_VALIDATION_ROW_COUNT = 50_000
_BLOCK_ROW_COUNT = 2048
_BATCHED_FIT_FUNCTIONS = {"logistic": fit_logistic_learners, "bayes": fit_bayes_learners}

SubsetLearners = BatchedLearners | EstimatorLearners


@dataclass(frozen=True)
class LearnerConfig:
    """The parameters of `QBoostClassifier` that apply to the published method."""

    learner: Any
    orders: tuple[int, ...]
    soft: bool
    undersample: float | None
    max_learners: int


class IndependentLearners(Stored):
    """`WeakLearners` with votes in [-1, 1] on standardized rows.

    Args:
        standardizer: The fitted input transform.
        subset_learners: One learner per feature subset.
        soft: Whether votes are `2 * probability - 1` instead of -1 or 1.
        columns: Column names.
    """

    def __init__(
        self, standardizer: Standardizer, subset_learners: SubsetLearners, soft: bool, columns: list[str]
    ) -> None:
        self.standardizer, self.subset_learners, self.soft = standardizer, subset_learners, soft
        self.names = [
            " x ".join(columns[index] for index in subset if index >= 0) for subset in subset_learners.subsets
        ]
        self.intercept, self.scale = 0.0, 1.0

    def compute_votes(self, matrix: np.ndarray) -> np.ndarray:
        """Implement `WeakLearners.compute_votes`."""
        return self.subset_learners.compute_votes(self.standardizer.transform(matrix), self.soft)

    def compute_column_shares(self) -> np.ndarray:
        """Implement `WeakLearners.compute_column_shares`."""
        is_used = (self.subset_learners.subsets[:, :, None] == np.arange(len(self.standardizer.mean))).any(
            axis=1
        )
        return is_used / is_used.sum(axis=1, keepdims=True)

    def make_scorer(self, weights: np.ndarray) -> Scorer:
        """Implement `WeakLearners.make_scorer`."""
        nonzero_indices = np.flatnonzero(weights)
        return partial(
            self._compute_margins,
            self.subset_learners.take(nonzero_indices),
            weights[nonzero_indices],
        )

    def _compute_margins(
        self, subset_learners: SubsetLearners, weights: np.ndarray, matrix: np.ndarray
    ) -> np.ndarray:
        def score_block(rows: slice) -> np.ndarray:
            return _sum_weighted_votes(
                subset_learners, self.standardizer.transform(matrix[rows]), self.soft, weights
            )

        return self.intercept + self.scale * np.concatenate(
            map_in_threads(score_block, split_range(len(matrix), _BLOCK_ROW_COUNT))
        )


class IndependentTrainer:
    """A `LearnerTrainer` that fits one learner per feature subset and builds `J = H'H`, `C = -2H'y`.

    Args:
        samples: Training rows.
        encoder: The encoder of `samples`.
        config: The method's parameters.
        seed: Random seed.
    """

    def __init__(self, samples: EncodedSamples, encoder: Encoder, config: LearnerConfig, seed: int) -> None:
        self._samples, self._config, self._generator = samples, config, np.random.default_rng(seed)
        self._sampled_indices, weight = _undersample_majority(samples, config.undersample, self._generator)
        fold_indices = samples.fold_indices
        if fold_indices is None:
            fold_indices = assign_stratified_folds(samples.is_fraud, _FOLD_COUNT, self._generator)
        standardizer = Standardizer(samples, encoder.is_category, self._sampled_indices)
        self._rates = standardizer.target_encoder.transform_out_of_fold(samples, fold_indices)
        matrix = standardizer.transform(
            samples.matrix[self._sampled_indices], self._rates[self._sampled_indices]
        )
        self._sample, self._fold_indices = (
            EncodedSamples(matrix, samples.is_fraud[self._sampled_indices], weight),
            fold_indices[self._sampled_indices],
        )
        self._fit_learners: Callable[[EncodedSamples, np.ndarray], SubsetLearners] = (
            _BATCHED_FIT_FUNCTIONS[config.learner]
            if isinstance(config.learner, str) and config.learner in _BATCHED_FIT_FUNCTIONS
            else partial(fit_estimators, config.learner, config.soft, seed)
        )
        if config.learner == "gp" and len(matrix) > MAX_GP_ROW_COUNT:
            logger.info(
                f"Each Gaussian process is fitted on {MAX_GP_ROW_COUNT} of the {len(matrix):,} sampled rows."
            )
        subset_learners = self._fit_best_learners(_enumerate_subsets(self._sample, config.orders))
        self.learners = IndependentLearners(standardizer, subset_learners, config.soft, encoder.names)
        self.loss = self._build_squared_loss(subset_learners)

    def calibrate(self, weights: np.ndarray) -> OutOfFoldScores:
        """Implement `LearnerTrainer.calibrate`."""
        samples, learners, nonzero_indices = self._samples, self.learners, np.flatnonzero(weights)
        subset_learners, weights = learners.subset_learners.take(nonzero_indices), weights[nonzero_indices]
        unsampled_indices = np.delete(np.arange(len(samples)), self._sampled_indices)
        inclusion_probability = min(1.0, _MAX_VALIDATION_ROW_COUNT / max(len(unsampled_indices), 1))
        unsampled_indices = unsampled_indices[
            self._generator.random(len(unsampled_indices)) < inclusion_probability
        ]
        matrix = learners.standardizer.transform(
            samples.matrix[unsampled_indices], self._rates[unsampled_indices]
        )
        votes = [
            _sum_weighted_votes(subset_learners, matrix[rows], learners.soft, weights)
            for rows in split_range(len(unsampled_indices), _BLOCK_ROW_COUNT)
        ]
        vote_sums = np.concatenate([self._sum_out_of_fold_votes(subset_learners, weights), *votes])
        rows = np.concatenate([self._sampled_indices, unsampled_indices])
        weight = np.concatenate(
            [samples.weight[self._sampled_indices], samples.weight[unsampled_indices] / inclusion_probability]
        )
        is_fraud = samples.is_fraud[rows]
        learners.scale, learners.intercept = fit_platt_scaling(
            vote_sums, is_fraud, normalize_weights(is_fraud, weight), 2.0
        )
        return OutOfFoldScores(rows, learners.intercept + learners.scale * vote_sums, weight)

    def _fit_best_learners(self, subsets: np.ndarray) -> SubsetLearners:
        """Fit all subsets and retain the `max_learners` learners of lowest squared error."""
        sample, config = self._sample, self._config
        subset_learners = self._fit_learners(sample, subsets)
        if len(subsets) <= config.max_learners:
            return subset_learners
        target = np.where(sample.is_fraud, 1.0, -1.0)[:, None]

        def compute_errors(block: slice) -> np.ndarray:
            votes = subset_learners.take(np.arange(len(subsets))[block]).compute_votes(
                sample.matrix, config.soft
            )
            return np.einsum("i,ij->j", sample.weight, (votes - target) ** 2)

        error = np.concatenate(
            map_in_threads(compute_errors, split_range(len(subsets), max(16, 2**20 // len(sample))))
        )
        return subset_learners.take(np.sort(np.argsort(error, kind="stable")[: config.max_learners]))

    def _build_squared_loss(self, subset_learners: SubsetLearners) -> QuadraticLoss:
        sample, learner_count = self._sample, len(subset_learners.subsets)
        J, C = np.zeros((learner_count, learner_count)), np.zeros(learner_count)
        for batch in (sample.take(rows) for rows in split_range(len(sample), _BLOCK_ROW_COUNT)):
            votes, sqrt_weight = (
                subset_learners.compute_votes(batch.matrix, self._config.soft),
                np.sqrt(batch.weight),
            )
            votes *= sqrt_weight[:, None]
            J += votes.T @ votes
            C -= 2 * np.einsum("i,ij->j", np.where(batch.is_fraud, sqrt_weight, -sqrt_weight), votes)
        total = float(sample.weight.sum())
        return QuadraticLoss(
            J,
            C,
            offset=total,
            l2_penalty=0.01 * total,
            learner_penalty=0.25 * max(-C.min(), 0) / learner_count,
        )

    def _sum_out_of_fold_votes(self, subset_learners: SubsetLearners, weights: np.ndarray) -> np.ndarray:
        """Sum the weighted votes on the sampled rows, from learners refitted on the other folds."""
        sample, vote_sums = self._sample, np.zeros(len(self._sample))
        for is_validation in (
            self._fold_indices == fold_index for fold_index in np.unique(self._fold_indices)
        ):
            training_samples = sample.take(~is_validation)
            if (
                training_samples.is_fraud.any() and not training_samples.is_fraud.all()
            ):  # otherwise the votes are zero
                fold_learners = self._fit_learners(training_samples, subset_learners.subsets)
                vote_sums[is_validation] = _sum_weighted_votes(
                    fold_learners, sample.matrix[is_validation], self._config.soft, weights
                )
        return vote_sums


def _sum_weighted_votes(
    subset_learners: SubsetLearners, matrix: np.ndarray, soft: bool, weights: np.ndarray
) -> np.ndarray:
    """Sum one learner at a time, so that equal votes give bitwise equal sums at any row index."""
    total = np.zeros(len(matrix))
    for weight, votes in zip(weights, subset_learners.compute_votes(matrix, soft).T, strict=True):
        total += weight * votes
    return total


def _undersample_majority(
    samples: EncodedSamples, ratio: float | None, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample `ratio` majority rows per minority row; return indices and weights of mean one."""
    if ratio is None:
        return np.arange(len(samples)), samples.weight / samples.weight.mean()
    minority, majority = sorted(
        (np.flatnonzero(samples.is_fraud), np.flatnonzero(~samples.is_fraud)), key=len
    )
    majority = generator.choice(
        majority, min(len(majority), max(1, round(ratio * len(minority)))), replace=False
    )
    weight = np.zeros(len(samples))
    for class_indices in (minority, majority):
        weight[class_indices] = samples.weight[class_indices] / samples.weight[class_indices].mean()
    rows = np.flatnonzero(weight)
    return rows, weight[rows]


def _enumerate_subsets(sample: EncodedSamples, orders: tuple[int, ...]) -> np.ndarray:
    """List feature subsets as rows of three column indices, padded with -1."""
    feature_count = sample.matrix.shape[1]
    if min(orders) > feature_count:
        raise InputError(f"`orders={orders}` requires at least {min(orders)} features; got {feature_count}.")
    usable_count = feature_count
    while sum(comb(usable_count, order) for order in orders) > MAX_CANDIDATES:
        usable_count -= 1
    if usable_count < feature_count:
        logger.info(f"Subsets use the top {usable_count} features, for at most {MAX_CANDIDATES:,} learners.")
    mean_difference = np.abs(
        sample.matrix[sample.is_fraud].mean(axis=0) - sample.matrix[~sample.is_fraud].mean(axis=0)
    )
    columns = np.sort(np.argsort(-mean_difference, kind="stable")[:usable_count]).tolist()
    return np.array(
        [(*subset, -1, -1)[:3] for order in orders for subset in combinations(columns, order)], np.int64
    )

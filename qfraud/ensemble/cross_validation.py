"""Out-of-fold margins of the ensemble's members."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from qfraud.baselines.subsampling import draw_hard_rows
from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import fit_intercept
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.data.splits import SplitIndices
from qfraud.utils.progress import track_step

_MIN_CLASS_SIZE = 8_000
_MAX_REFIT_COUNT = 4  # Shared folds are merged into this many for a member that must be refitted.


@dataclass(frozen=True)
class OutOfFoldMargins:
    """The members' margins on training rows that their fits excluded.

    Attributes:
        rows: Indices of the scored training rows, which can be a subsample.
        margins: Log-odds, of shape (len(rows), member_count).
        weight: Sample weights, corrected for the subsampling.
    """

    rows: np.ndarray
    margins: np.ndarray
    weight: np.ndarray


def assign_shared_folds(samples: EncodedSamples, splits: list[SplitIndices]) -> EncodedSamples:
    """Prescribe the folds of the members' own cross-fitting.

    Args:
        samples: Encoded training rows.
        splits: Training and validation indices of each fold.

    Returns:
        `samples` with `fold_indices`; unchanged unless the validation sets partition the rows.
    """
    if sum(len(validation_indices) for _, validation_indices in splits) < len(samples):
        return samples
    fold_indices = np.empty(len(samples), np.uint8)
    for index, (_, validation_indices) in enumerate(splits):
        fold_indices[validation_indices] = index
    return replace(samples, fold_indices=fold_indices)


def collect_out_of_fold_margins(
    members: list[FraudClassifier], samples: EncodedSamples, splits: list[SplitIndices], seed: int
) -> OutOfFoldMargins:
    """Take the scores of members that cross-fitted on the shared folds, and refit the others per fold.

    Args:
        members: The members, fitted on `samples`.
        samples: The result of `assign_shared_folds`.
        splits: Training and validation indices of each fold.
        seed: Seed of the subsampling.

    Returns:
        All members' margins of the same rows.
    """
    margins = np.full((len(samples), len(members)), np.nan)
    for margin, member in zip(margins.T, members, strict=True):
        if samples.fold_indices is not None and (scores := member.out_of_fold_scores_) is not None:
            margin[scores.rows] = scores.margin
    if not len(incomplete := np.flatnonzero(np.isnan(margins).any(axis=0))):
        return OutOfFoldMargins(np.arange(len(samples)), margins, samples.weight)
    if samples.fold_indices is not None:
        merged = samples.fold_indices % _MAX_REFIT_COUNT
        splits = [(np.flatnonzero(merged != i), np.flatnonzero(merged == i)) for i in np.unique(merged)]
    refitted = _refit_per_fold(
        [members[i] for i in incomplete], replace(samples, fold_indices=None), splits, seed
    )
    margins = margins[refitted.rows]
    margins[:, incomplete] = refitted.margins
    return replace(refitted, margins=margins)


def align_forward_margins(
    scores: OutOfFoldMargins,
    members: list[FraudClassifier],
    samples: EncodedSamples,
    splits: list[SplitIndices],
) -> np.ndarray:
    """Shift each forward fold's margins to the level of the final members.

    If the fraud rate changes over time, an early fit has another intercept than the final one, and a
    threshold on its margins does not carry over. The shift matches the two fits' mean probabilities.

    Args:
        scores: The members' margins from forward folds.
        members: The members, fitted on `samples`.
        samples: Encoded training rows.
        splits: Training and validation indices of each fold.

    Returns:
        The shifted `scores.margins`.
    """
    margins = scores.margins.copy()
    for margin, member in zip(margins.T, members, strict=True):
        if (final := member.out_of_fold_scores_) is None:
            final = OutOfFoldScores(
                scores.rows, member._compute_margin(samples.matrix[scores.rows]), scores.weight
            )
        for _, validation_indices in splits:
            in_fold, in_final = (
                np.isin(scores.rows, validation_indices),
                np.isin(final.rows, validation_indices),
            )
            if in_fold.any() and in_final.any():
                mean = np.average(expit(final.margin[in_final]), weights=final.weight[in_final])
                margin[in_fold] += fit_intercept(margin[in_fold], mean, scores.weight[in_fold], 1e-6)
    return margins


def _refit_per_fold(
    members: list[FraudClassifier], samples: EncodedSamples, splits: list[SplitIndices], seed: int
) -> OutOfFoldMargins:
    """Fit local clones on each split. On a large table, the first one selects the rows for the others."""
    generator, encoder, fold_results = np.random.default_rng(seed), members[0].encoder_, []
    pilot, *others = clones = [clone(member).set_params(**member.get_local_params()) for member in members]

    def subsample(rows: EncodedSamples) -> tuple[np.ndarray, EncodedSamples]:
        predict_margin = partial(pilot._compute_margin, rows.matrix)
        indices, weight = draw_hard_rows(rows, predict_margin, _MIN_CLASS_SIZE, generator)
        return indices, replace(rows.take(indices), weight=weight)

    with track_step("Scoring the members out of fold", len(splits)) as advance:
        for train_indices, validation_indices in splits:
            training = samples.take(train_indices)
            pilot.fit_encoded(training, encoder)
            hard_rows = subsample(training)[1] if others else training
            for model in others:
                model.fit_encoded(
                    hard_rows if getattr(model, "supports_sample_weight", True) else training, encoder
                )
            indices, validation = subsample(samples.take(validation_indices))
            margins = np.column_stack([model._compute_margin(validation.matrix) for model in clones])
            fold_results.append((validation_indices[indices], margins, validation.weight))
            for model in clones:  # Hyperparameters are tuned on the first fold only.
                model.set_params(**getattr(model, "tuned_params_", {}))
            advance(1)
    return OutOfFoldMargins(*(np.concatenate(values) for values in zip(*fold_results, strict=True)))

"""The forward search of Grossi et al. (2022): the best of all triples, then one more feature per round."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from qfraud.parallel import run_tasks, split_range
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.selection.checkpoint import Checkpoint
from qfraud.qkernel.selection.constants import INITIAL_FEATURE_COUNT
from qfraud.qkernel.selection.screening import estimate_subset_gains
from qfraud.qkernel.selection.trials import (
    SubsetBatch,
    ValidationSplit,
    score_with_least_squares,
    score_with_svm,
)
from qfraud.utils.progress import track_step

_SCORE_VERSION = 1  # increment when a score changes meaning, to invalidate existing checkpoints
_MAX_UNSCREENED_COLUMNS = 32
_SCREENED_TRIPLE_COUNT, _SCREENED_COLUMN_COUNT = 1_024, 16


class _Scorer(NamedTuple):
    """A score function. `checkpoint_tag` and `batch_size` are part of persistent checkpoint keys."""

    score_function: Callable[[ValidationSplit, SubsetBatch], np.ndarray]
    checkpoint_tag: str
    batch_size: int


_LEAST_SQUARES_SCORER = _Scorer(score_with_least_squares, "linear_merits", 256)
_SVM_SCORER = _Scorer(score_with_svm, "svm_merits", 4)


@dataclass(frozen=True)
class SearchRound:
    """The result of one round.

    Attributes:
        column_indices: The best subset, in qubit order.
        score: Its validation score.
        subset_count: Number of subsets considered.
        svm_scores: Scores of the subsets that were evaluated with the SVM.
    """

    column_indices: tuple[int, ...]
    score: float
    subset_count: int
    svm_scores: np.ndarray


class ForwardSearch:
    """Runs searches on one validation split, with one checkpoint.

    Args:
        split: The rows and settings of all trials.
        shortlist: Number of triples that the SVM evaluates; None evaluates all, and disables screening.
        checkpoint: Store of completed trials.
        n_jobs: Number of threads.
    """

    def __init__(
        self, split: ValidationSplit, shortlist: int | None, checkpoint: Checkpoint, n_jobs: int | None
    ) -> None:
        self._split, self._shortlist, self._checkpoint, self._n_jobs = split, shortlist, checkpoint, n_jobs
        self._digest = hashlib.sha256(f"{_SCORE_VERSION} {split.C} {split.metric}".encode())
        for samples in (split.training, split.validation):
            for values in (np.array(samples.matrix.shape), samples.matrix, samples.is_fraud, samples.weight):
                self._digest.update(values.tobytes())

    def run_rounds(self, kernel: QuantumKernel, feature_count: int, title: str) -> list[SearchRound]:
        """Search with one kernel.

        Args:
            kernel: An exact kernel with a named feature map.
            feature_count: Size of the last round's subsets.
            title: Prefix of progress messages.

        Returns:
            The rounds in order.
        """
        columns, size = range(self._split.training.matrix.shape[1]), min(INITIAL_FEATURE_COUNT, feature_count)
        subsets = np.fromiter(chain.from_iterable(combinations(columns, size)), int).reshape(-1, size)
        subset_count = len(subsets)
        if self._shortlist is not None and subset_count > self._shortlist:
            max_count = max(_SCREENED_TRIPLE_COUNT, self._shortlist)
            subsets, estimates = self._screen_and_score(
                _LEAST_SQUARES_SCORER, kernel, subsets, max_count, f"{title}: shortlisting"
            )
            subsets = _keep_best(subsets, estimates, self._shortlist)
        scores = self._score_subsets(_SVM_SCORER, kernel, subsets, f"{title}: {size} features")
        rounds = [_summarize_round(subsets, scores, subset_count)]
        while len(selected := rounds[-1].column_indices) < feature_count:
            subsets = np.array([(*selected, column) for column in columns if column not in selected])
            screened, scores = self._screen_and_score(
                _SVM_SCORER, kernel, subsets, _SCREENED_COLUMN_COUNT, f"{title}: {len(selected) + 1} features"
            )
            rounds.append(_summarize_round(screened, scores, len(subsets)))
        return rounds

    def _screen_and_score(
        self, scorer: _Scorer, kernel: QuantumKernel, subsets: np.ndarray, max_count: int, title: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return subsets and their scores; on a wide table, the `max_count` with the best estimated gain."""
        training = self._split.training
        if (
            self._shortlist is not None
            and training.matrix.shape[1] > _MAX_UNSCREENED_COLUMNS
            and subsets.shape[1] >= INITIAL_FEATURE_COUNT
            # A checkpoint that holds the start of an unscreened pass resumes that pass.
            and self._compute_key(scorer, kernel, subsets[: scorer.batch_size]) not in self._checkpoint.scores
        ):
            gains = estimate_subset_gains(training, subsets)
            gains[: max_count // 4] = np.inf  # the first subsets hold the columns that trees rank highest
            subsets = _keep_best(subsets, gains, max_count)
            scorer = scorer._replace(checkpoint_tag=f"{scorer.checkpoint_tag} screened")
        return subsets, self._score_subsets(scorer, kernel, subsets, title)

    def _score_subsets(
        self, scorer: _Scorer, kernel: QuantumKernel, subsets: np.ndarray, title: str
    ) -> np.ndarray:
        """Return each subset's score, computing only the batches that the checkpoint lacks."""
        scores, pending = np.empty(len(subsets)), {}
        with track_step(title, len(subsets)) as advance:
            for block in split_range(len(subsets), scorer.batch_size):
                key = self._compute_key(scorer, kernel, subsets[block])
                cached = self._checkpoint.scores.get(key, ())
                if len(cached) == block.stop - block.start:
                    scores[block] = cached
                    advance(len(cached))
                else:
                    pending[key] = block
            batches = [SubsetBatch(kernel, subsets[block]) for block in pending.values()]
            results = run_tasks(scorer.score_function, self._split, batches, self._n_jobs)
            for (key, block), batch_scores in zip(pending.items(), results, strict=True):
                scores[block] = batch_scores.round(9)  # ties must not depend on summation order
                self._checkpoint.append_scores(key, scores[block].tolist())
                advance(len(batch_scores))
        return scores

    def _compute_key(self, scorer: _Scorer, kernel: QuantumKernel, batch: np.ndarray) -> str:
        """Hash everything that the scores of a batch of subsets depend on."""
        parts = scorer.checkpoint_tag, kernel.feature_map, kernel.reps, kernel.bandwidth, batch.shape[1]
        digest = self._digest.copy()
        digest.update(" ".join(map(str, parts)).encode() + batch.tobytes())
        return digest.hexdigest()[:32]


def _summarize_round(subsets: np.ndarray, scores: np.ndarray, subset_count: int) -> SearchRound:
    """Return the round that the subset with the highest SVM score wins."""
    return SearchRound(tuple(subsets[scores.argmax()].tolist()), float(scores.max()), subset_count, scores)


def _keep_best(subsets: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` subsets with the highest scores, in their original order."""
    return subsets[np.sort(np.argsort(-scores, kind="stable")[:count])]

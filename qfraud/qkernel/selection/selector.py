"""The scikit-learn feature selector."""

from collections.abc import Sequence
from typing import Any, Self, override

import numpy as np
import polars as pl
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from qfraud.core.base import SupervisedEstimator
from qfraud.core.encoding import validate_table
from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.parallel import limit_blas_threads, limit_threads
from qfraud.qkernel.circuits.feature_maps import FEATURE_MAPS
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.selection.candidates import prepare_search_rows, rank_columns
from qfraud.qkernel.selection.checkpoint import Checkpoint
from qfraud.qkernel.selection.constants import (
    DEFAULT_CANDIDATE_COUNT,
    DEFAULT_FEATURE_COUNT,
    DEFAULT_ROW_COUNT,
    DEFAULT_SHORTLIST_SIZE,
    INITIAL_FEATURE_COUNT,
    MAX_CANDIDATES,
    MAX_SEARCH_ROWS,
    MAX_SELECTED,
    METRICS,
    PAPER_MAPS,
    parse_feature_map_name,
)
from qfraud.qkernel.selection.search import ForwardSearch, SearchRound
from qfraud.qkernel.selection.trials import ValidationSplit
from qfraud.qkernel.svm.classifier import QSVMClassifier
from qfraud.qkernel.svm.config import Scaling
from qfraud.qkernel.svm.tuning import build_bandwidth_grid
from qfraud.utils.files import PathLike
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_choice, check_number

_SCORE_TOLERANCE = 0.002  # a larger subset must exceed a smaller one's validation score by more


class QuantumFeatureSelector(SelectorMixin, SupervisedEstimator):
    """Selects the columns on which a quantum-kernel SVM scores best, for a raw table of any length.

    For each feature map it finds the best of all triples, then adds one column per round (Grossi et al.,
    2022). Subsets are scored on validation rows drawn from the rows passed to `fit`.

    Args:
        n_features_to_select: Number of columns to keep. None searches up to 7 and keeps the smallest
            subset within 0.002 of the best score.
        feature_maps: The maps to compare, each as "family:repetitions".
        metric: "average_precision", "roc_auc", or "accuracy" (balanced).
        shortlist: Number of triples that a least-squares fit passes on to the SVM; None passes all.
        max_candidates: Maximum number of columns to search, chosen by boosted trees.
        max_rows: Maximum number of rows: three fifths for training, the rest for validation.
        sampling: As for `QSVMClassifier`.
        scaling: As for `QSVMClassifier`.
        bandwidth: Multiplier of the scaled inputs; None derives it from each map's mean kernel entry.
        C: Inverse regularization strength of the SVM.
        checkpoint: A file of completed trials, which a repeated fit skips.
        n_jobs: Number of threads; None uses all cores.
        pos_label: The label that means fraud; None selects the minority label.
        random_state: Seed.

    Attributes:
        selected_: Names of the selected columns: the best triple, then the others in order of addition.
        feature_map_: The best map.
        score_: Its validation score. As a maximum over many subsets, it is biased upward.
        history_: For each map, one dict per round: `features`, `score`, `considered`, `svm_scores`.
        bandwidths_: Bandwidth of each map.
        candidates_: Names of the searched columns.
        rows_: Row and fraud counts of the training and validation rows.
    """

    _transient = ("checkpoint",)  # a loaded model must not name a file to write

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        feature_maps: Sequence[str] = PAPER_MAPS,
        metric: str = "average_precision",
        shortlist: int | None = DEFAULT_SHORTLIST_SIZE,
        max_candidates: int = DEFAULT_CANDIDATE_COUNT,
        max_rows: int = DEFAULT_ROW_COUNT,
        sampling: str = "hard",
        scaling: Scaling = "robust",
        bandwidth: float | None = None,
        C: float = 1.0,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        pos_label: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.feature_maps = feature_maps
        self.metric = metric
        self.shortlist = shortlist
        self.max_candidates = max_candidates
        self.max_rows = max_rows
        self.sampling = sampling
        self.scaling = scaling
        self.bandwidth = bandwidth
        self.C = C
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run the search.

        Args:
            X: An array or data frame of numeric and categorical columns.
            y: One of two labels for each row.
            sample_weight: Frequency weight of each row.

        Returns:
            This selector.

        Raises:
            InputError: If a parameter is invalid, or a class has fewer than 2 rows.
        """
        samples, _ = self._start_fit(X, y, sample_weight)
        if (self.n_features_to_select or 0) > self.n_features_in_:
            raise InputError(
                f"`n_features_to_select={self.n_features_to_select}` exceeds the table's "
                f"{self.n_features_in_} feature(s)."
            )
        with limit_blas_threads(), limit_threads(self.n_jobs):
            self._search_feature_maps(samples)
        self._select_best_round()
        return self

    def transform(self, X: Any) -> Any:
        """Drop the columns that were not selected.

        Args:
            X: A table with the training columns.

        Returns:
            The selected columns, unchanged and in training order. A data frame keeps its type.
        """
        check_is_fitted(self)
        table = validate_table(X)
        indices = np.array(self.encoder_.find_column_indices(table, type(self).__name__))[
            self.get_support()
        ].tolist()
        if isinstance(table, pl.DataFrame):
            return pl.DataFrame([table.to_series(index) for index in indices])
        return table.iloc[:, indices] if hasattr(table, "iloc") else table[:, indices]

    def classifier(self, features: Sequence[str] | None = None) -> QSVMClassifier:
        """Create a QSVM with the best feature map.

        Args:
            features: Its input columns; None uses `selected_`.

        Returns:
            An unfitted classifier.
        """
        check_is_fitted(self)
        family, reps = parse_feature_map_name(self.feature_map_)
        return QSVMClassifier(
            family,
            reps=reps,
            entanglement=FEATURE_MAPS[family].entanglement,
            reduction=list(self.selected_ if features is None else features),
            n_jobs=self.n_jobs,
            pos_label=self.pos_label,
            random_state=self.random_state,
        )

    @override
    def check_ready(self) -> None:
        check_number("The number of feature_maps", len(self._list_map_names()), 1)
        check_choice("metric", self.metric, METRICS)
        check_number("max_rows", self.max_rows, 10, MAX_SEARCH_ROWS, integer=True)
        if self.n_features_to_select is not None:
            check_number("n_features_to_select", self.n_features_to_select, 1, MAX_SELECTED, integer=True)
        min_candidates = self.n_features_to_select or INITIAL_FEATURE_COUNT
        check_number("max_candidates", self.max_candidates, min_candidates, MAX_CANDIDATES, integer=True)
        if self.shortlist is not None:
            check_number("shortlist", self.shortlist, 1, integer=True)
        check_number("C", self.C, 1e-6, 1e6)
        QSVMClassifier(sampling=self.sampling, scaling=self.scaling, bandwidth=self.bandwidth).check_ready()

    def _list_map_names(self) -> list[str]:
        """Return the distinct items of `feature_maps` as "family:repetitions"."""
        names = [self.feature_maps] if isinstance(self.feature_maps, str) else self.feature_maps
        return list(dict.fromkeys("{}:{}".format(*parse_feature_map_name(name)) for name in names))

    def _search_feature_maps(self, samples: EncodedSamples) -> None:
        """Run one forward search per feature map, and record its rounds."""
        checkpoint, names = Checkpoint(self.checkpoint), self.encoder_.names
        self.seed_ = seed = int(check_random_state(self.random_state).randint(2**31))
        with track_step("Selecting rows"):
            parts = prepare_search_rows(
                samples, self.encoder_, self.max_rows, self.sampling, self.scaling, seed
            )
            indices = rank_columns(parts[0], seed)[: self.max_candidates]
        if len(indices) < len(names):
            logger.info(
                f"Searching the {len(indices)} of {len(names):,} columns that boosted trees rank highest."
            )
        training, validation = (
            EncodedSamples(part.matrix[:, indices], part.is_fraud, part.weight) for part in parts
        )
        split = ValidationSplit(training, validation, self.C, self.metric)
        search = ForwardSearch(split, self.shortlist, checkpoint, self.n_jobs)
        feature_count = self.n_features_to_select or min(DEFAULT_FEATURE_COUNT, len(indices))
        self.candidates_ = [names[index] for index in indices]
        self.rows_ = {
            name: {"rows": len(part), "positives": int(part.is_fraud.sum())}
            for name, part in (("training", training), ("validation", validation))
        }
        self.bandwidths_, self.history_ = {}, {}
        for name in self._list_map_names():
            kernel = QuantumKernel(*parse_feature_map_name(name))
            kernel.bandwidth = self.bandwidth or _choose_bandwidth(kernel, training.matrix[:, :feature_count])
            self.bandwidths_[name] = kernel.bandwidth
            self.history_[name] = list(
                map(self._describe_round, search.run_rounds(kernel, feature_count, name))
            )

    def _describe_round(self, search_round: SearchRound) -> dict[str, Any]:
        """Return one item of `history_`."""
        return {
            "features": [self.candidates_[index] for index in search_round.column_indices],
            "score": search_round.score,
            "considered": search_round.subset_count,
            "svm_scores": search_round.svm_scores,
        }

    def _select_best_round(self) -> None:
        """Select the smallest subset whose score is within the tolerance of the best."""
        results = [
            (name, result)
            for name, rounds in self.history_.items()
            for result in (rounds[-1:] if self.n_features_to_select else rounds)
        ]
        min_score = max(result["score"] for _, result in results) - _SCORE_TOLERANCE
        self.feature_map_, best = min(
            ((name, result) for name, result in results if result["score"] >= min_score),
            key=lambda item: (len(item[1]["features"]), -item[1]["score"]),
        )
        self.selected_, self.score_ = best["features"], best["score"]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.array([name in self.selected_ for name in self.encoder_.names])

    def __sklearn_is_fitted__(self) -> bool:
        return "selected_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _choose_bandwidth(kernel: QuantumKernel, inputs: np.ndarray) -> float:
    """Return the grid's bandwidth at which the mean kernel entry is about one half."""
    grid = build_bandwidth_grid(kernel, inputs)
    return grid[len(grid) // 3]

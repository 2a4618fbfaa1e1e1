"""The audit of one table: screening, classification and the review queue."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from qfraud.audit.density_scan import scan_for_clusters
from qfraud.audit.explanations import REASON_COUNT, describe_cluster, find_extreme_columns
from qfraud.audit.queue import QueueSource, count_reserved_entries, fill_queue, select_top_rows
from qfraud.audit.scaled_dataset import ScaledDataset
from qfraud.audit.screening import ScreeningResult, screen_rows
from qfraud.audit.settings import MAX_FEATURE_COUNT, MIN_ROW_COUNT, AuditSettings
from qfraud.audit.supervised_models import (
    MIN_CLASS_SIZE,
    SupervisedModels,
    count_minority_groups,
    make_primary_model,
)
from qfraud.audit.views import choose_views
from qfraud.core.encoding import Encoder
from qfraud.data import Dataset
from qfraud.errors import InputError
from qfraud.evaluation.reasons import format_reasons, format_value
from qfraud.evaluation.scoring import join_output_columns
from qfraud.evaluation.thresholds import choose_threshold
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.kernels.gaussian import RBFKernel
from qfraud.qkernel.svm.classifier import QSVMClassifier
from qfraud.utils.progress import logger, track_step

_SINGLE_ROW_SOURCE_WEIGHT = 0.125  # Queue weight of "qsvm" and "outlier"; cluster n has weight 1/n.


class Audit:
    """An audit of a data set, which runs on construction. Without labels, only the screening runs.

    Args:
        dataset: The rows; some or all may be unlabeled.
        settings: The parameters; None selects the defaults.

    Attributes:
        queue: The rows to review, in order, each with its source and reasons.
        clusters: Row indices of each reported anomaly cluster, by descending anomaly score.
        traits: Per reported cluster, the columns that distinguish it.
        clusters_by_kernel: All clusters, reported or not, under the keys "quantum" and "rbf".
        scores: Per-row scores under the keys "one_class" and "one_class_rbf". With labels, also the
            out-of-fold probabilities "primary", "qsvm" and "rbf_svm".
        threshold: Alert threshold of the primary score; None without labels.
        is_passed: Per row, whether the primary score is below `threshold`.
        is_known_fraud: Per row, whether it is labeled as fraud.
        queue_sources: Source name of each queued row index, in review order.
        views: Column indices of each screened view.
        timings: Seconds per stage.

    Raises:
        InputError: The table has too few rows, too many features, or only constant features.
    """

    def __init__(self, dataset: Dataset, settings: AuditSettings | None = None) -> None:
        self.dataset, self.settings = dataset, settings or AuditSettings()
        if len(dataset) < MIN_ROW_COUNT:
            raise InputError(f"An audit requires at least {MIN_ROW_COUNT} rows; got {len(dataset)}.")
        if (feature_count := dataset.features.width) > MAX_FEATURE_COUNT:
            raise InputError(
                f"An audit accepts at most {MAX_FEATURE_COUNT} features; got {feature_count:,}. "
                "Exclude columns with `drop`."
            )
        self.encoder = Encoder(dataset.features)
        self.is_known_fraud = (
            np.zeros(len(dataset), bool)
            if dataset.is_fraud is None
            else dataset.is_fraud & dataset.is_labeled
        )
        self.scores: dict[str, np.ndarray] = {}
        self.timings: dict[str, float] = {}
        self.threshold: float | None = None
        self.is_passed = np.ones(len(dataset), bool)
        with self._record_time("classify"):
            self._classify_rows()
        with self._record_time("screen"):
            self._screen_rows()
        with self._record_time("queue"), track_step("Ranking the queue"):
            self.queue_sources = self._select_queue_rows()
            self.queue = self._build_queue_frame()

    def list_cluster_rows(self) -> pl.DataFrame:
        """List every row of every reported cluster.

        Returns:
            The cluster number, row number, ids and scores of each row, in the order of `clusters`.
        """
        row_indices = np.concatenate([np.empty(0, int), *self.clusters])
        numbers = np.repeat(np.arange(len(self.clusters)) + 1, [len(cluster) for cluster in self.clusters])
        return self._build_frame({"cluster": numbers}, row_indices, {})

    def compute_cluster_gram(self, cluster_index: int, sample_size: int = 40) -> tuple[np.ndarray, int]:
        """Compute the quantum Gram matrix of rows of a cluster, followed by rows outside it.

        Args:
            cluster_index: Index into `clusters`.
            sample_size: Maximum number of cluster rows. Up to twice as many other rows are added.

        Returns:
            The Gram matrix, and the number of cluster rows in it.
        """
        cluster, scaled = self._screening.clusters[cluster_index], self._scaled_dataset.scaled
        inside = cluster.row_indices[:sample_size]
        candidates = np.arange(min(len(self.dataset), 4 * sample_size))
        outside = np.setdiff1d(candidates, cluster.row_indices)[: 2 * sample_size]
        values = scaled[np.ix_(cluster.view, np.r_[inside, outside])]
        return self._screening.kernel.compute_gram(values), len(inside)

    @contextmanager
    def _record_time(self, stage: str) -> Iterator[None]:
        """Store the duration of the block in `timings`."""
        start_time = time.perf_counter()
        yield
        self.timings[stage] = time.perf_counter() - start_time

    def _screen_rows(self) -> None:
        """Set the one-class scores, clusters and traits."""
        settings, features = self.settings, self.dataset.features
        with track_step("Scaling"):
            scaled = self._scaled_dataset = ScaledDataset(features, self.encoder, settings.seed)
            self.views = choose_views(scaled.sample, settings.qubits)
        if not self.views:
            raise InputError("Every feature is constant, so the audit cannot distinguish rows.")
        is_trainable = ~self.is_known_fraud[scaled.table_indices] | (self.is_known_fraud.mean() > 0.9)
        with track_step("Scanning for density peaks"):
            scanned = scan_for_clusters(scaled, self.views)
        kernel = QuantumKernel(settings.feature_map, entanglement="linear")
        quantum = self._screening = screen_rows(
            kernel, scaled, self.views, is_trainable, scanned, "Screening"
        )
        rbf = screen_rows(
            RBFKernel(), scaled, self.views, is_trainable, scanned, "Screening with the RBF kernel"
        )
        self.scores["one_class"] = quantum.anomaly_scores[scaled.shuffled_indices]
        self.scores["one_class_rbf"] = rbf.anomaly_scores[scaled.shuffled_indices]
        self.clusters_by_kernel = {
            "quantum": _get_table_indices(quantum, scaled),
            "rbf": _get_table_indices(rbf, scaled),
        }
        self.clusters = self.clusters_by_kernel["quantum"][: settings.clusters]
        self.traits = [describe_cluster(c, scaled, features) for c in quantum.clusters[: settings.clusters]]
        if len(quantum.clusters) > settings.clusters:
            logger.info(
                f"Found {len(quantum.clusters)} clusters; reporting the top `clusters={settings.clusters}`."
            )

    def _classify_rows(self) -> None:
        """Set the supervised scores and the alert threshold, if the labels allow it."""
        dataset, settings = self.dataset, self.settings
        if dataset.is_fraud is None:
            logger.info("The table has no labels, so only the one-class screening runs.")
            return
        if count_minority_groups(dataset) < MIN_CLASS_SIZE:
            logger.warning(
                f"A primary model requires {MIN_CLASS_SIZE} distinct rows of each class; found "
                f"{self.is_known_fraud.sum():,} frauds in {dataset.is_labeled.sum():,} labeled rows. "
                "Only the one-class screening runs."
            )
            return
        models = {
            "primary": make_primary_model(settings.primary, settings.seed),
            "qsvm": QSVMClassifier(settings.feature_map, random_state=settings.seed),
            "rbf_svm": QSVMClassifier(kernel="rbf", random_state=settings.seed),
        }
        self._supervised_models = SupervisedModels(models, dataset, self.encoder, settings.seed)
        self.scores |= self._supervised_models.scores
        is_labeled, primary_scores = dataset.is_labeled, self.scores["primary"]
        self.threshold = choose_threshold(
            dataset.is_fraud[is_labeled], primary_scores[is_labeled], sample_weight=dataset.weight[is_labeled]
        )
        self.is_passed = primary_scores < self.threshold

    def _select_queue_rows(self) -> dict[int, str]:
        """Return the source name of each queued row index, in review order."""
        settings, size = self.settings, self.settings.queue
        is_eligible = ~(self.is_known_fraud & settings.skip_frauds)
        primary_indices = np.empty(0, int)
        if "primary" in self.scores:
            primary_indices = select_top_rows(self.scores["primary"], is_eligible, size)
        is_eligible &= self.is_passed
        is_eligible[primary_indices[: size - count_reserved_entries(size, settings.reserve)]] = False
        sources = [
            QueueSource(f"cluster {number}", row_indices[is_eligible[row_indices]], 1 / number)
            for number, row_indices in enumerate(self.clusters, 1)
        ]
        for row_indices in self.clusters:
            is_eligible[row_indices] = False
        for source_name, score_name in (("qsvm", "qsvm"), ("outlier", "one_class")):
            if score_name in self.scores:
                row_indices = select_top_rows(self.scores[score_name], is_eligible, size)
                sources.append(QueueSource(source_name, row_indices, _SINGLE_ROW_SOURCE_WEIGHT))
        return fill_queue(primary_indices, sources, size, settings.reserve)

    def _build_queue_frame(self) -> pl.DataFrame:
        """Return the queued rows with their rank, source, cluster number and reasons."""
        row_indices = np.array(list(self.queue_sources), int)
        sources = pl.Series(list(self.queue_sources.values()), dtype=pl.String)
        reason_columns: dict[int, list[int]] = {}
        for source in sources.unique():
            source_rows = row_indices[(sources == source).to_numpy()]
            columns = self._find_reason_columns(source, source_rows)
            reason_columns |= zip(source_rows.tolist(), columns, strict=True)
        features = self.dataset.features
        reasons = [
            format_reasons(
                (features.columns[i], format_value(features.item(row, i))) for i in reason_columns[row]
            )
            for row in self.queue_sources
        ]
        cluster_numbers = np.zeros(len(row_indices), int)
        for number, cluster in reversed(list(enumerate(self.clusters, 1))):
            cluster_numbers[np.isin(row_indices, cluster)] = number
        trailing = {
            "source": sources,
            "cluster": pl.Series(cluster_numbers).replace(0, None),
            "reasons": pl.Series(reasons, dtype=pl.String),
        }
        return self._build_frame({"rank": np.arange(len(row_indices)) + 1}, row_indices, trailing)

    def _find_reason_columns(self, source: str, row_indices: np.ndarray) -> list[list[int]]:
        """Return, per row, the indices of the columns for which `source` queued it."""
        if source == "outlier":
            return find_extreme_columns(self._scaled_dataset, row_indices)
        if source in ("primary", "qsvm"):
            return self._supervised_models.find_reason_columns(source, row_indices, REASON_COUNT)
        traits = self.traits[int(source.removeprefix("cluster ")) - 1]
        return [[self.encoder.names.index(trait["column"]) for trait in traits]] * len(row_indices)

    def _build_frame(
        self, leading: dict[str, Any], row_indices: np.ndarray, trailing: dict[str, Any]
    ) -> pl.DataFrame:
        """Return the rows' numbers, ids and scores, between the `leading` and `trailing` columns."""
        dataset, scores = self.dataset, dict[str, Any]()
        if "primary" in self.scores:
            scores["score"] = self.scores["primary"][row_indices]
            scores["qsvm_score"] = self.scores["qsvm"][row_indices]
        scores["strangeness"] = self.scores["one_class"][row_indices]
        if dataset.is_fraud is not None:
            labels = np.where(dataset.is_labeled[row_indices], dataset.is_fraud[row_indices], np.nan)
            scores["labelled_fraud"] = pl.Series(labels, nan_to_null=True).cast(pl.Int8)
        ids = dataset.ids[row_indices] if dataset.ids.width else dataset.ids
        return join_output_columns(
            leading | {"row": dataset.source_indices[row_indices] + 1}, ids, scores | trailing
        )


def _get_table_indices(screening: ScreeningResult, dataset: ScaledDataset) -> list[np.ndarray]:
    """Return each cluster's row indices in the table, by descending anomaly score."""
    clusters = [cluster.row_indices for cluster in screening.clusters]
    return [
        dataset.table_indices[indices[np.argsort(-screening.anomaly_scores[indices], kind="stable")]]
        for indices in clusters
    ]

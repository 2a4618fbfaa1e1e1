"""Passes over partitions that count labels and draw rows.

A row is drawn if its random key, a function of the seed and its row index, is below its inclusion
probability. The sample therefore does not depend on file boundaries or on where the tasks run.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from qfraud.core.sampling import draw_row_keys
from qfraud.data.labels import normalize_labels
from qfraud.errors import InputError
from qfraud.parallel import run_tasks
from qfraud.partitioned.partitions import LOCAL_TASK_COUNT, GatheredTable, Partition
from qfraud.utils.files import PathLike
from qfraud.utils.progress import track_step

_MAX_DISTINCT_LABELS = 100

#: Maps a partition and a block of its unparsed rows to each row's inclusion probability and fraud flag.
type ProbabilityFunction = Callable[[Partition, pl.DataFrame], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class LabelCounts:
    """The result of the counting pass.

    Attributes:
        source_name: The file or directory, for messages.
        partitions: Its partitions.
        row_offsets: Index of each partition's first row in the whole source.
        counts: Row count by normalized label; None is the missing label.
    """

    source_name: str
    partitions: list[Partition]
    row_offsets: list[int]
    counts: Counter[str | None]


@dataclass(frozen=True)
class _SampledBlock:
    """Rows drawn from one block, with their inclusion probabilities, random keys and classes."""

    partition: Partition
    frame: pl.DataFrame
    probability: np.ndarray
    key: np.ndarray
    is_fraud: np.ndarray

    def _scale_probabilities(self, class_factors: np.ndarray) -> _SampledBlock:
        """Return the sample that results from multiplying each class's probabilities by its factor."""
        if (class_factors == 1).all():
            return self
        probability = self.probability * class_factors[self.is_fraud.astype(np.intp)]
        mask = self.key < probability
        return _SampledBlock(
            self.partition, self.frame.filter(mask), probability[mask], self.key[mask], self.is_fraud[mask]
        )


def count_labels(source: PathLike, partitions: list[Partition], label: str) -> LabelCounts:
    """Count rows by label, reading only the label column.

    Args:
        source: The file or directory.
        partitions: Its partitions.
        label: Name of the label column.

    Returns:
        The counts and each partition's row offset.

    Raises:
        InputError: The label column has too many distinct values.
    """
    counts: Counter[str | None] = Counter()
    row_offsets = []
    with track_step("Counting the labels", len(partitions)) as advance:
        for partition_counts in run_tasks(_count_partition_labels, label, partitions, LOCAL_TASK_COUNT):
            row_offsets.append(counts.total())
            counts += partition_counts
            advance(1)
    return LabelCounts(str(source), partitions, row_offsets, counts)


def draw_rows(
    label_counts: LabelCounts,
    compute_probabilities: ProbabilityFunction,
    seed: int,
    max_class_size: int,
    title: str,
) -> tuple[GatheredTable, np.ndarray]:
    """Draw a Poisson sample in one pass.

    Args:
        label_counts: The result of `count_labels`.
        compute_probabilities: Gives the inclusion probabilities of a block.
        seed: Seed of the random keys.
        max_class_size: A class's probabilities are halved whenever its sample exceeds this.
        title: Description of the progress step.

    Returns:
        The unparsed rows and their final inclusion probabilities.

    Raises:
        InputError: No row was drawn.
    """
    sample: list[_SampledBlock] = []
    class_factors, class_counts = np.ones(2), np.zeros(2, np.intp)
    tasks = list(zip(label_counts.partitions, label_counts.row_offsets, strict=True))
    with track_step(title, len(tasks)) as advance:
        for blocks in run_tasks(_draw_from_partition, (compute_probabilities, seed), tasks, LOCAL_TASK_COUNT):
            blocks = [block._scale_probabilities(class_factors) for block in blocks]
            sample += blocks
            class_counts += _count_classes(blocks)
            while (class_counts > max_class_size).any():
                reduction = np.where(class_counts > max_class_size, 0.5, 1.0)
                sample = [block._scale_probabilities(reduction) for block in sample]
                class_factors, class_counts = class_factors * reduction, _count_classes(sample)
            advance(1)
    if not class_counts.any():
        raise InputError(f"{label_counts.source_name} has no labeled row in the selected period.")
    table = GatheredTable(label_counts.source_name, [(block.partition, block.frame) for block in sample])
    return table, np.concatenate([block.probability for block in sample])


def _count_partition_labels(label: str, partition: Partition) -> Counter[str | None]:
    """Count one partition's rows by normalized label."""
    counts: Counter[str | None] = Counter()
    for block in partition.iter_blocks([label]):
        if (distinct_count := block[label].n_unique()) > _MAX_DISTINCT_LABELS:
            raise InputError(
                f"The label column {label!r} of {partition.name} has at least {distinct_count:,} distinct "
                "values; expected two, one for fraud and one for legitimate rows."
            )
        counts.update(dict(normalize_labels(block[label]).rename("key").value_counts().rows()))
    return counts


def _draw_from_partition(
    shared: tuple[ProbabilityFunction, int], task: tuple[Partition, int]
) -> list[_SampledBlock]:
    """Draw rows from each block of one partition."""
    (compute_probabilities, seed), (partition, row_offset) = shared, task
    sample = []
    for block in partition.iter_blocks(partition.names):
        probability, is_fraud = compute_probabilities(partition, block)
        key = draw_row_keys(seed, row_offset, len(block))
        indices = np.flatnonzero(key < probability)
        sample.append(
            _SampledBlock(partition, block[indices], probability[indices], key[indices], is_fraud[indices])
        )
        row_offset += len(block)
    return sample


def _count_classes(blocks: list[_SampledBlock]) -> np.ndarray:
    """Count the legitimate rows and the frauds in `blocks`."""
    return sum((np.bincount(block.is_fraud, minlength=2) for block in blocks), np.zeros(2, np.intp))

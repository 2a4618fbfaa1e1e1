"""Small gradient boosters that rank columns, find hard rows, and supply the `(trees)` input.

They are not XGBoost because importing that takes longer than these fits, because decision tables score
several times faster than its trees, and because the selector's checkpoint keys hash the rows and columns
that `ShallowBooster` chooses.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, int64
from scipy.special import expit

from qfraud.core.calibration import compute_base_margin, compute_row_losses
from qfraud.core.samples import EncodedSamples
from qfraud.parallel import map_in_threads
from qfraud.utils.jit import compile_loop, make_array_type
from qfraud.utils.stored import Stored

_EDGE_ROWS_PER_CLASS = 256
_MAX_TREE_COLUMNS = 32  # of each fold's trees
_MAX_STAGE_COUNT = 10


class _TreeConfig(NamedTuple):
    """Hyperparameters of a stage of trees. An oblivious tree has one split per level."""

    tree_count: int
    depth: int
    bin_count: int
    learning_rate: float
    l2_penalty: float
    is_oblivious: bool = False
    has_midpoints: bool = False


_SHALLOW_TREES = _TreeConfig(30, depth=3, bin_count=16, learning_rate=0.25, l2_penalty=3)
_DEEP_TREES = _TreeConfig(
    25, depth=6, bin_count=32, learning_rate=0.09, l2_penalty=1, is_oblivious=True, has_midpoints=True
)


@dataclass(frozen=True)
class DecisionTables(Stored):
    """Trees as lookup tables: the bits of a row's comparisons, first split highest, index its value.

    Attributes:
        column_indices: Column of each split, shape `(tree_count, split_count)`.
        thresholds: A split's bit is 1 above its threshold.
        values: Shape `(tree_count, 2**split_count)`.
    """

    column_indices: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    def add_outputs(self, matrix: np.ndarray, margin: np.ndarray) -> None:
        """Add the trees' outputs to a margin, in place.

        Args:
            matrix: Finite values with the training columns.
            margin: One value per row.

        Raises:
            ValueError: If a column index is out of range, which the compiled loop would not detect.
        """
        if ((self.column_indices < 0) | (self.column_indices >= matrix.shape[1])).any():
            raise ValueError(f"decision tables refer to columns outside 0 to {matrix.shape[1] - 1}")
        columns, bits = np.ascontiguousarray(matrix.T), np.empty(len(matrix), np.uint8)
        _add_table_values(columns, self.column_indices, self.thresholds, self.values, bits, margin)

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        tree_count, split_count = self.column_indices.shape
        expected_shapes = (tree_count, split_count), (tree_count, 2**split_count)
        if (self.thresholds.shape, self.values.shape) != expected_shapes:
            raise ValueError("decision tables have inconsistent shapes")


class _TreeGrower:
    """Boosts with the logistic loss on the columns `column_indices` of `matrix`, one stage at a time."""

    def __init__(
        self,
        matrix: np.ndarray,
        is_fraud: np.ndarray,
        column_indices: np.ndarray,
        base_margin: float,
        config: _TreeConfig,
    ) -> None:
        self._column_indices, self._config, self._label = column_indices, config, is_fraud * 1.0
        columns = np.ascontiguousarray(matrix.T[column_indices])
        edge_rows = [np.flatnonzero(is_fraud == label)[:_EDGE_ROWS_PER_CLASS] for label in (0, 1)]
        sample = np.sort(columns[:, np.concatenate(edge_rows)])
        edges = sample[:, np.arange(config.bin_count) * sample.shape[1] // config.bin_count]
        self._bins = np.zeros(columns.shape, np.uint8)
        for edge in edges.T:
            self._bins += (is_above := columns > edge[:, None])
            if (
                config.has_midpoints
            ):  # a category's out-of-fold encodings form a cluster, which must not split
                edge[:] = (edge + np.where(is_above, columns, np.inf).min(axis=1)) / 2
        self._thresholds = np.column_stack([edges, np.full(len(edges), np.inf)])  # inf is no split
        self._margin = np.full(len(matrix), base_margin)
        self.importances = np.zeros(len(columns))

    def grow_stage(self, columns_per_tree: int, generator: np.random.Generator) -> DecisionTables:
        """Add `tree_count` trees, and return them."""
        tree_count, depth, bin_count, learning_rate, l2_penalty, is_oblivious, _ = self._config
        permutations = generator.random((tree_count, len(self._bins))).argsort()
        split_count = depth if is_oblivious else 2**depth - 1
        columns = np.zeros((tree_count, split_count), np.int64)
        cuts, gains = np.full(columns.shape, bin_count), np.zeros(columns.shape)
        leaves = np.empty((tree_count, 2**depth))
        nodes = np.empty(len(self._label), np.uint8)
        histogram, cut_gains = np.empty((2**depth, bin_count + 1, 2)), np.empty(bin_count)
        for tree, candidates in enumerate(permutations[:, :columns_per_tree]):
            probability = expit(self._margin)
            residual, hessian = self._label - probability, probability * (1 - probability)
            _find_splits(
                *(self._bins, residual, hessian, candidates, depth, l2_penalty, is_oblivious),
                *(histogram, cut_gains, nodes, columns[tree], cuts[tree], gains[tree]),
            )
            residual_sums, hessian_sums = (np.bincount(nodes, term, 2**depth) for term in (residual, hessian))
            leaves[tree] = learning_rate * residual_sums / (hessian_sums + l2_penalty)
            self._margin += leaves[tree][nodes]
        np.add.at(self.importances, columns, gains)
        values = leaves if is_oblivious else leaves.take(_map_bits_to_leaves(depth), axis=1)
        return DecisionTables(self._column_indices[columns], self._thresholds[columns, cuts], values)


class ShallowBooster:
    """Thirty boosted trees of depth 3.

    Args:
        matrix: Finite training values.
        is_fraud: Label of each row; both classes must occur.
        seed: Seed of the column subsampling.

    Attributes:
        importances: Total gain of each column's splits.
    """

    def __init__(self, matrix: np.ndarray, is_fraud: np.ndarray, seed: int) -> None:
        column_count = matrix.shape[1]
        self._base_margin = compute_base_margin(is_fraud, np.ones(len(matrix)))
        grower = _TreeGrower(matrix, is_fraud, np.arange(column_count), self._base_margin, _SHALLOW_TREES)
        self._tables = grower.grow_stage(max(4, column_count // 2), np.random.default_rng(seed))
        self.importances = grower.importances

    def predict_probabilities(self, matrix: np.ndarray) -> np.ndarray:
        """Score rows.

        Args:
            matrix: Finite values with the training columns.

        Returns:
            Each row's probability of fraud.
        """
        margin = np.full(len(matrix), self._base_margin)
        self._tables.add_outputs(matrix, margin)
        return expit(margin)


def compute_tree_importances(matrix: np.ndarray, is_fraud: np.ndarray, seed: int) -> np.ndarray:
    """Score columns by their gain in a `ShallowBooster`.

    Args:
        matrix: Finite training values.
        is_fraud: Label of each row; both classes must occur.
        seed: Seed of the booster.

    Returns:
        One score per column. The fraud rows' mean z-score breaks ties, such as between unused columns.
    """
    return (
        ShallowBooster(matrix, is_fraud, seed).importances
        + 1e-3 * compute_fraud_z_scores(matrix, is_fraud) ** 2
    )


def compute_fraud_z_scores(matrix: np.ndarray, is_fraud: np.ndarray) -> np.ndarray:
    """Measure each column's linear association with the label.

    Args:
        matrix: Finite training values.
        is_fraud: Label of each row; both classes must occur.

    Returns:
        The mean z-score of the fraud rows in each column.
    """
    return (matrix[is_fraud].mean(axis=0) - matrix.mean(axis=0)) / np.maximum(matrix.std(axis=0), 1e-9)


class CrossFittedBooster(Stored):
    """One booster of oblivious trees per fold, each fitted on the other folds and stopped early.

    Args:
        samples: Finite training values. Weights are ignored, so hard rows keep their emphasis.
        fold_indices: Fold of each row. A fold gets no trees if the other folds lack a class.
        seed: Seed of the column subsampling.

    Attributes:
        fold_tables: For each fold, the trees that have not seen it.
    """

    def __init__(self, samples: EncodedSamples, fold_indices: np.ndarray, seed: int) -> None:
        matrix, is_fraud = samples.matrix, samples.is_fraud
        base_margin = compute_base_margin(is_fraud, np.ones(len(samples)))
        folds = list_valid_folds(is_fraud, fold_indices)
        columns_per_tree = int(np.clip(0.3 * matrix.shape[1], 3, 8))

        def start_fold(fold: int) -> _TreeGrower:
            training = samples.take(fold_indices != fold)
            indices = np.arange(matrix.shape[1])
            if len(indices) > _MAX_TREE_COLUMNS:
                indices = np.argsort(-compute_tree_importances(training.matrix, training.is_fraud, seed))
            return _TreeGrower(
                training.matrix, training.is_fraud, indices[:_MAX_TREE_COLUMNS], base_margin, _DEEP_TREES
            )

        growers = dict(zip(folds, map_in_threads(start_fold, folds), strict=True))
        validation = {fold: np.asfortranarray(matrix[fold_indices == fold]) for fold in folds}
        margins = {fold: np.full(len(validation[fold]), base_margin) for fold in folds}

        def grow_fold(fold: int) -> tuple[DecisionTables, float]:
            generator = np.random.default_rng([seed, fold, len(stages)])
            tables = growers[fold].grow_stage(columns_per_tree, generator)
            tables.add_outputs(validation[fold], margins[fold])
            return tables, compute_row_losses(margins[fold], is_fraud[fold_indices == fold]).sum()

        stages: list[tuple[DecisionTables, ...]] = []
        best_loss = np.inf
        while folds and len(stages) < _MAX_STAGE_COUNT:
            stage, losses = zip(*map_in_threads(grow_fold, folds), strict=True)
            if sum(losses) >= best_loss:
                break
            best_loss = sum(losses)
            stages.append(stage)
        self.fold_tables = dict(zip(folds, map(_concatenate_tables, zip(*stages, strict=True)), strict=True))

    def predict_margin(self, matrix: np.ndarray, fold_indices: np.ndarray | None = None) -> np.ndarray:
        """Score rows.

        Args:
            matrix: Finite values with the training columns.
            fold_indices: For training rows, their folds; each is then scored without its own fold's labels.

        Returns:
            Log-odds relative to the training rows' fraud rate; for new rows, the mean over the boosters.
        """
        margin = np.zeros(len(matrix))
        if fold_indices is None:
            matrix = np.asfortranarray(matrix)
            for tables in self.fold_tables.values():
                tables.add_outputs(matrix, margin)
            return margin / max(len(self.fold_tables), 1)
        for fold, tables in self.fold_tables.items():
            fold_margin = margin[in_fold := fold_indices == fold]
            tables.add_outputs(matrix[in_fold], fold_margin)
            margin[in_fold] = fold_margin
        return margin


def list_valid_folds(is_fraud: np.ndarray, fold_indices: np.ndarray) -> list[int]:
    """Find the folds that can be held out.

    Args:
        is_fraud: Label of each row.
        fold_indices: Fold of each row.

    Returns:
        The non-empty folds whose complement has both classes.
    """
    folds = np.unique(fold_indices).tolist()
    return [fold for fold in folds if len(np.unique(is_fraud[fold_indices != fold])) == 2]


def _concatenate_tables(stages: tuple[DecisionTables, ...]) -> DecisionTables:
    """Join the trees of several stages."""
    return DecisionTables(*map(np.concatenate, zip(*(vars(stage).values() for stage in stages), strict=True)))


def _map_bits_to_leaves(depth: int) -> np.ndarray:
    """Return the leaf of a full tree that each combination of its level-order splits' bits leads to."""
    split_count = 2**depth - 1
    bits, nodes = np.arange(2**split_count), np.zeros(2**split_count, int)
    for _ in range(depth):
        nodes = 2 * nodes + 1 + (bits >> (split_count - 1 - nodes) & 1)
    return nodes - split_count


@compile_loop(
    make_array_type("uint8", 2),
    *[make_array_type("float64", 1)] * 2,
    make_array_type("int64", 1),
    int64,
    float64,
    boolean,
    make_array_type("float64", 3, writable=True),
    make_array_type("float64", 1, writable=True),
    make_array_type("uint8", 1, writable=True),
    *[make_array_type("int64", 1, writable=True)] * 2,
    make_array_type("float64", 1, writable=True),
)
def _find_splits(
    bins: np.ndarray,
    residual: np.ndarray,
    hessian: np.ndarray,
    candidates: np.ndarray,
    depth: int,
    l2_penalty: float,
    is_oblivious: bool,
    histogram: np.ndarray,
    cut_gains: np.ndarray,
    nodes: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write one tree's splits in level order, and each row's leaf to `nodes`. Bins above a cut go right."""
    row_count, bin_count = len(nodes), len(cut_gains)
    for row in range(row_count):
        nodes[row] = 0
    for level in range(depth):
        node_count = 1 << level
        first_split, split_stride = (level, 0) if is_oblivious else (node_count - 1, 1)
        for column in candidates:
            for node in range(node_count):
                for cut in range(bin_count + 1):
                    histogram[node, cut, 0] = histogram[node, cut, 1] = 0.0
            for row in range(row_count):
                histogram[nodes[row], bins[column, row], 0] += residual[row]
                histogram[nodes[row], bins[column, row], 1] += hessian[row]
            for node in range(node_count):
                g = h = left_g = left_h = 0.0
                for cut in range(bin_count + 1):
                    g, h = g + histogram[node, cut, 0], h + histogram[node, cut, 1]
                parent_score, split = g * g / (h + l2_penalty), first_split + split_stride * node
                for cut in range(bin_count):
                    left_g, left_h = left_g + histogram[node, cut, 0], left_h + histogram[node, cut, 1]
                    gain = left_g * left_g / (left_h + l2_penalty)
                    gain = gain + (g - left_g) * (g - left_g) / (h - left_h + l2_penalty) - parent_score
                    # An oblivious split's gain is the sum over the nodes of its level.
                    cut_gains[cut] = gain = gain + cut_gains[cut] if is_oblivious and node else gain
                    if gain > gains[split] and (not is_oblivious or node == node_count - 1):
                        gains[split], columns[split], cuts[split] = gain, column, cut
        for row in range(row_count):
            split = first_split + split_stride * nodes[row]
            nodes[row] = 2 * nodes[row] + (bins[columns[split], row] > cuts[split])


@compile_loop(
    make_array_type("float64", 2),
    make_array_type("int64", 2),
    *[make_array_type("float64", 2)] * 2,
    make_array_type("uint8", 1, writable=True),
    make_array_type("float64", 1, writable=True),
)
def _add_table_values(
    columns: np.ndarray,
    column_indices: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    margin: np.ndarray,
) -> None:
    """Add each table's value to `margin`. The row loops are innermost, so that they vectorize."""
    for tree in range(len(values)):
        for row in range(len(margin)):
            bits[row] = 0
        for split in range(thresholds.shape[1]):
            column, threshold = column_indices[tree, split], thresholds[tree, split]
            for row in range(len(margin)):
                bits[row] += bits[row] + np.uint8(columns[column, row] > threshold)
        for row in range(len(margin)):
            margin[row] += values[tree, bits[row]]

"""The preprocessing between encoded rows and the kernel SVM, and its cross-validation."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import assign_stratified_folds
from qfraud.parallel import map_in_threads, map_with_serial_blas, split_range
from qfraud.preprocessing.resampling import apply_smote
from qfraud.qboost.features.derivation import fit_derived_columns
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.svm.booster import ShallowBooster, list_valid_folds
from qfraud.qkernel.svm.columns import CandidateColumns, TrainingValues
from qfraud.qkernel.svm.config import KernelSettings, SVMConfig
from qfraud.qkernel.svm.reducer import InputReducer
from qfraud.qkernel.svm.row_sampler import draw_weighted_sample
from qfraud.qkernel.svm.trainer import FittedSVM, SVMTrainer

WORKING_ROW_COUNT = 4_000
_FOLD_COUNT, _MAX_PRESCRIBED_FOLD_COUNT = 4, 8
_MAX_POOL_ROWS, _MAX_POOL_CELLS = 500_000, 2**25
_BLOCK_CELL_COUNT, _MAX_BLOCK_ROWS = 2**17, 2_048


class WorkingSet:
    """A weighted sample of the training rows that favors hard rows, as candidate columns.

    Args:
        samples: Encoded training rows.
        encoder: The encoder of `samples`.
        max_rows: Maximum sample size.
        categories: As for `QSVMClassifier`.
        seed: Seed of the sample and the folds.

    Attributes:
        columns: The fitted `CandidateColumns`.
        pool: The encoded rows that the sample is drawn from: `samples`, or a weighted sample of them.
        pool_indices: Index of each pool row in `samples`.
        pool_folds: Fold of each pool row. Its target encodings and tree score come from the other folds.
        row_indices: Index of each sampled row in `pool`.
        samples: Their candidates, weighted to represent all training rows.
        folds: Fold of each sampled row.
    """

    def __init__(
        self, samples: EncodedSamples, encoder: Encoder, max_rows: int, categories: str, seed: int
    ) -> None:
        generator = np.random.default_rng(seed)
        pool, self.pool_indices = samples, np.arange(len(samples))
        pool_size = max(max_rows, min(_MAX_POOL_ROWS, _MAX_POOL_CELLS // samples.matrix.shape[1]))
        # A caller that prescribes folds combines out-of-fold scores, so all rows stay if they can.
        if len(samples) > max(pool_size, 0 if samples.fold_indices is None else _MAX_POOL_ROWS):
            self.pool_indices, weight = draw_weighted_sample(samples, pool_size, "hard", generator)
            pool = replace(samples.take(self.pool_indices), weight=weight)
        if pool.fold_indices is None:
            folds = assign_stratified_folds(pool.is_fraud, _FOLD_COUNT, generator)
        else:
            folds = pool.fold_indices % _MAX_PRESCRIBED_FOLD_COUNT
        self.pool, self.pool_folds = pool, folds
        pilot_indices, _ = draw_weighted_sample(pool, min(max_rows, WORKING_ROW_COUNT), "hard", generator)
        self.columns = CandidateColumns(pool, encoder, pilot_indices, categories)
        target_encodings = self.columns.standardizer.target_encoder.transform_out_of_fold(pool, folds)
        self._training_values = TrainingValues(folds, target_encodings, np.empty((len(pool), 0)))

        def predict_probabilities() -> np.ndarray:
            pilot = ShallowBooster(self.compute_candidates(pilot_indices), pool.is_fraud[pilot_indices], seed)
            blocks = split_rows(len(pool), len(self.columns.names))
            return np.concatenate(
                map_in_threads(
                    lambda block: pilot.predict_probabilities(self.compute_candidates(block)), blocks
                )
            )

        indices, weight = draw_weighted_sample(pool, max_rows, "hard", generator, predict_probabilities)
        self.row_indices, self.folds = indices, folds[indices]
        self.samples = EncodedSamples(self.compute_candidates(indices), pool.is_fraud[indices], weight)

    def add_learned_candidates(self, encoder: Encoder, seed: int) -> None:
        """Append derived features, and then the score of boosted trees on all candidates.

        Args:
            encoder: The encoder of the training rows.
            seed: Seed of both.
        """
        pool, generator = replace(self.pool, fold_indices=self.pool_folds), np.random.default_rng(seed)
        program, values = fit_derived_columns(pool, encoder.is_category, generator)
        if program.expressions:
            self._training_values = self._training_values._replace(derived_values=values.T)
            sample_values = replace(self.samples, matrix=values.T[self.row_indices])
            self.columns.add_derived_features(program, sample_values, encoder.names)
            self.samples = replace(self.samples, matrix=self.compute_candidates(self.row_indices))
        self.columns.add_tree_score(self.samples, self.folds, seed)
        self.samples = replace(self.samples, matrix=self.compute_candidates(self.row_indices))

    def compute_candidates(self, indices: np.ndarray | slice) -> np.ndarray:
        """Transform training rows without using the labels of their own folds.

        Args:
            indices: Rows of `pool`.

        Returns:
            One column per candidate.
        """
        training = TrainingValues(*(values[indices] for values in self._training_values))
        return self.columns.transform(self.pool.matrix[indices], training)


def prepare_inputs(
    samples: EncodedSamples, columns: CandidateColumns, config: SVMConfig
) -> tuple[InputReducer, EncodedSamples]:
    """Fit the reducer and draw the kernel's training rows.

    Args:
        samples: Rows of a `WorkingSet`.
        columns: The source of their candidates.
        config: The classifier's parameters.

    Returns:
        The reducer, and the training inputs in random order.
    """
    reducer = InputReducer()
    inputs = reducer.fit_transform(
        samples, columns, config.input_count, config.reduction, config.scaling, config.seed
    )
    # The working set already favors hard rows; drawing in proportion to weight reverses that.
    priority = np.ones(len(samples)) if config.sampling == "hard" else samples.weight
    generator = np.random.default_rng(config.seed)
    indices, weight = draw_weighted_sample(
        EncodedSamples(inputs, samples.is_fraud, priority), config.max_rows, config.sampling, generator
    )
    if config.sampling == "balanced":
        weight = np.ones(len(indices))
    else:
        weight = weight * (samples.weight / priority)[indices]
    return reducer, EncodedSamples(inputs[indices], samples.is_fraud[indices], weight)


def fit_svm(
    kernel: Kernel, settings: KernelSettings, training: EncodedSamples, config: SVMConfig
) -> FittedSVM:
    """Fit the SVM, after SMOTE if `config` asks for it.

    Args:
        kernel: The kernel, which is modified to have `settings`.
        settings: The tuned values.
        training: Training inputs in random order.
        config: The classifier's parameters.

    Returns:
        The fitted SVM.
    """
    training = _balance_with_smote(training, config.seed) if config.smote else training
    return SVMTrainer(kernel, settings, training, config.landmark_count, config.loss).fit(settings.C)


def predict_out_of_fold(
    working_set: WorkingSet,
    row_indices: np.ndarray,
    config: SVMConfig,
    kernel: Kernel,
    settings: KernelSettings,
) -> np.ndarray:
    """Score each fold with a reducer and an SVM fitted on the working set's other folds.

    Args:
        working_set: The training rows.
        row_indices: The rows to score, as indices into `working_set.pool`.
        config: The classifier's parameters.
        kernel: A kernel on a local backend.
        settings: The tuned values.

    Returns:
        The uncalibrated score of each row; NaN in a fold whose complement lacks a class.
    """
    samples, columns = working_set.samples, working_set.columns
    scores, row_folds = np.full(len(row_indices), np.nan), working_set.pool_folds[row_indices]

    def score_fold(fold: int) -> None:
        reducer, training = prepare_inputs(samples.take(working_set.folds != fold), columns, config)
        svm = fit_svm(clone(kernel), settings, training, config)
        if len(indices := row_indices[in_fold := row_folds == fold]):
            blocks = split_rows(len(indices), len(columns.names))
            inputs = [reducer.transform(working_set.compute_candidates(indices[block])) for block in blocks]
            scores[in_fold] = svm.compute_scores(np.vstack(inputs))

    map_with_serial_blas(score_fold, list_valid_folds(samples.is_fraud, working_set.folds))
    return scores


def split_rows(row_count: int, column_count: int) -> list[slice]:
    """Split a table into blocks that fit in the CPU cache.

    Args:
        row_count: Number of rows.
        column_count: Number of columns.

    Returns:
        The row slices.
    """
    return split_range(row_count, int(np.clip(_BLOCK_CELL_COUNT // column_count, 64, _MAX_BLOCK_ROWS)))


def _balance_with_smote(samples: EncodedSamples, seed: int) -> EncodedSamples:
    """Return shuffled rows of weight 1 with equal class counts, unless a class has a single row."""
    class_counts = np.bincount(samples.is_fraud)
    if class_counts.min() < 2:
        return samples
    minority_label = bool(class_counts.argmin())
    unweighted = EncodedSamples(samples.matrix, samples.is_fraud == minority_label, np.ones(len(samples)))
    balanced = apply_smote(unweighted, 1, seed, reweight=False)
    balanced = balanced.take(np.random.default_rng(seed).permutation(len(balanced)))
    return EncodedSamples(balanced.matrix, balanced.is_fraud == minority_label, balanced.weight)

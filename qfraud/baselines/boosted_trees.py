"""The XGBoost baseline: the mean of one early-stopped booster per fold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import xgboost

from qfraud.baselines.booster_validation import validate_booster
from qfraud.baselines.boosting import DEFAULT_PARAMS, MAX_ONE_HOT_CATEGORY_COUNT, FoldTrainer
from qfraud.baselines.subsampling import draw_hard_rows
from qfraud.core.calibration import compute_base_margin, normalize_weights
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import (
    assign_stratified_folds,
    draw_balanced_indices,
)
from qfraud.parallel import map_in_threads, split_range
from qfraud.preprocessing.target_encoding import TargetEncoder
from qfraud.qboost.features.derivation import fit_derived_columns
from qfraud.qboost.features.expressions import Expression, Lookup, Projection
from qfraud.utils.stored import Stored

_FOLD_COUNT = 8
_LARGE_TABLE_CELL_COUNT = 500_000  # Beyond this, folds are merged in pairs, and the learning rate is higher.
_LARGE_TABLE_LEARNING_RATE = 0.12
_MAX_VALUE = 1e38  # XGBoost uses float32 and rejects infinities.
_QUANTILE_COUNT = 256
_PILOT_CLASS_SIZE = 4_000
_PILOT_PARAMS = DEFAULT_PARAMS | {"max_depth": 4, "eta": 0.25, "scale_pos_weight": 1.0}
_PILOT_ROUND_COUNT = 30
_MIN_CLASS_SIZE = 20_000
_BLOCK_ROW_COUNT = 8192


class BoostedTrees(Stored):
    """XGBoost boosters and their input encoding.

    Attributes:
        params: XGBoost's parameters.
        feature_types: Per input of the boosters, "q" for numbers or "c" for category codes.
        target_encoder: Encodes the columns with too many categories for one-hot splits.
        derived_columns: Computes the derived features that QBoost also uses; they follow the columns.
        column_edges: Pairs of a column that float32 cannot represent, and the bin edges that replace it.
        raw_models: The boosters in UBJSON, XGBoost's portable format, concatenated.
        model_offsets: Index in `raw_models` of each booster after the first.
    """

    def fit(
        self, samples: EncodedSamples, encoder: Encoder, trial_count: int, seed: int
    ) -> OutOfFoldScores | None:
        """Train the boosters.

        Args:
            samples: Encoded training rows.
            encoder: The encoder that produced `samples`.
            trial_count: Number of random parameter sets to try besides the default.
            seed: Seed.

        Returns:
            Scores of all rows, or None if a class has a single row.
        """
        generator, is_fraud = np.random.default_rng(seed), samples.is_fraud
        minority_count, fold_indices = int(np.bincount(is_fraud).min()), samples.fold_indices
        if fold_indices is None:
            fold_indices = assign_stratified_folds(is_fraud, min(_FOLD_COUNT, minority_count), generator)
        is_large = samples.matrix.size > _LARGE_TABLE_CELL_COUNT
        fold_indices = fold_indices % (_FOLD_COUNT // 2 if is_large else _FOLD_COUNT)
        weight = normalize_weights(is_fraud, samples.weight)
        balanced_rows = draw_balanced_indices(is_fraud, weight, _PILOT_CLASS_SIZE, generator)
        get_inputs = self._fit_inputs(
            replace(samples, fold_indices=fold_indices), encoder, balanced_rows, generator
        )
        base_margin = compute_base_margin(is_fraud, weight)

        def predict_pilot_margin() -> np.ndarray:
            pilot = self._train_pilot(get_inputs(balanced_rows), is_fraud[balanced_rows], seed)
            return base_margin + _predict_rows([pilot], get_inputs, np.arange(len(samples)))

        indices, kept_weight = draw_hard_rows(
            replace(samples, weight=weight), predict_pilot_margin, _MIN_CLASS_SIZE, generator
        )
        kept = EncodedSamples(get_inputs(indices), is_fraud[indices], kept_weight)

        # Upweighting the positive class helps only below a fraud rate of about 5%.
        params = DEFAULT_PARAMS | {"scale_pos_weight": float(np.clip(0.05 / np.exp(base_margin), 1, 10))}
        if is_large:
            params["eta"] = _LARGE_TABLE_LEARNING_RATE
        # Boosting relies too much on a linear combination, so half of the boosters see the columns alone.
        combinations = self._find_derived_inputs(lambda expression: isinstance(expression, Projection))
        result = FoldTrainer(
            kept, fold_indices[indices], self.feature_types, self._find_target_encodings(), seed, combinations
        ).search(params, trial_count)
        raw_models = [booster.save_raw("ubj") for booster in result.boosters]
        self.params, self.raw_models = result.params, np.frombuffer(b"".join(raw_models), np.uint8)
        self.model_offsets = np.cumsum([len(raw_model) for raw_model in raw_models])[:-1].tolist()
        if len(raw_models) == 1:
            return None

        margin = np.full(len(samples), np.nan)
        margin[indices] = result.margin
        for fold_index, booster in enumerate(result.boosters):
            rows = np.flatnonzero(np.isnan(margin) & (fold_indices == fold_index))
            margin[rows] = _predict_rows([booster], get_inputs, rows)
        return OutOfFoldScores(np.arange(len(samples)), margin - self._margin_offset, samples.weight)

    @cached_property
    def boosters(self) -> list[xgboost.Booster]:
        """The boosters. Each uses one thread, since blocks of rows are scored in parallel."""
        return [
            xgboost.Booster({"nthread": 1}, model_file=bytearray(raw_model))
            for raw_model in np.split(self.raw_models, self.model_offsets)
        ]

    def compute_total_gains(self, column_count: int) -> np.ndarray:
        """Sum the loss reduction of all splits by column.

        Args:
            column_count: Number of columns of the encoded table.

        Returns:
            Each column's gain, including its share of the derived features' gains.
        """
        shares = [{column: 1.0} for column in range(column_count)]
        shares += [expression.compute_column_shares() for expression in self.derived_columns.expressions]
        gains = np.zeros(column_count)
        for booster in self.boosters:
            for name, gain in booster.get_score(importance_type="total_gain").items():
                for column, share in shares[int(name.removeprefix("f"))].items():
                    gains[column] += share * cast(float, gain)
        return gains

    def predict_margin(self, matrix: np.ndarray) -> np.ndarray:
        """Score encoded rows.

        Args:
            matrix: Encoded rows.

        Returns:
            Log-odds of fraud.
        """

        def get_inputs(rows: np.ndarray) -> np.ndarray:
            block = matrix[rows]
            return self._prepare_inputs(
                block, self.target_encoder.transform(block), self.derived_columns.evaluate(block)
            )

        return _predict_rows(self.boosters, get_inputs, np.arange(len(matrix))) - self._margin_offset

    @property
    def _margin_offset(self) -> float:
        return np.log(self.params["scale_pos_weight"])

    def _fit_inputs(
        self,
        samples: EncodedSamples,
        encoder: Encoder,
        balanced_rows: np.ndarray,
        generator: np.random.Generator,
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Fit the input encoding; return a function from training rows to their out-of-fold inputs."""
        is_encoded = np.array(
            [len(values or ()) > MAX_ONE_HOT_CATEGORY_COUNT for values in encoder.categories]
        )
        self.target_encoder = TargetEncoder(samples, np.flatnonzero(is_encoded))
        encodings = self.target_encoder.transform_out_of_fold(samples, cast(np.ndarray, samples.fold_indices))
        self.derived_columns, derived = fit_derived_columns(samples, encoder.is_category, generator)
        is_native = np.append(encoder.is_category & ~is_encoded, np.zeros(len(derived), bool))
        self.feature_types = np.where(is_native, "c", "q").tolist()
        self.column_edges = [
            (column, edges)
            for column in np.flatnonzero(~encoder.is_category).tolist()
            if (edges := _fit_float32_edges(samples.matrix[balanced_rows, column])) is not None
        ]
        return lambda rows: self._prepare_inputs(samples.matrix[rows], encodings[rows], derived[:, rows])

    def _prepare_inputs(self, matrix: np.ndarray, encodings: np.ndarray, derived: np.ndarray) -> np.ndarray:
        inputs = np.empty((len(matrix), len(self.feature_types)), np.float32)
        np.clip(matrix, -_MAX_VALUE, _MAX_VALUE, out=inputs[:, : matrix.shape[1]])
        np.clip(derived.T, -_MAX_VALUE, _MAX_VALUE, out=inputs[:, matrix.shape[1] :])
        inputs[:, self.target_encoder.columns] = encodings
        for column, edges in self.column_edges:
            values = matrix[:, column]
            inputs[:, column] = np.where(np.isnan(values), np.nan, edges.searchsorted(values))
        return inputs

    def _find_target_encodings(self) -> list[int]:
        """Return the inputs that are fraud rates.

        Within a category, an out-of-fold rate falls when the row's own fold has more frauds. Without a
        monotonic constraint, trees would recover the labels from that.
        """
        return self.target_encoder.columns.tolist() + self._find_derived_inputs(
            lambda expression: isinstance(expression, Lookup) and expression.statistic == "fraud rate"
        )

    def _find_derived_inputs(self, predicate: Callable[[Expression], bool]) -> list[int]:
        expressions = self.derived_columns.expressions
        start = len(self.feature_types) - len(expressions)
        return [index for index, expression in enumerate(expressions, start) if predicate(expression)]

    def _train_pilot(self, inputs: np.ndarray, is_fraud: np.ndarray, seed: int) -> xgboost.Booster:
        samples = EncodedSamples(inputs, is_fraud, np.ones(len(inputs)))
        trainer = FoldTrainer(
            samples, np.zeros(len(inputs), int), self.feature_types, self._find_target_encodings(), seed
        )
        return trainer.train(_PILOT_PARAMS, _PILOT_ROUND_COUNT).boosters[0]

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        for raw_model in np.split(self.raw_models, self.model_offsets):
            validate_booster(raw_model.tobytes(), len(self.feature_types))


def _fit_float32_edges(values: np.ndarray) -> np.ndarray | None:
    """Return bin edges between the quantiles of a column, or None if float32 keeps the quantiles apart."""
    values = np.sort(values[~np.isnan(values)])
    quantiles = np.unique(values[:: len(values) // _QUANTILE_COUNT + 1])
    if np.diff(quantiles.clip(-_MAX_VALUE, _MAX_VALUE).astype(np.float32)).all():
        return None
    return np.minimum(quantiles[:-1] / 2 + quantiles[1:] / 2, np.nextafter(quantiles[1:], -np.inf))


def _predict_rows(
    boosters: list[xgboost.Booster], get_inputs: Callable[[np.ndarray], np.ndarray], row_indices: np.ndarray
) -> np.ndarray:
    """Return the boosters' mean margin of some rows, computed in parallel blocks."""
    margin = np.zeros(len(row_indices))

    def predict_block(block: slice) -> None:
        inputs = get_inputs(row_indices[block])
        for booster in boosters:
            margin[block] += booster.inplace_predict(inputs, predict_type="margin")

    map_in_threads(predict_block, split_range(len(row_indices), _BLOCK_ROW_COUNT))
    return margin / len(boosters)

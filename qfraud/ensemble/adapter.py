"""Adapter from any scikit-learn classifier to the interface of an ensemble member."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from qfraud.core.base import FraudClassifier
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import assign_stratified_folds, resample_by_weight
from qfraud.preprocessing.standardization import Standardizer

_PROBABILITY_EPSILON = 1e-9
_VOTE_EPSILON = 1e-4  # A probability of exactly 0 or 1 is a vote count, which needs stronger smoothing.
_ENCODING_FOLD_COUNT = 5


class EstimatorAdapter(FraudClassifier):
    """Converts encoded rows to inputs of `estimator`, and its outputs to log-odds.

    A `Pipeline` receives the original columns, by name and with text unencoded. Any other estimator
    receives unscaled numbers, target-encoded text and, unless it accepts NaN, median-imputed missing values.

    Args:
        estimator: An unfitted scikit-learn classifier.
        pos_label: The label that means fraud; None selects the minority class.
        random_state: Seed, also of each `random_state` in `estimator` that is None.

    Attributes:
        model_: The fitted clone of `estimator`.
    """

    def __init__(self, estimator: BaseEstimator, *, pos_label: Any = None, random_state: Any = None) -> None:
        self.estimator = estimator
        self.pos_label = pos_label
        self.random_state = random_state

    @property
    def supports_sample_weight(self) -> bool:
        """Whether the `fit` of `estimator` has a `sample_weight` parameter."""
        return has_fit_parameter(self.estimator, "sample_weight")

    @property
    def feature_importances_(self) -> np.ndarray:
        """The estimator's own importances. Raises AttributeError if it has none."""
        return self.model_.feature_importances_

    def _fit(self, samples: EncodedSamples) -> None:
        seed, model = self._draw_seed(), clone(self.estimator)
        unset_names = [name for name, value in model.get_params().items() if value is None]
        self.model_ = model.set_params(
            **{name: seed for name in unset_names if name.endswith("random_state")}
        )
        fit_params = {}
        if np.ptp(samples.weight) > 0:
            if self.supports_sample_weight:
                fit_params["sample_weight"] = samples.weight / samples.weight.mean()
            else:
                samples = resample_by_weight(samples, len(samples), seed)
        self.standardizer_ = Standardizer(samples, self.encoder_.is_category, slice(None))
        fold_indices = assign_stratified_folds(
            samples.is_fraud, _ENCODING_FOLD_COUNT, np.random.default_rng(seed)
        )
        encodings = self.standardizer_.target_encoder.transform_out_of_fold(samples, fold_indices)
        model.fit(self._prepare_inputs(samples.matrix, encodings), samples.is_fraud.astype(int), **fit_params)

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        model, inputs = self.model_, self._prepare_inputs(matrix)
        if hasattr(model, "decision_function"):
            return np.asarray(model.decision_function(inputs), dtype=np.float64)
        if not hasattr(model, "predict_proba"):
            return 2.0 * model.predict(inputs) - 1
        probability = np.asarray(model.predict_proba(inputs)[:, 1], dtype=np.float64)
        probability = np.where(probability % 1, probability, abs(probability - _VOTE_EPSILON))
        return logit(np.clip(probability, _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON))

    def _prepare_inputs(self, matrix: np.ndarray, encodings: np.ndarray | None = None) -> Any:
        """Return a frame or an array for `model_`. `encodings` overrides the target encoding."""
        if isinstance(self.model_, Pipeline) and self.encoder_.has_names:
            return self.encoder_.inverse_transform(matrix)
        imputed = self.standardizer_.impute(matrix, encodings)
        if isinstance(self.model_, Pipeline) or not get_tags(self.model_).input_tags.allow_nan:
            return imputed
        return np.where(np.isnan(matrix), np.nan, imputed)

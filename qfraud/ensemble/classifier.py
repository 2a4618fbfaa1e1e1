"""The disagreement ensemble."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import fit_intercept, fit_logistic, normalize_weights
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.data.splits import SplitIndices, make_folds
from qfraud.ensemble.blend import compute_thresholds, find_disagreements, fit_blend, make_uniform_blend
from qfraud.ensemble.constants import DEFAULT_MEMBERS, META_NAMES
from qfraud.ensemble.cross_validation import (
    OutOfFoldMargins,
    align_forward_margins,
    assign_shared_folds,
    collect_out_of_fold_margins,
)
from qfraud.ensemble.members import Member, clone_members, resolve_members
from qfraud.ensemble.meta_classifier import MIN_CLASS_SIZE, MetaClassifier, fit_meta_classifier
from qfraud.ensemble.meta_features import MetaFeatures
from qfraud.errors import InputError
from qfraud.parallel import limit_blas_threads, limit_threads
from qfraud.preprocessing.standardization import Standardizer
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_choice, check_number

_FOLD_COUNT = 8
_FORWARD_FOLD_COUNT = 3  # Each refits every member.
_SCALING_SAMPLE_SIZE = 10_000
_ENCODING_FOLD_COUNT = 5
_ALERT_RATE_FACTORS = np.array([0.25, 0.5, 2, 4])  # Multiples of the operating point's rate, for "gating".
_MAX_ALERT_RATE = 0.6
_SHIFT_L2_PENALTIES = (1.0, 50.0)  # For passes, and for alerts, whose shift reorders the top rows.


class DisagreementEnsemble(FraudClassifier):
    """An ensemble in which a meta-classifier decides the rows on which the members disagree.

    After Grossi et al. (2022). A calibrated blend of the members scores every row, and the meta-classifier
    corrects it. Both are trained on out-of-fold scores only.

    Args:
        members: Two or more of: a model name such as "qboost", a classifier, or a (name, classifier) pair.
            As in `VotingClassifier`, `set_params` reaches a member by its name: `qboost__solver="anneal"`.
        meta: "gating" corrects the blend wherever the members disagree at any of several alert rates.
            "logistic" and "svm" are the paper's hard rule: they decide the rows with a split vote.
        folds: Number of cross-validation folds, which the members share. None is 8, or 3 forward folds.
        alert_rate: Fraction of rows on which each member raises an alert; None maximizes F1.
        pos_label: The label that means fraud; None selects the minority class.
        n_jobs: Thread count, also of members that have none; None uses all cores.
        random_state: Seed, also of members that are given by name or have `random_state=None`.

    Attributes:
        members_: The fitted members by name. Their classes are False and True.
        threshold_: The operating point: the fraud probability from which `predict_alerts` returns True.
        fallback_: The reason why the blend scores all rows, or None if the meta-classifier is used.
        out_of_fold_: The members' margins on which the second stage was trained. Not saved.
    """

    _transient = ("out_of_fold_scores_", "out_of_fold_")

    def __init__(
        self,
        members: Sequence[Member] = DEFAULT_MEMBERS,
        *,
        meta: str = "gating",
        folds: int | None = None,
        alert_rate: float | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.members = members
        self.meta = meta
        self.folds = folds
        self.alert_rate = alert_rate
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """The importances of the members that have them, averaged with the blend's weights."""
        importances = np.zeros(self.n_features_in_)
        for slope, member in zip(self.blend_.slopes, self.members_.values(), strict=True):
            importances += slope * getattr(member, "feature_importances_", 0)
        return importances / (importances.sum() or 1)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        time: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members, then the blend and the meta-classifier on their out-of-fold scores.

        Args:
            X: Array or data frame of features.
            y: Binary labels.
            sample_weight: Weight of each row.
            time: Time of each row. If given, each fold is trained on earlier rows only.
            groups: Group of each row. Without `time`, no group is split across folds.

        Returns:
            The fitted ensemble.

        Raises:
            InputError: A parameter or an input is invalid.
        """
        return self._fit_table(X, y, sample_weight, time=time, groups=groups)

    def predict_member_margins(self, X: Any) -> np.ndarray:
        """Score rows with each member.

        Args:
            X: Array or data frame of features.

        Returns:
            Log-odds of fraud, of shape (row_count, member_count).
        """
        with limit_threads(self.n_jobs):
            return self._predict_member_margins(self._encode(X))

    def verdicts(self, X: Any) -> np.ndarray:
        """Predict each member's alerts at the operating point.

        Args:
            X: Array or data frame of features.

        Returns:
            Boolean array of shape (row_count, member_count).
        """
        margins = self.predict_member_margins(X)
        return self.blend_.predict_votes(margins)

    def predict_alerts(self, X: Any) -> np.ndarray:
        """Predict the ensemble's alerts at the operating point.

        Args:
            X: Array or data frame of features.

        Returns:
            One boolean per row.
        """
        return expit(self.fraud_margin(X)) >= self.threshold_

    def count_paid_jobs(self) -> int:
        """Return the minimum number of paid jobs of one fit, summed over the members."""
        return sum(member.count_paid_jobs() for member in clone_members(self.members, 0).values())

    def get_local_params(self) -> dict[str, Any]:
        """Return the nested parameters that make every member run locally."""
        return {
            f"{name}__{key}": value
            for name, member in clone_members(self.members, 0).items()
            for key, value in member.get_local_params().items()
        }

    def check_ready(self) -> None:
        """Validate the parameters of the ensemble and of its members.

        Raises:
            InputError: A parameter is invalid.
        """
        check_choice("meta", self.meta, META_NAMES)
        if self.folds is not None:
            check_number("folds", self.folds, 2, 100, integer=True)
        if self.alert_rate is not None:
            check_number("alert_rate", self.alert_rate, 0, 1)
        for name, member in clone_members(self.members, 0).items():
            if "__" in name or name in self.get_params(deep=False):
                raise InputError(f"A member's name must not contain '__' or name a parameter; got {name!r}.")
            member.check_ready()

    def check_cost(self, training_rows: int, scored_rows: int) -> None:
        """Check each member's budget for remote work.

        Args:
            training_rows: Number of rows to fit on.
            scored_rows: Number of rows to score afterward.
        """
        for member in clone_members(self.members, 0).values():
            member.check_cost(training_rows, scored_rows)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Args:
            deep: Whether to include each member as `name`, and its parameters as `name__parameter`.

        Returns:
            Parameter values by name.
        """
        params = super().get_params(deep=False)
        with suppress(InputError):  # scikit-learn defers parameter validation to `fit`.
            for name, member in resolve_members(self.members).items() if deep else ():
                params.setdefault(name, member)
                if hasattr(member, "get_params"):
                    params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the ensemble's parameters, then replace members, then set the members' parameters.

        Args:
            **params: Values for any keys of `get_params`.

        Returns:
            The ensemble.

        Raises:
            InputError: A key names neither a parameter nor a member.
        """
        super().set_params(**{key: params.pop(key) for key in self.get_params(deep=False) if key in params})
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, nested_key = key.partition("__")
            members = resolve_members(self.members)
            check_choice("The member", name, members)
            if nested_key:
                members[name].set_params(**{nested_key: params[key]})
                # A kernel's backend is also used for scoring, so the fitted member receives it too.
                if isinstance(members[name], FraudClassifier) and name in getattr(self, "members_", {}):
                    self.members_[name].set_params(**{nested_key: params[key]})
            else:
                members[name] = params[key]
            self.members = list(members.items())
        return self

    def _fit(
        self, samples: EncodedSamples, time: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> OutOfFoldScores | None:
        seed = self._draw_seed()
        self.check_cost(len(samples), 0)
        self.members_ = clone_members(self.members, seed)
        self.blend_ = make_uniform_blend(len(self.members_))
        self.stacking_: tuple[np.ndarray, float] | None = None
        self.meta_classifier_: MetaClassifier | None = None
        self.meta_thresholds_: np.ndarray | None = None
        self.agreement_shifts_ = np.zeros(2)
        self.out_of_fold_: OutOfFoldMargins | None = None
        self.fallback_: str | None = None
        if self.get_local_params():
            logger.info("The folds run locally. Only the final fit of each member uses the remote service.")
        splits = self._make_splits(samples, time, groups, seed)
        samples = assign_shared_folds(samples, splits)
        for name, member in self.members_.items():
            with track_step(f"Fitting {name}"):
                member.fit_encoded(samples, self.encoder_)
        scores = None
        if splits and (out_of_fold := self._score_out_of_fold(samples, splits, seed)) is not None:
            with track_step("Fitting the meta-classifier"), limit_blas_threads():
                scores = self._fit_second_stage(samples, out_of_fold, seed)
        if self.fallback_:
            logger.info(f"A blend of the members decides every row: {self.fallback_}.")
        self.threshold_ = float(expit(self.blend_.threshold))
        return scores

    def _make_splits(
        self, samples: EncodedSamples, time: np.ndarray | None, groups: np.ndarray | None, seed: int
    ) -> list[SplitIndices]:
        """Return the folds; or none, with the reason in `fallback_`."""
        time_ranks = None if time is None else _rank_times(time)
        max_fold_count = self.folds or (_FOLD_COUNT if time is None else _FORWARD_FOLD_COUNT)
        fold_count = int(np.clip(np.bincount(samples.is_fraud).min(), 2, max_fold_count))
        try:
            return make_folds(samples.is_fraud, fold_count, seed, time_ranks, groups)
        except InputError as error:
            self.fallback_ = f"the rows are too few for folds ({str(error).rstrip('.')})"
            return []

    def _score_out_of_fold(
        self, samples: EncodedSamples, splits: list[SplitIndices], seed: int
    ) -> OutOfFoldMargins | None:
        """Return the margins that train the second stage; or None, with the reason in `fallback_`."""
        members = list(self.members_.values())
        try:
            scores = collect_out_of_fold_margins(members, samples, splits, seed)
        except InputError as error:
            self.fallback_ = f"a member cannot be fitted on a fold ({str(error).rstrip('.')})"
            return None
        if not np.bincount(samples.is_fraud[scores.rows], minlength=2).all():
            self.fallback_ = "the validation rows are all of one class"
            return None
        self.out_of_fold_ = scores
        if samples.fold_indices is not None:
            return scores
        return replace(scores, margins=align_forward_margins(scores, members, samples, splits))

    def _fit_second_stage(
        self, samples: EncodedSamples, scores: OutOfFoldMargins, seed: int
    ) -> OutOfFoldScores:
        """Fit the blend and the meta-classifier; return the ensemble's out-of-fold scores."""
        is_fraud, margins = samples.is_fraud[scores.rows], scores.margins
        weight = normalize_weights(is_fraud, scores.weight)
        blend = self.blend_ = fit_blend(margins, is_fraud, weight, self.alert_rate)
        self.stacking_ = fit_logistic(margins, is_fraud, weight, 0.0, 1.0)
        if self.meta == "gating":
            alert_rates = np.minimum(blend.alert_rate * _ALERT_RATE_FACTORS, _MAX_ALERT_RATE)
            self.meta_thresholds_ = np.vstack(
                [blend.thresholds, compute_thresholds(margins, weight, alert_rates)]
            )
        margin, is_disputed = blend.predict_margin(margins), self._find_disputed_rows(margins)
        legitimate_count, fraud_count = np.bincount(is_fraud[is_disputed], minlength=2)
        if min(legitimate_count, fraud_count) < MIN_CLASS_SIZE:
            self.fallback_ = (
                f"the members disagreed on {fraud_count:,} frauds and {legitimate_count:,} legitimate rows "
                f"out of fold, and a meta-classifier needs {MIN_CLASS_SIZE} of each"
            )
            return OutOfFoldScores(scores.rows, margin, scores.weight)
        inputs = MetaFeatures(
            self._fit_standardizer(samples, scores.rows[is_disputed]), margins[is_disputed], blend
        )
        self.meta_classifier_, margin[is_disputed] = fit_meta_classifier(
            self.meta, inputs, is_fraud[is_disputed], weight[is_disputed], self.feature_importances_, seed
        )
        # The blend was fitted on the disputed rows too, so it can be underconfident on the others.
        for is_alert, is_unanimous in enumerate(blend.find_unanimous_rows(margins)):
            rows = is_unanimous & ~is_disputed
            shift = fit_intercept(margin[rows], is_fraud[rows], weight[rows], _SHIFT_L2_PENALTIES[is_alert])
            self.agreement_shifts_[is_alert] = max(shift, 0) if is_alert else min(shift, 0)
            margin[rows] += self.agreement_shifts_[is_alert]
        return OutOfFoldScores(scores.rows, margin, scores.weight)

    def _fit_standardizer(self, samples: EncodedSamples, row_indices: np.ndarray) -> np.ndarray:
        """Fit `standardizer_`; return the z-scores of some rows, with out-of-fold target encodings."""
        scaling_rows = slice(None, None, 1 + len(samples) // _SCALING_SAMPLE_SIZE)
        self.standardizer_ = Standardizer(samples, self.encoder_.is_category, scaling_rows)
        fold_indices = samples.fold_indices
        if fold_indices is None:
            fold_indices = np.arange(len(samples)) % _ENCODING_FOLD_COUNT
        encodings = self.standardizer_.target_encoder.transform_out_of_fold(samples, fold_indices)
        return self.standardizer_.transform(samples.matrix[row_indices], encodings[row_indices])

    def _find_disputed_rows(self, margins: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that the meta-classifier scores."""
        thresholds = self.blend_.thresholds if self.meta_thresholds_ is None else self.meta_thresholds_
        return find_disagreements(margins, thresholds)

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        return self._combine_margins(matrix, self._predict_member_margins(matrix))

    def _predict_member_margins(self, matrix: np.ndarray) -> np.ndarray:
        return np.column_stack([member._compute_margin(matrix) for member in self.members_.values()])

    def _combine_margins(self, matrix: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return the ensemble's log-odds from the encoded rows and the members' margins."""
        margin = self.blend_.predict_margin(margins)
        for shift, rows in zip(self.agreement_shifts_, self.blend_.find_unanimous_rows(margins), strict=True):
            margin[rows] += shift
        if self.meta_classifier_ is not None and (rows := self._find_disputed_rows(margins)).any():
            inputs = MetaFeatures(self.standardizer_.transform(matrix[rows]), margins[rows], self.blend_)
            margin[rows] = self.meta_classifier_.predict_margin(inputs)
        return margin


def _rank_times(time: np.ndarray) -> np.ndarray:
    """Convert numbers or dates to dense ranks."""
    if missing_count := int(np.count_nonzero(time != time)):
        raise InputError(f"`time` is missing in {missing_count:,} rows, so the rows cannot be ordered.")
    return np.unique(time, return_inverse=True)[1].astype(np.float64)

"""The QBoost estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfraud.core.base import FraudClassifier
from qfraud.core.encoding import TableLike
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import assign_stratified_folds
from qfraud.errors import InputError
from qfraud.parallel import limit_threads
from qfraud.qboost.constants import FOLD_COUNT, LEARNERS, MAX_LEARNERS, VOTES, WEIGHTS
from qfraud.qboost.constraints import MonotonicConstraints, resolve_directions
from qfraud.qboost.features.screening import ScreeningSample
from qfraud.qboost.learners import LearnerTrainer, QuadraticLoss, Scorer, WeakLearners
from qfraud.qboost.pair_tables.axes import build_axes
from qfraud.qboost.pair_tables.booster import Booster, BoosterConfig
from qfraud.qboost.pair_tables.labels import label_table
from qfraud.qboost.pair_tables.tables import PairTable, PairTables, WeightedTables
from qfraud.qboost.pair_tables.trainer import PairTableTrainer
from qfraud.solvers import BinaryProblem, Problem, SimplexProblem, as_solver, solve
from qfraud.solvers.errors import NoLearnerError
from qfraud.utils.progress import track_step
from qfraud.utils.validation import check_choice, check_number


class QBoostClassifier(FraudClassifier):
    """Weak classifiers on features and feature pairs, weighted by one solve of a quadratic problem.

    Args:
        solver: A solver name, a `qfraud.solvers.Solver` or a dimod sampler.
        learner: "table" for boosted pair tables. For the published method: "logistic", "tree", "bayes",
            "gp", "knn" or a scikit-learn classifier.
        max_learners: Maximum number of problem variables; 100 fits Dirac-3's free tier.
        weights: "simplex" (non-negative, summing to one) or "binary" (0 or 1, as in Neven et al. 2009).
        penalty: Coefficient on squared simplex weights, or cost of each nonzero binary weight. None scales
            it to the data.
        max_nonzero: Maximum number of nonzero simplex weights; makes the problem combinatorial.
        orders: Numbers of features per learner; (1, 2) is singles and pairs. Tables do not support 3.
        votes: Published method only. "hard" is -1 or 1; "soft" is `2 * probability - 1`.
        undersample: Published method only. Majority rows sampled per minority row; None uses all rows.
        derived_features: Tables only. Whether axes may be derived from several columns.
        learning_rate: Tables only. None adapts it to the out-of-fold loss.
        rounds: Tables only. Number of boosting rounds; None stops early on the out-of-fold loss.
        monotonic_cst: Tables only. 1 if the fraud score must not decrease as a numeric feature increases, -1
            if it must not increase, 0 for no constraint; as a dict by feature name, or one value per feature.
        pos_label: The fraud label; None selects the minority label.
        n_jobs: Thread count; None uses all cores. The fitted model does not depend on it.
        random_state: Random seed.

    Attributes:
        weights_: The solved weight of each learner.
        problem_: The weight problem.
        solution_: The solver's result, with its objective and optimality gap.
        learner_names_: The feature names of each learner.
        learner_importances_: Each learner's share of the variation in training margins.
        intercept_: The margin before any learner's contribution.
    """

    _transient = ("out_of_fold_scores_", "_scorer")

    def __init__(
        self,
        solver: Any = "exact",
        *,
        learner: Any = "table",
        max_learners: int = 100,
        weights: str = "simplex",
        penalty: float | None = None,
        max_nonzero: int | None = None,
        orders: tuple[int, ...] = (1, 2),
        votes: str = "hard",
        undersample: float | None = 1.0,
        derived_features: bool = True,
        learning_rate: float | None = None,
        rounds: int | None = None,
        monotonic_cst: MonotonicConstraints | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.solver = solver
        self.learner = learner
        self.max_learners = max_learners
        self.weights = weights
        self.penalty = penalty
        self.max_nonzero = max_nonzero
        self.orders = orders
        self.votes = votes
        self.undersample = undersample
        self.derived_features = derived_features
        self.learning_rate = learning_rate
        self.rounds = rounds
        self.monotonic_cst = monotonic_cst
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of `learner_importances_`, including its share of derived features."""
        return self.learner_importances_ @ self.learners_.compute_column_shares()

    @property
    def used_feature_indices_(self) -> np.ndarray:
        """The ascending indices of the input columns that a learner of nonzero weight reads."""
        return np.flatnonzero(self.learners_.compute_column_shares()[self.weights_ != 0].any(axis=0))

    def get_weighted_tables(self) -> WeightedTables:
        """Get the plain description of the model, which computes its scores.

        Returns:
            The axes, cells and intercept, over the columns of `encoder_`.

        Raises:
            InputError: `learner` is not "table".
        """
        if not isinstance(self._scorer, WeightedTables):
            raise InputError(f"Only `learner='table'` has pair tables; got {self.learner!r}.")
        return self._scorer

    def contributions(self, X: TableLike) -> np.ndarray:
        """Decompose each row's margin by learner.

        Args:
            X: Rows with the training columns.

        Returns:
            Shape (row_count, learner_count). A row's sum plus `intercept_` is its `fraud_margin`.
        """
        matrix = self._encode(X)
        return self.learners_.compute_votes(matrix) * (
            self.learners_.scale * self._normalize_weights(self.weights_)
        )

    def margin_with(self, X: TableLike, weights: ArrayLike | None = None) -> np.ndarray:
        """Compute margins under another solution of `problem_`.

        Args:
            X: Rows with the training columns.
            weights: One weight per learner; None uses equal weights.

        Returns:
            Each row's log-odds of fraud.

        Raises:
            InputError: `weights` does not have one value per learner.
        """
        matrix, learner_count = self._encode(X), self.problem_.size
        normalized_weights = (
            np.full(learner_count, 1 / learner_count)
            if weights is None
            else self._normalize_weights(np.asarray(weights, dtype=float))
        )
        if normalized_weights.shape != (learner_count,):
            raise InputError(f"`weights` must have shape ({learner_count},); got {normalized_weights.shape}.")
        with limit_threads(self.n_jobs):
            return self.learners_.make_scorer(normalized_weights)(matrix)

    def pair_tables(self, count: int = 6) -> list[PairTable]:
        """Describe the most important pair tables.

        Args:
            count: Maximum number of tables.

        Returns:
            Tables in descending order of importance; an empty list for the published method.
        """
        if not isinstance(self.learners_, PairTables):
            return []
        normalized_weights = self._normalize_weights(self.weights_)
        top_indices = np.argsort(-self.learner_importances_, kind="stable")[:count]
        return [
            label_table(self.learners_, index, normalized_weights[index], self.encoder_)
            for index in top_indices
        ]

    def count_paid_jobs(self) -> int:
        """Count the paid jobs of one fit.

        Returns:
            The solver's maximum job count if it is paid, otherwise 0.
        """
        solver = as_solver(self.solver)
        return solver.max_job_count if solver.paid else 0

    def get_local_params(self) -> dict[str, Any]:
        """Get the parameters that replace a paid solver with a local one.

        Returns:
            Arguments for `set_params`; empty if the solver is already local.
        """
        is_convex = self.weights == "simplex" and self.max_nonzero is None
        return {"solver": "exact" if is_convex else "anneal"} if self.count_paid_jobs() else {}

    def check_ready(self) -> None:
        """Validate the parameters and the solver's support for the problem.

        Raises:
            InputError: A parameter is invalid, or the solver does not support the problem.
        """
        if not (hasattr(self.learner, "fit") and hasattr(self.learner, "predict")):
            check_choice("learner", self.learner, LEARNERS)
        check_choice("weights", self.weights, WEIGHTS)
        check_choice("votes", self.votes, VOTES)
        check_number("max_learners", self.max_learners, 1, MAX_LEARNERS, integer=True)
        for name, low, high, is_integer in (
            ("penalty", 0, np.inf, False),
            ("max_nonzero", 1, np.inf, True),
            ("undersample", 0.01, np.inf, False),
            ("learning_rate", 0.001, 1, False),
            ("rounds", 1, 100_000, True),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high, integer=is_integer)
        allowed_orders = {1, 2} if self.learner == "table" else {1, 2, 3}
        if not (isinstance(self.orders, tuple | list) and self.orders and set(self.orders) <= allowed_orders):
            raise InputError(
                f"`learner={self.learner!r}` requires `orders` to be a non-empty subset of "
                f"{sorted(allowed_orders)}; got {self.orders!r}."
            )
        if self.monotonic_cst is not None and self.learner != "table":
            raise InputError(f"`monotonic_cst` requires `learner='table'`; got {self.learner!r}.")
        if self.weights == "binary" and self.max_nonzero is not None:
            raise InputError(
                "`max_nonzero` requires `weights='simplex'`; with `weights='binary'`, increase `penalty`."
            )
        solver, is_binary = as_solver(self.solver), self.weights == "binary"
        # The number of binary variables is known only after training, and may be below max_learners.
        solver.check(1 if is_binary and not solver.paid else self.max_learners, is_binary, self.max_nonzero)

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores:
        seed = self._draw_seed()
        trainer = self._train_learners(samples, seed)
        self.problem_ = self._build_problem(trainer.loss)
        with track_step("Solving for the weights"):
            self.solution_ = solve(self.problem_, self.solver, seed=seed)
        if not self.solution_.weights.any():
            raise NoLearnerError(f"The solver {self.solution_.solver} selected no learner. Lower `penalty`.")
        self.weights_ = self.solution_.weights
        out_of_fold_scores = trainer.calibrate(self._normalize_weights(self.weights_))
        self.learners_: WeakLearners = trainer.learners
        self.learner_names_, self.intercept_ = self.learners_.names, self.learners_.intercept
        importances = self.weights_ * np.sqrt(np.maximum(trainer.loss.J.diagonal(), 0))
        self.learner_importances_ = importances / (importances.sum() or 1)
        self._scorer = self._make_scorer()
        return out_of_fold_scores

    def _train_learners(self, samples: EncodedSamples, seed: int) -> LearnerTrainer:
        if self.learner == "table":
            return self._train_tables(samples, np.random.default_rng(seed))
        from qfraud.qboost.independent.trainer import IndependentTrainer, LearnerConfig

        orders = tuple(sorted(set(self.orders)))
        config = LearnerConfig(
            self.learner, orders, self.votes == "soft", self.undersample, self.max_learners
        )
        return IndependentTrainer(samples, self.encoder_, config, seed)

    def _train_tables(self, samples: EncodedSamples, generator: np.random.Generator) -> PairTableTrainer:
        directions = resolve_directions(self.monotonic_cst, self.encoder_)
        if samples.fold_indices is None:
            fold_indices = assign_stratified_folds(samples.is_fraud, FOLD_COUNT, generator)
        else:
            fold_indices = samples.fold_indices % FOLD_COUNT
        sample = ScreeningSample(
            replace(samples, fold_indices=fold_indices), self.encoder_.is_category, directions, generator
        )
        with track_step("Deriving features"):
            axes = build_axes(sample, self.derived_features)
        config = BoosterConfig(self.max_learners, 2 not in self.orders, self.learning_rate, self.rounds)
        booster = Booster(sample.training, axes, config, generator)
        return PairTableTrainer(booster, self.encoder_.names, samples.weight, self.max_nonzero)

    def _build_problem(self, loss: QuadraticLoss) -> Problem:
        learner_count = len(loss.C)
        if self.weights == "binary":
            penalty = loss.learner_penalty if self.penalty is None else self.penalty
            return BinaryProblem(loss.J / learner_count**2, loss.C / learner_count + penalty, loss.offset)
        l2_penalty = loss.l2_penalty if self.penalty is None else self.penalty
        offset = loss.offset - l2_penalty / learner_count if loss.is_ridge_centered else loss.offset
        return SimplexProblem(loss.J + l2_penalty * np.eye(learner_count), loss.C, offset, self.max_nonzero)

    def _normalize_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert solver variables to the multipliers of the votes."""
        return weights / len(weights) if self.problem_.binary else weights

    def _make_scorer(self) -> Scorer:
        return self.learners_.make_scorer(self._normalize_weights(self.weights_))

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        return self._scorer(matrix)

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        if self.__sklearn_is_fitted__():
            if self.weights_.shape != (len(self.learners_.names),):
                raise ValueError("the weights do not match the learners")
            self._scorer = self._make_scorer()

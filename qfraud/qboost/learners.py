"""The interfaces between `QBoostClassifier` and each family of weak learners."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qfraud.core.samples import OutOfFoldScores


@dataclass(frozen=True)
class QuadraticLoss:
    """The unpenalized loss `w'Jw + C'w + offset` of weights `w` that sum to one.

    Attributes:
        J: Quadratic coefficients.
        C: Linear coefficients.
        offset: Constant term.
        l2_penalty: Default coefficient on squared simplex weights.
        learner_penalty: Default cost of each nonzero binary weight.
        is_ridge_centered: Whether the L2 term is zero at equal weights instead of at zero weights.
    """

    J: np.ndarray
    C: np.ndarray
    offset: float
    l2_penalty: float
    learner_penalty: float
    is_ridge_centered: bool = False


class WeakLearners(Protocol):
    """Fitted weak learners. The margin (log-odds of fraud) is `intercept + scale * votes @ weights`."""

    intercept: float
    scale: float

    @property
    def names(self) -> list[str]:
        """The feature names of each learner."""

    def compute_votes(self, matrix: np.ndarray) -> np.ndarray:
        """Evaluate every learner.

        Args:
            matrix: Encoded rows.

        Returns:
            Votes of shape (row_count, learner_count).
        """

    def compute_column_shares(self) -> np.ndarray:
        """Attribute each learner to the input columns.

        Returns:
            Shape (learner_count, column_count). Each row sums to one.
        """

    def make_scorer(self, weights: np.ndarray) -> Scorer:
        """Bind weights to the learners.

        Args:
            weights: One weight per learner.

        Returns:
            A function from encoded rows to margins.
        """


class Scorer(Protocol):
    """A function from encoded rows to margins."""

    def __call__(self, matrix: np.ndarray, /) -> np.ndarray: ...


class LearnerTrainer(Protocol):
    """Fitted learners and the training state that calibration requires once the weights are solved."""

    @property
    def learners(self) -> WeakLearners:
        """The fitted weak learners."""

    @property
    def loss(self) -> QuadraticLoss:
        """The loss that the weights minimize."""

    def calibrate(self, weights: np.ndarray) -> OutOfFoldScores:
        """Fit the learners' `scale` and `intercept` on out-of-fold votes; the ranking is unchanged.

        Args:
            weights: The solved weight of each learner.

        Returns:
            Out-of-fold margins of the training rows.
        """

"""The inputs of a meta-classifier."""

from dataclasses import dataclass

import numpy as np

from qfraud.ensemble.blend import Blend

_MAX_Z_SCORE = 5.0


@dataclass(frozen=True)
class MetaFeatures:
    """Rows on which the members disagree.

    Attributes:
        z_scores: Standardized features, of shape (row_count, feature_count).
        margins: The members' log-odds, of shape (row_count, member_count).
        blend: The blend that a meta-classifier corrects.
    """

    z_scores: np.ndarray
    margins: np.ndarray
    blend: Blend

    def select_rows(self, rows: np.ndarray) -> MetaFeatures:
        """Select some rows.

        Args:
            rows: Indices or boolean mask.

        Returns:
            The inputs of those rows.
        """
        return MetaFeatures(self.z_scores[rows], self.margins[rows], self.blend)

    @property
    def blend_margin(self) -> np.ndarray:
        """The blend's log-odds of each row."""
        return self.blend.predict_margin(self.margins)

    @property
    def values(self) -> np.ndarray:
        """Columns: a constant 1, the features, and each member's margin minus the blend's."""
        deviations = self.margins - self.blend_margin[:, None]
        return np.column_stack([np.ones(len(deviations)), clip_z_scores(self.z_scores), deviations])

    @property
    def signs(self) -> np.ndarray:
        """Columns: a constant 1, and each member's vote as -1 or 1."""
        return np.column_stack([np.ones(len(self.margins)), 2.0 * self.blend.predict_votes(self.margins) - 1])


def clip_z_scores(z_scores: np.ndarray) -> np.ndarray:
    """Limit the influence of outliers.

    Args:
        z_scores: Standardized values.

    Returns:
        The clipped values.
    """
    return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)

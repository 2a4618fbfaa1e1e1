"""Linear correction of gate noise, which contracts all kernel entries toward one low value."""

from dataclasses import dataclass

import numpy as np

from qfraud.utils.progress import logger
from qfraud.utils.stored import Stored

_WARNING_SLOPE, _MIN_SLOPE = 0.2, 0.01


@dataclass(frozen=True)
class NoiseCorrection(Stored):
    """The linear model `measured = slope * exact + intercept` of a device's kernel entries.

    Attributes:
        device: The backend and mitigation setting that it was fitted on.
        slope: The fraction of the exact kernel's contrast that the device retains.
        intercept: The measured value of an exact entry of 0.
    """

    device: str
    slope: float
    intercept: float

    def correct_entries(self, measured: np.ndarray) -> np.ndarray:
        """Invert the linear model.

        Args:
            measured: Measured entries.

        Returns:
            Estimates of the exact entries, which noise may move outside [0, 1].
        """
        return (measured - self.intercept) / self.slope


def fit_noise_correction(device: str, exact: np.ndarray, measured: np.ndarray) -> NoiseCorrection:
    """Fit a `NoiseCorrection` by least squares on the entries above the diagonal.

    Args:
        device: Description of the backend.
        exact: An exact training matrix.
        measured: The same matrix from the device.

    Returns:
        The fitted correction. A slope below 0.2 logs a warning.
    """
    upper = np.triu_indices(len(exact), 1)
    design = np.column_stack([exact[upper], np.ones(len(upper[0]))])
    # Two low-weight rows regularize toward the identity when the exact entries are few or all equal.
    design, target = np.vstack([design, [[0, 0.1], [1e-3, 0]]]), np.append(measured[upper], [0, 1e-3])
    slope, intercept = np.linalg.lstsq(design, target)[0]
    if slope < _WARNING_SLOPE:
        logger.warning(
            f"On {device}, kernel entries retain {max(slope, 0):.0%} of their contrast, so scores will be "
            "noisy. Reduce `qubits` or `entanglement`, or increase `shots`."
        )
    return NoiseCorrection(device, max(float(slope), _MIN_SLOPE), float(intercept))

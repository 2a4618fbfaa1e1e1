"""The interface of backends that estimate kernel entries from shots."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from qfraud.qkernel.circuits.feature_maps import FeatureMap


class DeviceBudget(Protocol):
    """A limit on device time.

    Attributes:
        budget: Allowed seconds; None allows none.
        spent_: Seconds used so far.
    """

    budget: float | None
    spent_: float


@dataclass(frozen=True)
class SamplingOptions:
    """Measurement settings of a backend.

    Attributes:
        shots: Shots per entry.
        mitigation: Whether to mitigate readout errors.
        measure_diagonal: Whether to measure the diagonal of a training matrix.
        seed: Seed of simulated shots.
        device_budget: The budget that paid jobs are charged to.
    """

    shots: int
    mitigation: bool
    measure_diagonal: bool
    seed: int
    device_budget: DeviceBudget


class Backend:
    """Estimates kernel entries from shots.

    Attributes:
        paid: Whether measurements use a paid service.
        has_device_noise: Whether entries have gate and readout errors besides shot noise.
        default_max_rows: Default `max_rows` of `QSVMClassifier`; None keeps the classifier's own.
    """

    paid: ClassVar[bool] = False
    has_device_noise: ClassVar[bool] = True
    default_max_rows: ClassVar[int | None] = None

    def check_ready(self, qubit_count: int, sampling: SamplingOptions) -> None:
        """Validate extras, the device and credentials without measuring.

        Args:
            qubit_count: Circuit width.
            sampling: Measurement settings.

        Raises:
            QFraudError: If `measure` would fail for one of these reasons.
        """

    def measure(
        self, feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None, sampling: SamplingOptions
    ) -> np.ndarray:
        """Estimate a fidelity matrix.

        Args:
            feature_map: The feature map.
            left: Distinct inputs of the matrix's rows.
            right: Distinct inputs of its columns; None requests the training matrix of `left`.
            sampling: Measurement settings.

        Returns:
            The estimates. In a training matrix, entries below the diagonal are unspecified.
        """
        raise NotImplementedError

"""The resolved parameters of a QSVM fit, and the kernel settings that tuning yields."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qfraud.qkernel.kernels.base import Kernel

#: A method name, or the indices of the candidates to keep.
type Reduction = str | list[int]
#: A method name, or a target range.
type Scaling = str | Sequence[float]


@dataclass(frozen=True)
class SVMConfig:
    """The parameters of `QSVMClassifier` other than the kernel's own, with defaults resolved."""

    input_count: int
    reduction: Reduction
    scaling: Scaling
    sampling: str
    max_rows: int
    smote: bool
    landmark_count: int | None
    loss: str
    bandwidth: float | None
    C: float | None
    train_kernel: bool
    seed: int


@dataclass(frozen=True)
class KernelSettings:
    """The tuned and trained values of a kernel SVM.

    Attributes:
        bandwidth: Multiplier of all inputs.
        C: Inverse regularization strength.
        feature_scales: Multiplier of each input; None is 1.
        couplings: Multiplier of each two-qubit phase angle; None is 1.
    """

    bandwidth: float
    C: float = 1.0
    feature_scales: np.ndarray | None = None
    couplings: list[float] | None = None

    def configure_kernel(self, kernel: Kernel) -> Kernel:
        """Set a kernel's `bandwidth` and `couplings`, in place.

        Args:
            kernel: The kernel.

        Returns:
            `kernel`.
        """
        trained = {} if self.couplings is None else {"couplings": self.couplings}
        kernel.__dict__.update(bandwidth=self.bandwidth, **trained)  # `set_params` would dominate alignment
        return kernel

    def scale_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Apply `feature_scales`.

        Args:
            inputs: One column per input.

        Returns:
            The scaled inputs.
        """
        return inputs if self.feature_scales is None else inputs * self.feature_scales

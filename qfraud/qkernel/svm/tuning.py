"""Training of the kernel by kernel-target alignment, and the search for the bandwidth and C."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from qfraud.core.samples import EncodedSamples
from qfraud.parallel import map_with_serial_blas
from qfraud.qkernel.circuits.feature_maps import count_couplings
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.diagnostics import target_alignment
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.kernels.gaussian import ProjectedKernel
from qfraud.qkernel.svm.config import KernelSettings, SVMConfig
from qfraud.qkernel.svm.trainer import SVMTrainer, select_c

# The bandwidth grid as mean values of -log(kernel), which makes it comparable between kernels.
_MEAN_DISTANCES = (1.8, 0.7, 0.25, 0.08)
_C_GRIDS = {"smooth": (0.1, 0.5, 2.5, 12.5, 62.5, 312.5), "hinge": (0.3, 1.0, 3.0, 10.0)}
_TUNING_LANDMARK_COUNT = 96  # ranks the settings like the default count, in a quarter of the time
_PROBE_ROW_COUNT, _PROBE_BANDWIDTH = 48, 1e-3
_MIN_ALIGNMENT_CLASS_SIZE, _MAX_ALIGNMENT_CLASS_SIZE = 16, 64
_MAX_ALIGNMENT_INPUTS = 10  # each further qubit doubles the time of a gradient
_ALIGNMENT_ITERATIONS, _ALIGNMENT_L2_PENALTY = 5, 0.02


def build_exact_kernel(kernel: Kernel) -> Kernel:
    """Copy a kernel without its device.

    Args:
        kernel: Any kernel.

    Returns:
        A clone on the statevector backend.
    """
    exact = clone(kernel)
    if isinstance(exact, QuantumKernel):
        exact.set_params(backend="statevector", mitigation=False)
    return exact


def build_bandwidth_grid(kernel: Kernel, inputs: np.ndarray) -> list[float]:
    """Find the bandwidths at which the mean exact kernel entry ranges from about 0.17 to 0.92.

    Args:
        kernel: Any kernel.
        inputs: Training inputs.

    Returns:
        Bandwidths in descending order; `[1.0]` if all rows are equal.
    """
    gram = build_exact_kernel(kernel).set_params(bandwidth=_PROBE_BANDWIDTH)(inputs[:_PROBE_ROW_COUNT])
    if (distance := np.mean(1 - gram)) < 1e-13:
        return [1.0]
    return [float(f"{_PROBE_BANDWIDTH * np.sqrt(target / distance):.3g}") for target in _MEAN_DISTANCES]


def tune_kernel(kernel: Kernel, samples: EncodedSamples, config: SVMConfig) -> KernelSettings:
    """Choose the settings that `config` leaves open, by validation loss.

    Alignment rewards the inputs that separate the classes on their own, and can suppress those that
    interact. The aligned kernel is therefore a candidate like any other, and must lower the loss.

    Args:
        kernel: A kernel on a local backend.
        samples: Training inputs in random order.
        config: The classifier's parameters.

    Returns:
        The best settings.
    """
    if config.bandwidth is not None and config.C is not None:
        return KernelSettings(config.bandwidth, config.C)
    landmark_count = config.landmark_count
    if landmark_count is not None and config.loss == "smooth":
        landmark_count = min(landmark_count, max(_TUNING_LANDMARK_COUNT, landmark_count // 2))
    c_grid = _C_GRIDS[config.loss] if config.C is None else [config.C]

    def evaluate_settings(settings: KernelSettings) -> tuple[float, KernelSettings]:
        trainer = SVMTrainer(clone(kernel), settings, samples, landmark_count, config.loss)
        loss, C = select_c(trainer.svm, c_grid)
        return loss, replace(settings, C=C)

    bandwidths = [config.bandwidth] if config.bandwidth else build_bandwidth_grid(kernel, samples.matrix)
    results = map_with_serial_blas(evaluate_settings, map(KernelSettings, bandwidths))
    best_index = int(np.argmin([loss for loss, _ in results]))
    best_loss, best = results[best_index]
    is_trainable = (
        config.train_kernel
        and len(bandwidths) > 1
        and samples.matrix.shape[1] <= _MAX_ALIGNMENT_INPUTS
        and np.bincount(samples.is_fraud).min() >= _MIN_ALIGNMENT_CLASS_SIZE
    )
    if not is_trainable:
        return best
    aligned = maximize_alignment(kernel, samples, best.bandwidth)
    grid = build_bandwidth_grid(aligned.configure_kernel(clone(kernel)), aligned.scale_inputs(samples.matrix))
    loss, aligned = evaluate_settings(replace(aligned, bandwidth=grid[min(best_index, len(grid) - 1)]))
    return aligned if loss < best_loss else best


def maximize_alignment(kernel: Kernel, samples: EncodedSamples, bandwidth: float) -> KernelSettings:
    """Train one scale per input and one coupling per two-qubit phase gate, on the exact kernel.

    Args:
        kernel: Any kernel.
        samples: Training inputs in random order. The first rows of each class are used.
        bandwidth: The bandwidth during training.

    Returns:
        Settings that increase the centered kernel-target alignment, under an L2 penalty toward 1.
    """
    from scipy.optimize import minimize

    subset = take_per_class(samples, _MAX_ALIGNMENT_CLASS_SIZE)
    exact, input_count, coupling_count = build_exact_kernel(kernel), subset.matrix.shape[1], 0
    if isinstance(exact, QuantumKernel | ProjectedKernel):
        coupling_count = count_couplings(exact.get_feature_map(), input_count)

    def build_settings(parameters: np.ndarray) -> KernelSettings:
        scales, couplings = np.exp(parameters[:input_count]), (1 + parameters[input_count:]).tolist()
        return KernelSettings(bandwidth, feature_scales=scales, couplings=couplings or None)

    def compute_objective(parameters: np.ndarray) -> float:
        settings = build_settings(parameters)
        gram = settings.configure_kernel(exact)(settings.scale_inputs(subset.matrix))
        alignment = np.nan_to_num(target_alignment(gram, subset.is_fraud))
        return _ALIGNMENT_L2_PENALTY * parameters @ parameters - np.log(max(alignment, 1e-9))

    options = {"maxiter": _ALIGNMENT_ITERATIONS, "eps": 1e-5}
    initial = np.zeros(input_count + coupling_count)
    bounds = [(-2, 2)] * len(initial)
    result = minimize(compute_objective, initial, method="L-BFGS-B", bounds=bounds, options=options)
    # Rounding keeps the circuit, and thus the keys of cached hardware entries, equal between machines.
    return build_settings(result.x.round(2))


def take_per_class(samples: EncodedSamples, max_class_size: int) -> EncodedSamples:
    """Select the first rows of each class.

    Args:
        samples: Any rows.
        max_class_size: Maximum number of rows of each class.

    Returns:
        The fraud rows, then the legitimate rows.
    """
    class_indices = [np.flatnonzero(samples.is_fraud == label)[:max_class_size] for label in (True, False)]
    return samples.take(np.concatenate(class_indices))

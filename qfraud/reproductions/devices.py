"""The backend of a paper's device experiment, its budget, and its circuit diagrams."""

from dataclasses import replace
from importlib.util import find_spec

from qfraud.errors import MissingExtraError
from qfraud.qkernel import QuantumKernel
from qfraud.qkernel.backends.ibm_cost import DeviceCost, check_budget
from qfraud.qkernel.backends.registry import resolve_backend
from qfraud.reproductions.results import Chart
from qfraud.reproductions.trials import ReproductionConfig
from qfraud.utils.imports import import_optional


def select_backend(config: ReproductionConfig, default_backend: str) -> tuple[ReproductionConfig, str]:
    """Apply a paper's default backend, unless one was requested.

    Args:
        config: The settings of the run.
        default_backend: The noisy simulation of the paper's device.

    Returns:
        The settings, and "". If the default's extra is missing, the settings without a backend, and a note.
    """
    if config.backend is not None:
        return config, ""
    try:
        import_optional("qiskit_aer", "qiskit")
    except MissingExtraError as error:
        return config, f"The noisy device was not run. {error}"
    return replace(config, backend=default_backend), ""


def divide_budget(
    config: ReproductionConfig, kernel: QuantumKernel, train_size: int, test_size: int, fit_count: int
) -> ReproductionConfig:
    """Check that the budget covers every fit on hardware before the first job, and divide it among them.

    Args:
        config: The settings of the run.
        kernel: A kernel with the experiment's backend, shots and mitigation.
        train_size: The training rows of each fit.
        test_size: The test rows of each fit.
        fit_count: The number of fits.

    Returns:
        The settings, with the budget of one fit.

    Raises:
        InputError: If the backend is paid and the budget does not cover all fits.
    """
    backend = resolve_backend(kernel.backend)
    if backend is None or not backend.paid:
        return config
    cost = sum([kernel.cost(train_size), kernel.cost(test_size, train_size)] * fit_count, DeviceCost())
    sampling = kernel.set_params(budget=config.budget).get_sampling_options()
    check_budget(cost, sampling, f"Training and scoring {fit_count} models on {kernel.backend}")
    return replace(config, budget=(config.budget or 0) / fit_count)


def build_circuit_charts(
    title: str, kernel: QuantumKernel, feature_count: int, device: str | None = None
) -> list[Chart]:
    """Describe the diagram of a kernel's circuit.

    Args:
        title: The chart's title.
        kernel: The kernel.
        feature_count: The number of inputs.
        device: A device to transpile an entry's circuit for, or None for the logical feature map.

    Returns:
        The chart, or no chart if the extra `qiskit` is missing.
    """
    if not all(map(find_spec, ("qiskit_aer", "pylatexenc"))):
        return []
    arguments = kernel.get_feature_map(), feature_count
    if device is None:
        return [Chart(title, "logical_circuit", arguments, "")]
    return [Chart(title, "transpiled_circuit", (*arguments, device), "")]

"""The fidelity kernel on any backend."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, override

import numpy as np
from sklearn.utils import check_random_state

from qfraud.errors import InputError
from qfraud.qkernel.backends.base import Backend, SamplingOptions
from qfraud.qkernel.backends.registry import resolve_backend
from qfraud.qkernel.circuits.conversion import FeatureMapLike, build_qiskit_circuit, resolve_feature_map
from qfraud.qkernel.circuits.feature_maps import Entanglement, FeatureMap
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.noise_correction import NoiseCorrection, fit_noise_correction
from qfraud.qkernel.kernels.psd_projection import project_to_psd
from qfraud.qkernel.simulation.fidelities import compute_fidelities
from qfraud.qkernel.simulation.observable import (
    MAX_OBSERVABLE_QUBITS,
    compute_expectation_values,
    is_observable_faster,
    sum_density_matrices,
)
from qfraud.utils.validation import check_choice, check_number

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qfraud.qkernel.backends.ibm_cost import DeviceCost

MAX_REPAIRED_ROWS = 8_000
MAX_SHOTS = 1_000_000
_CORRECTION_ROW_COUNT, _PROBE_ROW_COUNT = 200, 16


class QuantumKernel(Kernel):
    """The fidelity `|<phi(b)|phi(a)>|^2` of the states that a feature map prepares from two rows.

    Args:
        feature_map: "angle", "z", "zz", "iqp", a `FeatureMap`, or a parameterized Qiskit circuit.
        reps: Repetitions of a named map; None selects the map's default.
        entanglement: Pattern name or qubit pairs of a named map; None selects the map's default.
        alpha: Angle multiplier of a named map; None selects the map's default.
        couplings: Multiplier of each two-qubit phase gate of a repetition; None is 1.
        bandwidth: Multiplier from the inputs to the circuit's parameters.
        backend: "statevector", "shots", "noisy:DEVICE", "ibm:DEVICE", or an `IBMDevice`.
        shots: Shots per entry, on every backend except "statevector".
        mitigation: Whether to mitigate readout errors, on "noisy" and "ibm".
        diagonal: The diagonal of a sampled training matrix: "one" or "measured".
        repair: Whether to make a sampled training matrix positive semidefinite.
        rescale: Whether to correct a device's loss of contrast, fitted against exact simulation.
        budget: Maximum seconds of IBM device time over all calls of this kernel.
        random_state: Seed of simulated shots.

    Attributes:
        repair_: Relative change of the last training matrix by `repair`.
        contrast_: The `NoiseCorrection` fitted by `rescale`.
        spent_: Seconds of `budget` used so far.
    """

    _transient = ("budget",)  # loading a model file must not authorize device time
    repair_ = 0.0
    contrast_: NoiseCorrection | None = None
    spent_ = 0.0

    def __init__(
        self,
        feature_map: FeatureMapLike = "zz",
        reps: int | None = None,
        entanglement: Entanglement | None = None,
        *,
        alpha: float | None = None,
        couplings: Sequence[float] | None = None,
        bandwidth: float = 1.0,
        backend: str | Backend = "statevector",
        shots: int = 1024,
        mitigation: bool = False,
        diagonal: str = "one",
        repair: bool = True,
        rescale: bool = False,
        budget: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.feature_map = feature_map
        self.reps = reps
        self.entanglement = entanglement
        self.alpha = alpha
        self.couplings = couplings
        self.bandwidth = bandwidth
        self.backend = backend
        self.shots = shots
        self.mitigation = mitigation
        self.diagonal = diagonal
        self.repair = repair
        self.rescale = rescale
        self.budget = budget
        self.random_state = random_state

    def circuit(self, features: int) -> QuantumCircuit:
        """Build the feature map's Qiskit circuit.

        Args:
            features: Number of input columns.

        Returns:
            A circuit whose parameters are the inputs times `bandwidth`.

        Raises:
            MissingExtraError: If Qiskit is not installed.
        """
        return build_qiskit_circuit(self.get_feature_map(), features)

    def get_feature_map(self) -> FeatureMap:
        """Resolve the parameters that describe the circuit.

        Returns:
            The feature map.
        """
        return resolve_feature_map(self.feature_map, self.reps, self.entanglement, self.alpha, self.couplings)

    def cost(self, rows: int, columns: int | None = None) -> DeviceCost:
        """Estimate the device time of a matrix, assuming that no entry is cached.

        Args:
            rows: Number of matrix rows.
            columns: Number of matrix columns; None for a training matrix.

        Returns:
            The entries, executions, jobs and seconds.

        Raises:
            InputError: If `backend` is not IBM hardware.
        """
        from qfraud.qkernel.backends.ibm import IBMDevice

        backend = self._get_backend()
        if not isinstance(backend, IBMDevice):
            raise InputError(f"`backend={self.backend!r}` runs locally and uses no device time.")
        pair_count = rows * (rows + 1 if self.diagonal == "measured" else rows - 1) // 2
        return backend.cost(pair_count if columns is None else rows * columns, self.get_sampling_options())

    def check_ready(self, feature_count: int) -> None:
        """Validate parameters, extras and credentials without computing an entry.

        Args:
            feature_count: Number of input columns.

        Raises:
            QFraudError: If a call would fail for one of these reasons.
        """
        qubit_count = self.get_feature_map().count_qubits(feature_count)
        if (backend := self._get_backend()) is not None:
            backend.check_ready(qubit_count, self.get_sampling_options())

    @override
    def compute_weighted_sums(
        self, A: np.ndarray, centers: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        if (backend := self._get_backend()) is not None and backend.paid:
            # One request, so that the budget check covers all rows.
            return self.compute_cross_matrix(A, centers) @ coefficients
        if is_observable_faster(self.get_feature_map().count_qubits(A.shape[1]), len(A), len(centers)):
            observable = self.build_observable(centers, coefficients)
            if observable is not None:
                return self.compute_expectations(A, observable)
        return super().compute_weighted_sums(A, centers, coefficients)

    def build_observable(self, centers: np.ndarray, coefficients: np.ndarray) -> np.ndarray | None:
        """Fold a weighted sum of kernel values into one matrix, which does not list its centers.

        Args:
            centers: Inputs such as support vectors.
            coefficients: Weight of each center.

        Returns:
            The argument of `compute_expectations`; None on a sampled backend or above 11 qubits.
        """
        feature_map = self.get_feature_map()
        qubit_count = feature_map.count_qubits(centers.shape[1])
        if self._get_backend() is not None or qubit_count > MAX_OBSERVABLE_QUBITS:
            return None
        return sum_density_matrices(feature_map, self._scale_inputs(centers), coefficients)

    def compute_expectations(self, A: np.ndarray, observable: np.ndarray) -> np.ndarray:
        """Evaluate a folded weighted sum.

        Args:
            A: Inputs to score.
            observable: A result of `build_observable`.

        Returns:
            One sum per row of `A`.

        Raises:
            InputError: If `backend` is not "statevector".
        """
        if self._get_backend() is not None:
            raise InputError(
                f"`backend={self.backend!r}` requires support vectors, which a model with `landmarks=None` "
                "that was trained on the statevector backend does not save. Train it on that backend."
            )
        return compute_expectation_values(self.get_feature_map(), self._scale_inputs(A), observable)

    @override
    def estimate_standard_error(self, matrix: np.ndarray) -> float:
        if self._get_backend() is None:
            return 0.0
        correction = self._get_correction() or NoiseCorrection("", 1.0, 0.0)
        probabilities = correction.slope * matrix + correction.intercept
        variance = np.abs(probabilities * (1 - probabilities)).mean() / self.shots
        return float(np.sqrt(variance) / correction.slope)

    def get_sampling_options(self) -> SamplingOptions:
        """Collect the parameters that a backend needs.

        Returns:
            The measurement settings, with this kernel as the device budget.
        """
        seed = self.random_state
        if not (isinstance(seed, int | np.integer) and seed >= 0):
            seed = check_random_state(seed).randint(2**31)
        measure_diagonal = self.diagonal == "measured"
        return SamplingOptions(int(self.shots), bool(self.mitigation), measure_diagonal, int(seed), self)

    def _get_backend(self) -> Backend | None:
        """Resolve `backend` and validate the measurement parameters."""
        backend = resolve_backend(self.backend)
        check_number("shots", self.shots, 1, MAX_SHOTS, integer=True)
        check_choice("diagonal", self.diagonal, ("one", "measured"))
        if self.budget is not None:
            check_number("budget", self.budget, 0)
        if self.mitigation and (backend is None or not backend.has_device_noise):
            raise InputError(
                f"`mitigation` requires a noisy or ibm backend; {self.backend} has no readout error."
            )
        return backend

    @override
    def _compute_matrix(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        feature_map, backend = self.get_feature_map(), self._get_backend()
        if backend is None:
            return compute_fidelities(feature_map, left, right)
        rows, row_indices = np.unique(left, axis=0, return_inverse=True)
        if right is None:
            matrix = self._measure_training_matrix(feature_map, backend, rows)
            return matrix[np.ix_(row_indices, row_indices)]
        columns, column_indices = np.unique(right, axis=0, return_inverse=True)
        if self._needs_correction(backend) and self._get_correction() is None:  # trained on another backend
            probe_rows = columns[_make_strided_slice(len(columns), _PROBE_ROW_COUNT)]
            self._measure_training_matrix(feature_map, backend, probe_rows)
        matrix = backend.measure(feature_map, rows, columns, self.get_sampling_options())
        if (correction := self._get_correction()) is not None:
            matrix = correction.correct_entries(matrix)
        return matrix[np.ix_(row_indices, column_indices)]

    def _needs_correction(self, backend: Backend) -> bool:
        """Return whether `rescale` applies to this backend."""
        return self.rescale and backend.has_device_noise

    def _describe_device(self) -> str:
        """Return the key that ties a `NoiseCorrection` to the backend settings."""
        return f"{self.backend}{', mitigated' if self.mitigation else ''}"

    def _get_correction(self) -> NoiseCorrection | None:
        """Return `contrast_` if `rescale` is set and it was fitted on the current backend."""
        fitted = self.contrast_
        return fitted if self.rescale and fitted and fitted.device == self._describe_device() else None

    def _measure_training_matrix(
        self, feature_map: FeatureMap, backend: Backend, rows: np.ndarray
    ) -> np.ndarray:
        """Measure the upper triangle for distinct rows, then correct, symmetrize and repair it."""
        if self.repair and len(rows) > MAX_REPAIRED_ROWS:
            raise InputError(
                f"A sampled training matrix supports at most {MAX_REPAIRED_ROWS:,} rows; got {len(rows):,}. "
                "Use QSVMClassifier, which subsamples them, or set repair=False."
            )
        subset = _make_strided_slice(len(rows), _CORRECTION_ROW_COUNT)
        # Simulate first, so that a circuit too wide to simulate is rejected before any paid job.
        exact = compute_fidelities(feature_map, rows[subset]) if self._needs_correction(backend) else None
        measured = backend.measure(feature_map, rows, None, self.get_sampling_options())
        if exact is not None:
            self.contrast_ = fit_noise_correction(self._describe_device(), exact, measured[subset, subset])
            measured = self.contrast_.correct_entries(measured)
        matrix = np.triu(measured, 1)
        matrix += matrix.T
        np.fill_diagonal(matrix, measured.diagonal() if self.diagonal == "measured" else 1.0)
        if self.repair:
            matrix, self.repair_ = project_to_psd(matrix)
        return matrix

    def _get_stored_state(self) -> dict[str, Any]:
        # A Qiskit circuit is stored as its gates, which load without Qiskit.
        feature_map = self.feature_map
        if not isinstance(feature_map, str):
            feature_map = resolve_feature_map(feature_map, None, None, None)
        return super()._get_stored_state() | {"feature_map": feature_map, "spent_": 0.0}


def _make_strided_slice(length: int, max_count: int) -> slice:
    """Return a slice of at most `max_count` evenly spaced indices below `length`."""
    return slice(0, length, -(-length // max_count))

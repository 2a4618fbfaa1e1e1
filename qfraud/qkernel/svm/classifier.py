"""The quantum-kernel SVM estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, override

import numpy as np
from sklearn.base import clone

from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import compute_base_margin, fit_platt_scaling, normalize_weights
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.errors import InputError
from qfraud.parallel import limit_blas_threads, map_with_serial_blas
from qfraud.qkernel.backends.base import Backend
from qfraud.qkernel.backends.registry import resolve_backend
from qfraud.qkernel.circuits.conversion import FeatureMapLike
from qfraud.qkernel.circuits.feature_maps import Entanglement
from qfraud.qkernel.constants import DEFAULT_AUTO_QUBITS, DEFAULT_QUBITS, MAX_QUBITS, QSVM_CHOICES
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.fidelity import QuantumKernel
from qfraud.qkernel.kernels.gaussian import ProjectedKernel, RBFKernel
from qfraud.qkernel.svm.config import Scaling, SVMConfig
from qfraud.qkernel.svm.pipeline import (
    WORKING_ROW_COUNT,
    WorkingSet,
    fit_svm,
    predict_out_of_fold,
    prepare_inputs,
    split_rows,
)
from qfraud.qkernel.svm.tuning import build_exact_kernel, tune_kernel
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_choice, check_number

MAX_ROWS = 200_000
MAX_FULL_GRAM_ROWS = 8_000
MAX_LANDMARKS = 2_000
_NOISE_ROW_COUNT = 200
_MIN_LEARNED_CLASS_SIZE = 8  # with fewer rows, out-of-fold scores can reverse the classes
_CALIBRATION_L2_PENALTY = 5.0


class QSVMClassifier(FraudClassifier):
    """A support vector machine on a quantum kernel, for a raw, imbalanced table of any length.

    Args:
        feature_map: As for `QuantumKernel`.
        qubits: Number of inputs that the table is reduced to; None is 5 with `reduction="auto"` and
            otherwise 8. A Qiskit circuit as `feature_map`, or a list as `reduction`, overrides it.
        reps: As for `QuantumKernel`.
        entanglement: As for `QuantumKernel`, but None selects "linear", which needs no routing on hardware.
        alpha: As for `QuantumKernel`.
        kernel: "fidelity", "projected", or the classical "rbf".
        backend: As for `QuantumKernel`. Tuning and calibration always run locally.
        shots: As for `QuantumKernel`.
        mitigation: As for `QuantumKernel`.
        budget: As for `QuantumKernel`.
        reduction: "trees" (by importance), "mutual_information", "pca", "famd", a list of columns, or
            "auto": the most important columns, a score of boosted trees, and an additive score.
        categories: "rate" target-encodes categorical columns; "top" makes indicators of the three
            categories with most fraud.
        scaling: "robust" (tails compressed), "standard", "minmax" (0 to 1), or a range `(low, high)`.
        sampling: "hard" favors misclassified rows and reweights them; "balanced" draws equal counts of
            both classes; "random" preserves the fraud rate.
        max_rows: Maximum number of rows that the kernel trains on; None is 4,000, or fewer on a device.
        smote: Whether to balance the classes of those rows with SMOTE.
        loss: "smooth" or "hinge".
        landmarks: Number of Nystroem landmarks, each a mean of several rows; None uses the full Gram
            matrix.
        bandwidth: Multiplier of the kernel's inputs; None tunes it on the training rows.
        C: Inverse regularization strength; None tunes it on the training rows.
        train_kernel: Whether tuning the bandwidth also trains feature scales and couplings by
            kernel-target alignment. They are kept if they lower the validation loss.
        n_jobs: Number of threads; None uses all cores.
        pos_label: The label that means fraud; None selects the minority label.
        random_state: Seed.

    Attributes:
        tuned_params_: The fitted `bandwidth` and `C`, for `set_params`.
        training_inputs_: The rows that the kernel trained on; None in a loaded model.
    """

    _transient = ("out_of_fold_scores_", "training_inputs_", "budget")

    def __init__(
        self,
        feature_map: FeatureMapLike = "zz",
        *,
        qubits: int | None = None,
        reps: int | None = None,
        entanglement: Entanglement | None = None,
        alpha: float | None = None,
        kernel: str = "fidelity",
        backend: str | Backend = "statevector",
        shots: int = 1024,
        mitigation: bool = False,
        budget: float | None = None,
        reduction: str | Sequence[str | int] = "auto",
        categories: str = "rate",
        scaling: Scaling = "robust",
        sampling: str = "hard",
        max_rows: int | None = None,
        smote: bool = False,
        loss: str = "smooth",
        landmarks: int | None = 192,
        bandwidth: float | None = None,
        C: float | None = None,
        train_kernel: bool = True,
        n_jobs: int | None = None,
        pos_label: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.feature_map = feature_map
        self.qubits = qubits
        self.reps = reps
        self.entanglement = entanglement
        self.alpha = alpha
        self.kernel = kernel
        self.backend = backend
        self.shots = shots
        self.mitigation = mitigation
        self.budget = budget
        self.reduction = reduction
        self.categories = categories
        self.scaling = scaling
        self.sampling = sampling
        self.max_rows = max_rows
        self.smote = smote
        self.loss = loss
        self.landmarks = landmarks
        self.bandwidth = bandwidth
        self.C = C
        self.train_kernel = train_kernel
        self.n_jobs = n_jobs
        self.pos_label = pos_label
        self.random_state = random_state

    @property
    def kernel_(self) -> Kernel:
        """The kernel at the fitted bandwidth."""
        return self.svm_.kernel

    @property
    def support_vectors_(self) -> np.ndarray:
        """The inputs that new rows are compared with."""
        return self.svm_.support_vectors

    @property
    def feature_scales_(self) -> np.ndarray:
        """The trained multiplier of each input."""
        scales = self.svm_.feature_scales
        return np.ones(len(self.input_names_)) if scales is None else scales

    @property
    def input_names_(self) -> list[str]:
        """The name of each qubit's input."""
        return self.reducer_.names

    def compute_kernel_inputs(self, X: Any) -> np.ndarray:
        """Reduce and scale a table.

        Args:
            X: A table with the training columns.

        Returns:
            One column per item of `input_names_`. Times `feature_scales_`, they are the inputs of `kernel_`.
        """
        return self._reduce_rows(self._encode(X))

    @override
    def count_paid_jobs(self) -> int:
        backend = resolve_backend(self.backend)
        return int(backend is not None and backend.paid)

    @override
    def get_local_params(self) -> dict[str, Any]:
        params = {"backend": "shots", "mitigation": False, "max_rows": self._get_max_rows()}
        return params if self.count_paid_jobs() else {}

    @override
    def check_ready(self) -> None:
        for name, choices in QSVM_CHOICES.items():
            value = getattr(self, name)
            if name not in ("reduction", "scaling") or not isinstance(value, list | tuple | np.ndarray):
                check_choice(name, value, choices)
        if not isinstance(self.reduction, str):
            check_number("The number of columns in reduction", len(self.reduction), 1, MAX_QUBITS)
        if not isinstance(self.scaling, str):
            check_number("The length of a scaling range", len(self.scaling), 2, 2)
            for bound in self.scaling:
                check_number("A bound of the scaling range", bound, -1000, 1000)
        needs_full_gram = self.landmarks is None or self.loss == "hinge"
        for name, low, high, is_integer in (
            ("qubits", 1, MAX_QUBITS, True),
            ("max_rows", 4, MAX_FULL_GRAM_ROWS if needs_full_gram else MAX_ROWS, True),
            ("landmarks", 2, MAX_LANDMARKS, True),
            ("bandwidth", 1e-6, 1000, False),
            ("C", 1e-6, 1e6, False),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high, integer=is_integer)
        if self.kernel != "fidelity" and self.backend != "statevector":
            raise InputError(
                f"`kernel={self.kernel!r}` requires `backend='statevector'`; got {self.backend!r}."
            )
        self.build_quantum_kernel().check_ready(self._count_inputs())

    @override
    def check_cost(self, training_row_count: int, scored_row_count: int) -> None:
        if not self.count_paid_jobs():
            return
        from qfraud.qkernel.backends.ibm_cost import check_budget

        kernel, max_rows = self.build_quantum_kernel(), self._get_max_rows()
        row_count = min(training_row_count, max_rows) * (2 if self.smote else 1)
        landmark_count = self._count_landmarks(max_rows)
        center_count = min(row_count, landmark_count or row_count)
        cost = kernel.cost(center_count) + kernel.cost(scored_row_count, center_count)
        if landmark_count is not None:
            cost += kernel.cost(row_count, center_count)
        scoring = f" and scoring {scored_row_count:,}" if scored_row_count else ""
        description = f"Training on {row_count:,} rows{scoring} on {self.backend}"
        check_budget(cost, kernel.get_sampling_options(), description)

    def build_quantum_kernel(self) -> QuantumKernel:
        """Create the fidelity kernel that the parameters describe.

        Returns:
            A new kernel with bandwidth 1.
        """
        is_linear = self.entanglement is None and isinstance(self.feature_map, str)
        return QuantumKernel(
            self.feature_map,
            self.reps,
            "linear" if is_linear else self.entanglement,
            alpha=self.alpha,
            backend=self.backend,
            shots=self.shots,
            mitigation=self.mitigation,
            rescale=True,
            budget=self.budget,
        )

    def build_config(self) -> SVMConfig:
        """Resolve the parameters of a classifier whose `columns_` are fitted.

        Returns:
            The parameters other than the kernel's own.
        """
        max_rows = self._get_max_rows()
        return SVMConfig(
            input_count=self._count_inputs(),
            reduction=self.reduction if isinstance(self.reduction, str) else self._find_listed_candidates(),
            scaling=self.scaling if isinstance(self.scaling, str) else tuple(self.scaling),
            sampling=self.sampling,
            max_rows=max_rows,
            smote=self.smote,
            landmark_count=self._count_landmarks(max_rows),
            loss=self.loss,
            bandwidth=self.bandwidth,
            C=self.C,
            train_kernel=self.train_kernel,
            seed=self.seed_,
        )

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores | None:
        self.check_cost(len(samples), 0)
        self.seed_ = self._draw_seed()
        with limit_blas_threads():
            with track_step("Selecting rows and features"):
                working_set = self._build_working_set(samples)
                self.columns_ = working_set.columns
                config = self.build_config()
                self.reducer_, training = prepare_inputs(working_set.samples, self.columns_, config)
            self.training_inputs_ = training
            kernel, tuning_kernel = self._build_kernels()
            with track_step("Tuning the kernel and C"):
                settings = tune_kernel(tuning_kernel, training, config)
            self.tuned_params_ = {"bandwidth": settings.bandwidth, "C": settings.C}
            if self.smote and np.bincount(training.is_fraud).min() < 2:
                logger.warning(
                    "`smote` requires 2 training rows of each class and found 1, so no rows are added."
                )
            with track_step("Fitting the SVM"):
                self.svm_ = fit_svm(kernel, settings, training, config)
            with track_step("Calibrating on folds"):
                indices, weight = working_set.row_indices, working_set.samples.weight
                if self.backend != "statevector":
                    tuning_kernel.set_params(shots=self._count_equivalent_shots(tuning_kernel))
                elif samples.fold_indices is not None and working_set.pool is samples:
                    indices, weight = np.arange(len(samples)), samples.weight
                scores = predict_out_of_fold(working_set, indices, config, tuning_kernel, settings)
        return self._calibrate_scores(working_set, OutOfFoldScores(indices, scores, weight))

    def _build_working_set(self, samples: EncodedSamples) -> WorkingSet:
        """Draw the working set, with the candidates that `reduction` requires."""
        reduction = self.reduction if isinstance(self.reduction, str) else None
        categories = "frequent" if reduction == "famd" else self.categories
        row_count = max(WORKING_ROW_COUNT, self._get_max_rows())
        working_set = WorkingSet(samples, self.encoder_, row_count, categories, self.seed_)
        if reduction == "auto" and np.bincount(samples.is_fraud).min() >= _MIN_LEARNED_CLASS_SIZE:
            working_set.add_learned_candidates(self.encoder_, self.seed_)
        return working_set

    def _count_equivalent_shots(self, ideal_kernel: Kernel) -> int:
        """Return the shots at which an ideal device has the standard error of the fitted kernel."""
        gram = build_exact_kernel(self.kernel_)(self.support_vectors_[:_NOISE_ROW_COUNT])
        if not (standard_error := self.kernel_.estimate_standard_error(gram)):
            return self.shots
        shots = self.shots * (ideal_kernel.estimate_standard_error(gram) / standard_error) ** 2
        return int(np.clip(round(shots), 1, self.shots))

    def _count_landmarks(self, row_count: int) -> int | None:
        """Return `landmarks`, or None if the full Gram matrix has fewer paid entries."""
        is_full_cheaper = self.landmarks and self.count_paid_jobs() and row_count <= self.landmarks
        return None if is_full_cheaper else self.landmarks

    def _get_max_rows(self) -> int:
        """Return `max_rows`, or its default for the backend."""
        backend = resolve_backend(self.backend)
        return self.max_rows or (backend and backend.default_max_rows) or WORKING_ROW_COUNT

    def _count_inputs(self) -> int:
        """Return the maximum number of kernel inputs."""
        if not isinstance(self.reduction, str):
            return len(self.reduction)
        default_count = DEFAULT_AUTO_QUBITS if self.reduction == "auto" else DEFAULT_QUBITS
        return self.build_quantum_kernel().get_feature_map().feature_count or self.qubits or default_count

    def _build_kernels(self) -> tuple[Kernel, Kernel]:
        """Return the requested kernel, and its local substitute for tuning."""
        quantum = self.build_quantum_kernel().set_params(random_state=self.seed_)
        if not isinstance(self.feature_map, str):
            quantum.feature_map = quantum.get_feature_map()
        if self.kernel == "fidelity":
            local_backend = "statevector" if self.backend == "statevector" else "shots"
            return quantum, clone(quantum).set_params(backend=local_backend, mitigation=False)
        projected = ProjectedKernel(quantum.feature_map, self.reps, quantum.entanglement, alpha=self.alpha)
        kernel = projected if self.kernel == "projected" else RBFKernel()
        return kernel, clone(kernel)

    def _find_listed_candidates(self) -> list[int]:
        """Return the indices of the candidates that `reduction` lists by name or by table index."""
        candidate_names, table_names = self.columns_.names, self.encoder_.names
        names = [
            table_names[item] if isinstance(item, int | np.integer) and 0 <= item < len(table_names) else item
            for item in self.reduction
        ]
        if unknown := [name for name in names if name not in candidate_names]:
            raise InputError(
                f"Unknown input columns {unknown}; the features are {', '.join(candidate_names[:40])}."
            )
        return [candidate_names.index(str(name)) for name in names]

    def _calibrate_scores(self, working_set: WorkingSet, scores: OutOfFoldScores) -> OutOfFoldScores | None:
        """Fit `slope_` and `intercept_` on scores of pool rows; return them calibrated, in table order."""
        row_indices = working_set.pool_indices[scores.rows]
        order = np.argsort(row_indices)
        order = order[~np.isnan(scores.margin[order])]
        margin, weight = scores.margin[order], scores.weight[order]
        is_fraud = working_set.pool.is_fraud[scores.rows[order]]
        if len(np.unique(is_fraud)) < 2:
            logger.warning("One class has a single training row, so the probabilities are not calibrated.")
            table_margin, training_margin = (
                compute_base_margin(part.is_fraud, part.weight)
                for part in (working_set.samples, self.training_inputs_)
            )
            self.slope_, self.intercept_ = 1.0, table_margin - training_margin
            return None
        self.slope_, self.intercept_ = fit_platt_scaling(
            margin, is_fraud, normalize_weights(is_fraud, weight), 1.0, _CALIBRATION_L2_PENALTY
        )
        return OutOfFoldScores(row_indices[order], self.slope_ * margin + self.intercept_, weight)

    def _reduce_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return the kernel inputs of encoded rows."""

        def reduce_block(block: slice) -> np.ndarray:
            return self.reducer_.transform(self.columns_.transform(matrix[block]))

        return np.vstack(map_with_serial_blas(reduce_block, split_rows(*matrix.shape)))

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        if isinstance(self.kernel_, QuantumKernel):  # these parameters may be changed after fitting
            for name in ("backend", "shots", "mitigation", "budget"):
                setattr(self.kernel_, name, getattr(self, name))
        return self.slope_ * self.svm_.compute_scores(self._reduce_rows(matrix)) + self.intercept_

    def _get_stored_state(self) -> dict[str, Any]:
        feature_map = self.build_quantum_kernel()._get_stored_state()["feature_map"]
        return super()._get_stored_state() | {"feature_map": feature_map}

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        if self.__sklearn_is_fitted__():  # inconsistent indices fail here, not in the middle of scoring
            inputs = self._reduce_rows(np.full((1, self.n_features_in_), np.nan))
            replace(self.svm_, kernel=build_exact_kernel(self.kernel_)).compute_scores(inputs)

"""The options that configure the QSVM."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from qfraud.commands.options.columns import declare_column
from qfraud.commands.options.groups import POSITIVE_FLOAT, declare_option
from qfraud.errors import InputError
from qfraud.qkernel.circuits.feature_maps import ENTANGLEMENTS, FEATURE_MAPS
from qfraud.qkernel.constants import DEFAULT_AUTO_QUBITS, DEFAULT_QUBITS, MAX_QUBITS, QSVM_CHOICES

if TYPE_CHECKING:
    from qfraud.qkernel import QSVMClassifier

_BACKENDS_BY_OPTION = {
    "shots": ("shots", "noisy", "ibm"),
    "mitigation": ("noisy", "ibm"),
    "budget": ("ibm",),
    "instance": ("ibm",),
}
_CIRCUIT_OPTIONS = {"reps", "entanglement", "alpha"}


def _declare_choice(parameter: str, help: str) -> Any:
    """Declare an option with the choices of a classifier parameter, of which the first is the default."""
    choices = QSVM_CHOICES[parameter]
    return declare_option(type=click.Choice(choices), help=f"{help} [default: {choices[0]}]")


@dataclass(frozen=True, kw_only=True)
class QSVMOptions:
    """The QSVM's options. All but `inputs`, `text`, `instance` and `fixed_kernel` are its parameters."""

    feature_map: str = declare_option(
        "--map", type=click.Choice(tuple(FEATURE_MAPS)), default="zz", help="The feature map."
    )
    qubits: int | None = declare_option(
        type=click.IntRange(1, MAX_QUBITS),
        help="The number of qubits. "
        f"[default: {DEFAULT_AUTO_QUBITS} with --reduction auto, else {DEFAULT_QUBITS}]",
    )
    reps: int | None = declare_option(
        type=click.IntRange(1), help="Repetitions of the map. [default: 2 for z and zz, else 1]"
    )
    entanglement: str | None = declare_option(
        type=click.Choice(tuple(ENTANGLEMENTS)), help="The pairs of qubits that interact. [default: linear]"
    )
    alpha: float | None = declare_option(
        type=float, help="Multiplies the map's angles. [default: 2 for z and zz, else 1]"
    )
    kernel: str | None = _declare_choice(
        "kernel", "The state fidelity, the projection on single qubits, or the classical RBF."
    )
    backend: str = declare_option(
        default="statevector",
        metavar="statevector|shots|noisy:DEVICE|ibm:DEVICE",
        help="The backend that evaluates the kernel.",
    )
    shots: int | None = declare_option(type=click.IntRange(1), help="Shots per kernel entry. [default: 1024]")
    mitigation: bool = declare_option(is_flag=True, help="noisy, ibm: mitigate readout errors.")
    budget: float | None = declare_option(
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="ibm: the maximum device time. Without it, the cost is estimated and nothing is submitted.",
    )
    instance: str | None = declare_option(
        help="ibm: the instance to charge. [default: those of the free Open plan]"
    )
    reduction: str | None = _declare_choice(
        "reduction", "How the features are reduced to one input per qubit."
    )
    inputs: tuple[str, ...] = declare_column(
        "--input", multiple=True, help="Encode this feature on a qubit, instead of --reduction."
    )
    text: str | None = _declare_choice(
        "categories", "Encode a category as its fraud rate, or as indicators of its highest-rate values."
    )
    scaling: str | None = _declare_choice("scaling", "How inputs are scaled before the bandwidth applies.")
    sampling: str | None = _declare_choice("sampling", "How the kernel's training rows are sampled.")
    max_rows: int | None = declare_option(
        type=click.IntRange(4),
        help="The maximum number of kernel training rows. [default: 4000; fewer on a device]",
    )
    smote: bool = declare_option(is_flag=True, help="Balance the classes of those rows with SMOTE.")
    loss: str | None = _declare_choice("loss", "The SVM's hinge loss: smoothed, or plain as in the papers.")
    landmarks: int | None = declare_option(
        type=click.IntRange(0), help="Nystroem landmarks; 0 uses the full Gram matrix. [default: 192]"
    )
    bandwidth: float | None = declare_option(
        type=POSITIVE_FLOAT, help="Multiplies the kernel's inputs. [default: tuned]"
    )
    C: float | None = declare_option("--svm-c", type=POSITIVE_FLOAT, help="The SVM's C. [default: tuned]")
    fixed_kernel: bool = declare_option(
        is_flag=True, help="Do not train feature scales and couplings by kernel-target alignment."
    )

    def build_classifier(self, seed: int) -> QSVMClassifier:
        """Build the unfitted classifier.

        Args:
            seed: The classifier's `random_state`.

        Returns:
            The classifier, with its own default for each option that is not given.

        Raises:
            InputError: An option does not apply to the chosen backend, kernel or feature map.
        """
        from qfraud.qkernel.svm.classifier import QSVMClassifier

        parameters = {
            name: value for name, value in vars(self).items() if value is not None and value is not False
        }
        self._check_options_apply(set(parameters))
        if inputs := parameters.pop("inputs"):
            parameters["reduction"] = list(inputs)
        if self.text is not None:
            parameters["categories"] = parameters.pop("text")
        if self.instance is not None:
            from qfraud.qkernel.backends.ibm import IBMDevice

            parameters["backend"] = IBMDevice(self.backend.partition(":")[2], parameters.pop("instance"))
        parameters["train_kernel"] = not parameters.pop("fixed_kernel", False)
        if self.landmarks == 0:
            parameters["landmarks"] = None
        return QSVMClassifier(**parameters, random_state=seed)

    def _check_options_apply(self, given: set[str]) -> None:
        """Raise `InputError` if one of the `given` options would have no effect."""
        for name, backends in _BACKENDS_BY_OPTION.items():
            if name in given and self.backend.partition(":")[0] not in backends:
                raise InputError(
                    f"--{name} does not apply to --backend {self.backend}. "
                    f"Omit it, or choose the backend {' or '.join(backends)}."
                )
        if self.kernel == "rbf" and (unused := given & _CIRCUIT_OPTIONS):
            raise InputError(
                f"--{min(unused)} does not apply to --kernel rbf, which has no circuit. Omit it."
            )
        if self.feature_map == "z" and "entanglement" in given:
            raise InputError("--entanglement does not apply to --map z, which has none. Omit it, or use zz.")
        if self.inputs and given & {"reduction", "qubits"}:
            raise InputError("--input names each qubit's feature, so --reduction and --qubits do not apply.")

"""Tables that describe a QSVM and compare its kernel with the controls."""

from collections.abc import Mapping
from typing import Any

from qfraud.report.tables.table import ResultTable, format_number

_KERNEL_TITLES = {
    "model": "This model",
    "exact": "Without noise",
    "unentangled": "Unentangled",
    "rbf": "Classical RBF",
}


def build_qsvm_tables(summary: Mapping[str, Any]) -> list[ResultTable]:
    """Format a QSVM's summary.

    Args:
        summary: The result of `review_qsvm`.

    Returns:
        The model's description, and the comparison of kernels.
    """
    rows = [
        [
            _KERNEL_TITLES[name],
            *(result["average_precision"], result["roc_auc"]),
            *(format_number(result["bandwidth"], ".3g"), format_number(result["C"], "g")),
            *(result["alignment"], result["mean_entry"], result["entry_spread"]),
        ]
        for name, result in summary["controls"].items()
    ]
    header = ["Kernel", "AP", "ROC AUC", "Bandwidth", "C", "Alignment", "Entry mean", "Entry SD"]
    return [
        _build_model_table(summary["kernel"]),
        ResultTable("What the quantum kernel added", header, rows, _format_comparison_note(summary)),
    ]


def _build_model_table(kernel: Mapping[str, Any]) -> ResultTable:
    """Describe the circuit, the backend and the SVM."""
    rows = [["Kernel", kernel["kind"]]]
    if "map" in kernel:
        circuit = f"{kernel['map']}, {kernel['qubits']} qubits, depth {kernel['reps']}"
        entanglement = f", entanglement {kernel['entanglement']}" if "entanglement" in kernel else ""
        rows += [["Feature map", circuit + entanglement], ["Backend", kernel["backend"]]]
    if "shots" in kernel:
        mitigation = ", readout mitigated" if kernel["mitigation"] else ""
        rows[-1][1] += f", {kernel['shots']:,} shots{mitigation}"
        rows.append(["Training matrix", f"diagonal set to 1; repair changed it by {kernel['repair']:.1%}"])
    if kernel.get("contrast"):
        rows.append(["Contrast", f"{kernel['contrast']:.0%} of the exact kernel's; entries are rescaled"])
    if kernel.get("budget_spent"):
        rows.append(["Budget used", f"{kernel['budget_spent']:,.0f} s"])
    training = f"{kernel['training_rows']:,} of the training rows ({kernel['training_positives']:,} fraud)"
    rows += [
        ["Inputs", ", ".join(kernel["inputs"])],
        ["Kernel training", _describe_kernel_training(kernel)],
        ["Trained on", training],
        ["SVM", f"{kernel['loss']} loss, {kernel['support_vectors']:,} support vectors"],
    ]
    return ResultTable("Model", rows=rows)


def _describe_kernel_training(kernel: Mapping[str, Any]) -> str:
    """List the values that kernel-target alignment changed."""
    trained = {"feature scales": kernel["feature_scales"], "couplings": kernel["couplings"] or []}
    parts = [
        f"{name} {', '.join(f'{value:.2f}' for value in values)}"
        for name, values in trained.items()
        if any(value != 1 for value in values)
    ]
    return "; ".join(parts) or "none; alignment was not run, or did not lower the validation loss"


def _format_comparison_note(summary: Mapping[str, Any]) -> str:
    """State the model's difference in AP from each control, and explain the statistics."""
    results, difference = summary["controls"], summary["geometric_difference"]
    input_note = "".join(
        f"The classical input {name} has test AP {format_number(value)} without any kernel. "
        for name, value in summary["input_average_precision"].items()
    )
    if "rbf" not in results:
        return f"Nothing: this kernel is classical. {input_note}".strip()
    gains = {
        name: format_number(results["model"]["average_precision"] - result["average_precision"], "+.3f")
        for name, result in results.items()
    }
    tuning = "tuned like this model" if summary["kernel"]["tuned"] else "tuned, unlike this model,"
    return (
        f"Test AP is {gains['rbf']} against RBF and {gains['unentangled']} against the unentangled map, "
        f"both {tuning} on the same rows and inputs. {input_note}"
        "A small difference on one split may be noise. "
        "Kernel-target alignment and the entries' mean and standard deviation (SD) are those of the exact "
        f"kernel on {difference['rows']} training rows; an SD near 0 indicates concentration. "
        f"The geometric difference from RBF is {format_number(difference['value'], '.1f')}; "
        f"an advantage would require about {difference['rows'] ** 0.5:.0f}."
    )

"""`qfraud qsvm`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from qfraud.commands.model_run import RunOptions, run_model
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.qsvm import QSVMOptions
from qfraud.errors import InputError
from qfraud.report.tables.kernels import build_qsvm_tables

if TYPE_CHECKING:
    from qfraud.data import Dataset
    from qfraud.qkernel import QSVMClassifier
    from qfraud.report.plots import Plot


@click.command("qsvm")
@pass_group("qsvm", QSVMOptions)
@click.option(
    "--draw-circuit",
    "diagram_device",
    metavar="DEVICE",
    help="Add the circuit to --report: as defined, and transpiled for a fake device such as kingston.",
)
@pass_group("options", RunOptions)
@add_scheduler_option
def command(qsvm: QSVMOptions, diagram_device: str | None, options: RunOptions) -> None:
    """Train and test a quantum-kernel SVM on FILE, or on the bundled ULB sample."""
    if diagram_device is not None:
        if options.experiment.output.report is None or qsvm.kernel == "rbf":
            raise InputError("--draw-circuit requires --report and a quantum --kernel.")
        from qfraud.qkernel.backends.noisy import load_fake_target

        load_fake_target(diagram_device)  # rejects an unknown device before training
    build_plots = partial(_build_plots, diagram_device=diagram_device)
    run_model("QSVM", options, qsvm.build_classifier, _summarize_model, build_qsvm_tables, build_plots)


def _summarize_model(model: QSVMClassifier, test: Dataset) -> dict[str, Any]:
    """Summarize the kernel and its classical controls."""
    from qfraud.qkernel.svm.summary import review_qsvm

    return review_qsvm(model, test.features, test.is_fraud, test.weight)


def _build_plots(model: QSVMClassifier, test: Dataset, diagram_device: str | None) -> list[Plot]:
    """Plot a sample of the Gram matrix, and the circuits if a device is given."""
    from qfraud.qkernel.svm.summary import compute_sample_gram
    from qfraud.report.plots.kernels import build_gram_plot

    plots = [build_gram_plot(*compute_sample_gram(model))]
    if diagram_device is not None:
        from qfraud.report.plots.circuits import build_logical_circuit_plot, build_transpiled_circuit_plot

        kernel: Any = model.kernel_
        feature_map, input_count = kernel.get_feature_map(), len(model.input_names_)
        plots.append(build_logical_circuit_plot(feature_map, input_count))
        plots.append(build_transpiled_circuit_plot(feature_map, input_count, diagram_device))
    return plots

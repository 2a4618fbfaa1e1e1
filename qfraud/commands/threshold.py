"""`qfraud threshold`."""

import click

from qfraud.commands import terminal
from qfraud.commands.options.experiment import ThresholdOptions
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.output import describe_model_output, force_option, json_option
from qfraud.commands.progress_display import show_progress
from qfraud.report.tables.results import build_threshold_table
from qfraud.utils.files import check_outputs
from qfraud.utils.progress import logger


@click.command("threshold")
@click.argument("model", type=click.Path())
@click.argument("file", type=click.Path(), required=False)
@pass_group("threshold", ThresholdOptions)
@click.option(
    "--history", type=click.Path(), metavar="FILE", help="Earlier rows, for a model with history features."
)
@click.option(
    "--save", type=click.Path(), metavar="MODEL", help="Write the model with its new threshold; may be MODEL."
)
@json_option
@force_option
def command(
    model: str,
    file: str | None,
    threshold: ThresholdOptions,
    history: str | None,
    save: str | None,
    as_json: bool,
    force: bool,
) -> None:
    """Give a saved model a new alert threshold, without training again.

    The threshold is chosen on the validation scores in MODEL, or on the labeled rows of FILE.
    """
    from qfraud import storage
    from qfraud.data.feature_loader import load_with_history
    from qfraud.evaluation.detector import load_detector
    from qfraud.evaluation.experiment import describe_threshold

    check_outputs([describe_model_output(save)], [file, history], force=force)
    with show_progress():
        rule, detector = threshold.build_rule(), load_detector(model)
        previous = describe_threshold(detector)
        detector.set_threshold(
            rule, None if file is None else load_with_history(detector.schema_, file, history=history)
        )
        if save is None:
            logger.info("The model file is unchanged. Add --save to write the new threshold.")
        else:
            storage.save(detector, save)
            logger.info(f"Saved the model to {save}.")
    summary = {"threshold": describe_threshold(detector), "previous_threshold": previous}
    terminal.print_result(summary, [build_threshold_table(summary)], as_json)

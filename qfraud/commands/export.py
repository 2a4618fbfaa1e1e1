"""`qfraud export`."""

from pathlib import Path

import click

from qfraud.commands.options.output import force_option
from qfraud.production.export.constants import DIALECT_NAMES, PRODUCER_NAME
from qfraud.utils.files import Output, check_outputs
from qfraud.utils.progress import logger


@click.command("export")
@click.argument("model", type=click.Path())
@click.option("-o", "--output", type=click.Path(), required=True, help="A .sql or .onnx file to write.")
@click.option("--dialect", type=click.Choice(DIALECT_NAMES), help="The database that runs the query.")
@click.option("--table", metavar="NAME", help="The table that the query scores.")
@force_option
def command(model: str, output: str, dialect: str | None, table: str | None, force: bool) -> None:
    """Export a QBoost model to SQL or ONNX.

    The export computes the column `score`, the probability of fraud, without qfraud.
    """
    check_outputs([Output(output, _is_export)], [model], force=force)
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.production.export.writer import export_model
    from qfraud.storage import load

    loaded = load(model)
    export_model(loaded, output, dialect=dialect, table=table)
    logger.info(f"Wrote {output}.")
    if isinstance(loaded, FraudDetector):
        logger.info(f"A row is an alert if its score is at least {loaded.threshold_:.9g}.")


def _is_export(path: Path) -> bool:
    return PRODUCER_NAME.encode() in path.read_bytes()

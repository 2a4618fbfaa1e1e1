"""The options that control what a command prints and writes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from qfraud.commands.options.groups import add_options, declare_option
from qfraud.commands.progress_display import show_progress
from qfraud.errors import InputError
from qfraud.utils.files import Output, check_outputs
from qfraud.utils.progress import logger, track_step

_REPORT_MARKER = b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The output options of a command that can write an HTML report."""

    report: str | None = declare_option(
        type=click.Path(), metavar="FILE.html", help="Also write the results as one HTML page."
    )
    as_json: bool = declare_option("--json", is_flag=True, help="Print one JSON object instead of tables.")
    force: bool = declare_option(is_flag=True, help="Replace an output that would otherwise be refused.")

    def check_paths(self, *outputs: Output, inputs: Iterable[str | None]) -> None:
        """Check the report's path and the command's other outputs before any work starts.

        Args:
            *outputs: The files that the command writes besides the report.
            inputs: The paths that the command reads; None is skipped.

        Raises:
            InputError: An output is not writable, is also an input, or would replace another kind of file.
        """
        check_outputs([*outputs, Output(self.report, _is_report)], inputs, force=self.force)


json_option = add_options(OutputOptions, "as_json")
force_option = add_options(OutputOptions, "force")
table_output_option = click.option(
    "-o", "--output", type=click.Path(), required=True, help="A .csv, .tsv or .parquet file to write."
)


def describe_table_output(path: str | None, *column_names: str) -> Output:
    """Describe a table that a command writes.

    Args:
        path: The destination, or None if the table is not requested.
        *column_names: The columns by which an earlier output of the command is recognized.

    Returns:
        The output, for `check_outputs`.
    """

    def has_columns(existing_path: Path) -> bool:
        from qfraud.data.sources import open_table

        try:
            return set(column_names) <= set(open_table(existing_path).names)
        except InputError:
            return False

    return Output(path, has_columns)


def describe_model_output(path: str | None) -> Output:
    """Describe a model file that a command writes.

    Args:
        path: The destination, or None if the model is not saved.

    Returns:
        The output, for `check_outputs`.
    """
    from qfraud.storage import is_model_file

    return Output(path, is_model_file)


@contextmanager
def show_report_progress(path: str) -> Iterator[None]:
    """Show progress while the block writes a report, then log its path.

    Args:
        path: The report's path.
    """
    with show_progress(), track_step("Rendering the report"):
        yield
    logger.info(f"Wrote the report to {path}.")


def get_source_name(file: str | None) -> str:
    """Get the name by which results refer to an input.

    Args:
        file: The input's path, or None for the bundled sample.

    Returns:
        The file name without its directory, since results are shared with other people.
    """
    return "the bundled ULB sample" if file is None else Path(file).resolve().name


def _is_report(path: Path) -> bool:
    """Recognize an HTML report by the content security policy in its head."""
    with path.open("rb") as file:
        return _REPORT_MARKER in file.read(1024)

"""Results on stdout, as tables or JSON, and confirmation prompts on stderr."""

import json
import math
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click

from qfraud.errors import InputError
from qfraud.report.tables.table import ResultTable
from qfraud.utils import progress

_NOTE_WIDTH = 100


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a file's contents cannot send commands to the terminal.

    Args:
        text: One line of text.

    Returns:
        The text with each non-printable character replaced by its Python escape sequence.
    """
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def print_tables(tables: Iterable[ResultTable]) -> None:
    """Print tables in aligned columns, without truncating cells or interpreting them as markup.

    Args:
        tables: The tables to print.
    """
    click.echo("\n\n".join("\n".join(_format_table(table)) for table in tables))


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which NaN and infinity are null.

    Args:
        result: The object to print. It may contain NumPy scalars and arrays.
    """
    click.echo(json.dumps(_to_json_value(result), indent=2, allow_nan=False))


def print_result(result: Mapping[str, Any], tables: Iterable[ResultTable], as_json: bool) -> None:
    """Print a command's result in the requested format.

    Args:
        result: The result as a JSON object. The command's warnings are added to it.
        tables: The result as tables.
        as_json: Whether to print `result` instead of `tables`.
    """
    if as_json:
        print_json({**result, "warnings": get_warnings()})
    else:
        print_tables(tables)


def get_warnings() -> list[str]:
    """Get the warnings of the running command.

    Returns:
        The list to which each warning is appended when it is printed.
    """
    return click.get_current_context().meta.setdefault("qfraud.warnings", [])


def confirm_paid_jobs(job_count: int, yes: bool) -> None:
    """Require the user's confirmation before more than one paid job is submitted.

    Args:
        job_count: The minimum number of jobs that the command submits.
        yes: Whether `--yes` was given.

    Raises:
        InputError: Confirmation is required and stdin is not a terminal.
        click.Abort: The user declines at the prompt.
    """
    if job_count <= 1:
        return
    message = f"This submits at least {job_count:,} jobs to a paid service."
    if yes:
        progress.logger.info(message)
    elif sys.stdin.isatty():
        click.confirm(f"{message} Continue?", abort=True, err=True)
    else:
        raise InputError(f"{message} Nothing was sent. Add --yes to confirm.")


def _format_table(table: ResultTable) -> Iterator[str]:
    """Yield a table's lines: title, rows with right-aligned numbers, and note."""
    from rich.cells import cell_len

    if table.title:
        yield click.style(escape_control_characters(table.title), bold=True)
    if table.rows:
        rows = [
            list(map(escape_control_characters, row)) for row in [table.header, *table.format_cells()] if row
        ]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        is_numeric = table.find_numeric_columns()
        for row in rows:
            paddings = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = (
                padding + cell if aligns_right else cell + padding
                for cell, padding, aligns_right in zip(row, paddings, is_numeric, strict=True)
            )
            yield "  " + "  ".join(cells).rstrip()
    note = escape_control_characters(table.note)
    yield from textwrap.wrap(note, _NOTE_WIDTH, initial_indent="  ", subsequent_indent="  ")


def _to_json_value(value: Any) -> Any:
    """Recursively convert NumPy values to built-in types, and non-finite floats to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Translation of backticked library parameters in messages to the flags of the running command."""

import ast
import re
import shlex
from collections.abc import Iterator

import click

# Library parameter -> flag, where the parameter is named like neither the option nor its flag.
_FLAG_BY_PARAMETER = {
    "random_state": "--seed",
    "pos_label": "--positive",
    "feature_maps": "--map",
    "on_cluster": "--scheduler",
    "path": "--output",
    "consent": "--yes",
    "max_paid_jobs": "--yes",
}
_PARAMETER_SPAN = re.compile(r"`(?P<name>[A-Za-z]\w*)(?:=(?P<value>[^`]+))?`")


def replace_parameters_with_flags(message: str, command: click.Command) -> str:
    """Rewrite each `` `name` `` or `` `name=value` `` span as it is typed on the command line.

    Args:
        message: An error or log message of the library.
        command: The running command. The options of its subcommands count as its own.

    Returns:
        The message with, for example, `` `kind='time'` `` replaced by `--split time`. A span for which
        `command` has no option is unchanged.
    """
    options = list(_iter_options(command))
    by_flag = {flag: option for option in options for flag in option.opts}
    by_name = {option.name: option for option in options}

    def replace_span(span: re.Match[str]) -> str:
        name = span["name"]
        option = (
            by_flag.get(_FLAG_BY_PARAMETER.get(name, ""))
            or by_name.get(name)
            or by_flag.get(f"--{name.replace('_', '-')}")
        )
        return span[0] if option is None else _format_option(option, span["value"])

    return _PARAMETER_SPAN.sub(replace_span, message)


def get_long_flag(option: click.Parameter) -> str:
    """Get the flag by which messages name an option.

    Args:
        option: A click option.

    Returns:
        Its first flag that starts with two hyphens.
    """
    return next(flag for flag in option.opts if flag.startswith("--"))


def _iter_options(command: click.Command) -> Iterator[click.Option]:
    """Yield the options of a command and of its subcommands."""
    yield from (parameter for parameter in command.params if isinstance(parameter, click.Option))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from _iter_options(subcommand)


def _format_option(option: click.Option, literal: str | None) -> str:
    """Format an option and the Python literal of its value as shell arguments."""
    flag = get_long_flag(option)
    if literal is None or option.is_flag:
        return flag
    try:
        value = ast.literal_eval(literal)
    except ValueError, SyntaxError:  # a placeholder, such as COLUMN
        return f"{flag} {literal}"
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in values) or flag

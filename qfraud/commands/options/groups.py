"""Option groups: frozen dataclasses whose fields declare click parameters or hold other groups.

@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    max_rows: int = declare_option(type=int, default=100)
    output: OutputOptions

@click.command()
@pass_group("options", SearchOptions)
def command(options: SearchOptions) -> None: ...
"""

from collections.abc import Callable, Iterator
from dataclasses import Field, field, fields
from functools import partial, wraps
from typing import Any, cast

import click
from click.core import ParameterSource

from qfraud.commands.flags import get_long_flag

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

POSITIVE_FLOAT = click.FloatRange(0, min_open=True)
SEED_RANGE = click.IntRange(0, 2**31 - 1)


def declare_option(*flags: str, **attributes: Any) -> Any:
    """Declare a field that a click option fills.

    Args:
        *flags: The option's flags. Defaults to the field's name with hyphens.
        **attributes: Keyword arguments of `click.option`.

    Returns:
        A dataclass field.
    """

    def make_decorator(name: str) -> Decorator:
        return click.option(*(flags or [f"--{name.replace('_', '-')}"]), name, **attributes)

    return field(metadata={"make_decorator": make_decorator})


def reuse_option(group: type, name: str) -> Any:
    """Declare a field with the option of another group's field.

    Args:
        group: The other group's dataclass.
        name: The name of the field in both groups.

    Returns:
        A dataclass field.
    """
    return field(metadata=next(item for item in fields(group) if item.name == name).metadata)


def declare_input_file() -> Any:
    """Declare a field that an optional positional path fills.

    Returns:
        A dataclass field.
    """
    return field(metadata={"make_decorator": partial(click.argument, type=click.Path(), required=False)})


def add_options(group: type, *names: str) -> Decorator:
    """Add a group's options to a command as separate keyword arguments.

    Args:
        group: The group's dataclass.
        *names: The fields to add, in the order that `--help` lists them. Defaults to all.

    Returns:
        A decorator for the command's function.
    """
    declared = {parameter.name: parameter for parameter in _iter_parameter_fields(group)}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name in reversed(names or list(declared)):
            command = declared[name].metadata["make_decorator"](name)(command)
        return command

    return decorate


def pass_group(argument_name: str, group: type) -> Decorator:
    """Add a group's options to a command, which receives them as one instance of the group.

    Args:
        argument_name: The keyword argument that receives the instance.
        group: The group's dataclass.

    Returns:
        A decorator for the command's function.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def call_with_group(**arguments: Any) -> None:
            instance: object = _pop_group(group, arguments)
            command(**{argument_name: instance}, **arguments)

        return add_options(group)(call_with_group)

    return decorate


def find_given_flags(*groups: type) -> list[str]:
    """Find the options of `groups` that the user passed to the running command.

    Args:
        *groups: Dataclasses of option groups.

    Returns:
        The long flag of each such option.
    """
    context = click.get_current_context()
    names = {parameter.name for group in groups for parameter in _iter_parameter_fields(group)}
    return [
        get_long_flag(option)
        for option in context.command.params
        if option.name in names and context.get_parameter_source(option.name) == ParameterSource.COMMANDLINE
    ]


def _iter_parameter_fields(group: type) -> Iterator[Field[Any]]:
    """Yield the fields of a group and of its nested groups that declare a click parameter."""
    for group_field in fields(group):
        if group_field.metadata:
            yield group_field
        else:
            yield from _iter_parameter_fields(cast(type, group_field.type))


def _pop_group[T](group: type[T], arguments: dict[str, Any]) -> T:
    """Remove a group's values from a command's keyword arguments, and return them as an instance."""
    values = {
        item.name: arguments.pop(item.name) if item.metadata else _pop_group(cast(type, item.type), arguments)
        for item in fields(cast(type, group))
    }
    return group(**values)

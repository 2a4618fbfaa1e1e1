"""The option that runs a command's tasks on a Dask cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click


def add_scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--scheduler` to a command, and run the command's tasks on that cluster.

    Args:
        command: The command's function. It receives no argument for the option.

    Returns:
        The wrapped function.
    """

    @click.option(
        "--scheduler", metavar="ADDRESS|local", help="Run on this Dask cluster, or on one started locally."
    )
    @wraps(command)
    def run_on_cluster(scheduler: str | None, **arguments: Any) -> None:
        if scheduler is None:
            command(**arguments)
            return
        from qfraud.cluster import on_cluster

        with on_cluster(scheduler):
            command(**arguments)

    return run_on_cluster

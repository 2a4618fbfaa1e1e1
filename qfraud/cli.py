"""The `qfraud` command group."""

import importlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from qfraud.commands.flags import replace_parameters_with_flags
from qfraud.commands.terminal import get_warnings
from qfraud.errors import QFraudError

# Each is the attribute `command` of the module with that name in qfraud.commands.
COMMANDS = (
    "qboost",
    "qsvm",
    "ensemble",
    "rules",
    "compare",
    "solvers",
    "select",
    "score",
    "evaluate",
    "threshold",
    "features",
    "export",
    "audit",
    "reproduce",
    "data",
    "jobs",
)
_INTERRUPT_EXIT_CODE = 130


class _MessageHandler(logging.Handler):
    """Prints log messages to the current `sys.stderr`, which progress bars redirect, and records warnings.

    A repeated warning is printed once.
    """

    def __init__(self, translate: Callable[[str], str]) -> None:
        super().__init__()
        # `emit` also runs on threads that have no click context.
        self._translate, self._warnings = translate, get_warnings()

    def emit(self, record: logging.LogRecord) -> None:
        message = self._translate(record.getMessage())
        if record.levelno >= logging.WARNING:
            if message in self._warnings:
                return
            self._warnings.append(message)
        print(message, file=sys.stderr, flush=True)


def _log_python_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Replace `warnings.showwarning`: log a warning without its source location."""
    if version := getattr(message, "original_sklearn_version", None):  # raised for each kind of estimator
        message = (
            f"The model was saved with scikit-learn {version}, and another version is installed, "
            "so its scores may differ. Train it again to remove this warning."
        )
    logging.getLogger("qfraud").warning(message)


class _LazyGroup(click.Group):
    """Imports a command's module on first use, and prints the library's errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"qfraud.commands.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        def translate_message(message: str) -> str:
            command = self.get_command(ctx, ctx.invoked_subcommand or "") or self
            return replace_parameters_with_flags(message, command)

        logger, handler = logging.getLogger("qfraud"), _MessageHandler(translate_message)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        logger.propagate = False  # a dependency may add a root handler, which would print messages twice
        show_warning, warnings.showwarning = warnings.showwarning, _log_python_warning
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nStopped.", err=True)
            ctx.exit(_INTERRUPT_EXIT_CODE)
        except BrokenPipeError:
            raise
        except (QFraudError, OSError) as error:
            raise click.ClickException(translate_message(str(error))) from error
        finally:
            warnings.showwarning = show_warning
            logger.removeHandler(handler)
            logger.propagate = True


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="qfraud")
def main() -> None:
    """Fraud detection with QBoost, quantum-kernel SVMs and their ensemble with XGBoost."""


def run() -> None:
    """Run the command group as the entry point of a process."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM also removes temporary files
    try:
        main()
    except SystemExit as exit_request:
        if exit_request.code == _INTERRUPT_EXIT_CODE:
            # The stack has unwound, but the interpreter would still join the threads that are fitting.
            sys.stdout.flush()
            os._exit(_INTERRUPT_EXIT_CODE)
        raise

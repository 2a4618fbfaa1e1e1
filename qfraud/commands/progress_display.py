"""Progress of slow steps on stderr: bars on a terminal, otherwise a periodic log line."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from qfraud.commands.terminal import escape_control_characters
from qfraud.utils import progress

if TYPE_CHECKING:
    from rich.table import Table

# Seconds that a step runs before it is displayed, and between log lines.
BAR_DELAY = 0.7
LINE_DELAY, LINE_INTERVAL = 3.0, 10.0
_POLL_INTERVAL = 0.15
_MAX_STEPS_PER_LINE = 3


@contextmanager
def show_progress() -> Iterator[None]:
    """Display the block's slow steps on stderr, and print each distinct log message once."""
    tracker, message_filter = _StepTracker(), _UniqueMessageFilter()
    display = _display_bars if sys.stderr.isatty() else _display_lines
    progress.logger.addFilter(message_filter)
    try:
        with display(tracker), progress.use_display(tracker.track_step):
            yield
    finally:
        progress.logger.removeFilter(message_filter)


@dataclass(eq=False)
class _Step:
    """A running step. `total` is None if its amount of work is unknown."""

    title: str
    total: float | None
    completed: float = 0.0
    start_time: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def percentage(self) -> str:
        return f"{self.completed / self.total:.0%}" if self.total else ""

    def add_completed(self, amount: float) -> None:
        self.completed += amount


class _StepTracker:
    """The running steps of all threads."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []

    @contextmanager
    def track_step(self, title: str, total: float | None) -> Iterator[progress.Advance]:
        step = _Step(escape_control_characters(title), total)
        self._steps.append(step)
        try:
            yield step.add_completed
        finally:
            self._steps.remove(step)

    def get_slow_steps(self, delay: float) -> list[_Step]:
        return [step for step in self._steps.copy() if step.elapsed > delay]


class _UniqueMessageFilter(logging.Filter):
    """Escapes control characters, and drops the duplicate messages that repeated fits log."""

    def __init__(self) -> None:
        super().__init__()
        self._first_records: dict[str, logging.LogRecord] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        lines = record.getMessage().split("\n")
        record.msg, record.args = "\n".join(map(escape_control_characters, lines)), None
        return self._first_records.setdefault(record.msg, record) is record


@contextmanager
def _display_lines(tracker: _StepTracker) -> Iterator[None]:
    """Print the slow steps from a background thread, at most once per `LINE_INTERVAL`."""
    is_closed = threading.Event()

    def print_lines() -> None:
        timeout = _POLL_INTERVAL
        while not is_closed.wait(timeout):
            steps = tracker.get_slow_steps(LINE_DELAY)[:_MAX_STEPS_PER_LINE]
            timeout = LINE_INTERVAL if steps else _POLL_INTERVAL
            if steps:
                labels = (f"{step.title}: {step.percentage}" if step.total else step.title for step in steps)
                click.echo(f"{'; '.join(labels)} ({steps[0].elapsed:.0f} s)", err=True)

    thread = threading.Thread(target=print_lines, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_closed.set()
        thread.join()


@contextmanager
def _display_bars(tracker: _StepTracker) -> Iterator[None]:
    """Draw one bar per slow step. rich refreshes the bars, and prints other stderr output above them."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def render_bars() -> Table:
        grid = Table.grid(padding=(0, 1))
        for step in tracker.get_slow_steps(BAR_DELAY):
            bar = ProgressBar(total=step.total, completed=step.completed, width=40)
            grid.add_row(step.title, bar, step.percentage, f"{step.elapsed:.0f} s")
        return grid

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Live(
        get_renderable=render_bars,
        console=console,
        refresh_per_second=1 / _POLL_INTERVAL,
        transient=True,
        redirect_stdout=False,
    ):
        yield

"""Logging and progress reporting. The library only reports; the command installs a display."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

#: Takes notes at level INFO, and fallbacks and costs at WARNING, which shows without any configuration.
logger = logging.getLogger("qfraud")

type Advance = Callable[[float], None]
type Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_displays: list[Display] = []


@contextmanager
def track_step(title: str, total: float | None = None) -> Iterator[Advance]:
    """Report the progress of a long-running block to the active display, if there is one.

    Args:
        title: The step's description.
        total: The amount of work, or None if it is unknown.

    Yields:
        A function to call with each completed amount of work.
    """
    if _displays:
        with _displays[-1](title, total) as advance:
            yield advance
    else:
        yield lambda amount: None


@contextmanager
def use_display(display: Display) -> Iterator[None]:
    """Activate a progress display for the duration of a block.

    Args:
        display: Called with the arguments of each `track_step`.
    """
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()

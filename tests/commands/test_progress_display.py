"""Progress bars and lines."""

import sys
import time

import pytest

from qfraud.commands import progress_display
from qfraud.utils import progress


@pytest.mark.parametrize("is_terminal", [False, True])
def test_show_progress_prints_only_slow_steps_to_stderr(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    for name in ("BAR_DELAY", "LINE_DELAY"):
        monkeypatch.setattr(progress_display, name, 0.05)
    stdout = stderr = ""
    with progress_display.show_progress():
        with progress.track_step("Fast"):
            pass
        with progress.track_step("Slow [bold]", 4) as advance:
            advance(1)
            deadline = time.monotonic() + 30
            while "25%" not in stderr and time.monotonic() < deadline:
                time.sleep(0.02)
                captured = capsys.readouterr()
                stdout, stderr = stdout + captured.out, stderr + captured.err
    assert "Slow [bold]" in stderr and "25%" in stderr
    assert "Fast" not in stderr and not stdout


def test_show_progress_logs_each_message_once(caplog):
    with progress_display.show_progress():
        for _ in range(2):
            progress.logger.warning("a\x1bb")
    assert caplog.messages == ["a\\x1bb"]

"""The command group."""

import json
import signal
import subprocess
import sys

import pytest

from qfraud.cli import COMMANDS, main
from tests.storage.make_fixtures import FIXTURE_DIRECTORY


def test_help_loads_no_numeric_library():
    script = (
        "import sys; from qfraud.cli import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "print({'numpy', 'scipy', 'sklearn', 'polars', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert lines[-1] == "set()"
    assert set(COMMANDS) <= {line.split()[0] for line in lines if line.strip()}


@pytest.mark.parametrize("name", COMMANDS)
def test_option_names_are_unique(name):
    options = main.get_command(None, name).params
    for names in ([option.name for option in options], [flag for option in options for flag in option.opts]):
        assert len(names) == len(set(names))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_exits_and_removes_temporary_file(tmp_path, signal_number):
    script = (
        "import os, signal, threading, time\n"
        "from qfraud import cli; from qfraud.commands import jobs\n"
        "from qfraud.utils.files import atomic_write\n"
        "def write_until_signal(**_):\n"
        "    threading.Thread(target=time.sleep, args=[600]).start()\n"
        f"    with atomic_write('out'): os.kill(os.getpid(), {int(signal_number)}); time.sleep(600)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "jobs.command.callback = write_until_signal\n"
        "cli.run()"
    )
    process = subprocess.run([sys.executable, "-c", script, "jobs"], cwd=tmp_path, timeout=120)
    assert process.returncode == 130 and not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("always")
def test_model_of_older_sklearn_gives_one_warning(qfraud, tmp_path):
    directory = FIXTURE_DIRECTORY / "format-1" / "mixed"
    arguments = [directory / "qboost-tree.qfraud", directory / "rows.csv", "-o", tmp_path / "out.csv"]
    result = qfraud("score", *arguments, "--json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert "saved with scikit-learn 1.9" in warning and result.stderr.count("scikit-learn") == 1

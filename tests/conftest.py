import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from qfraud.cli import main

# Test processes share the cores, where XGBoost's spinning threads would stall each other.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path_factory):
    """Keep a developer's accounts, job records and caches out of every test."""
    for name in [name for name in os.environ if name.startswith(("QCI_", "QISKIT_IBM_"))]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


@pytest.fixture(scope="session")
def full_data():
    """The directory of full data sets."""
    if "QFRAUD_DATA" not in os.environ:
        pytest.skip("set QFRAUD_DATA to the directory of full data sets")
    return Path(os.environ["QFRAUD_DATA"]).resolve()


@pytest.fixture
def qfraud():
    """Run the command in this process; an unexpected exception fails the test."""
    return lambda *arguments, **options: CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False, **options
    )

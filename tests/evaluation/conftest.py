import pytest

from qfraud import FraudDetector, QBoostClassifier, save
from tests.evaluation.support import load_ledger, make_ledger
from tests.solvers.conftest import qci as qci


@pytest.fixture(scope="session")
def detector():
    """A QBoost detector fitted on the default ledger; tests must not modify it."""
    return FraudDetector(QBoostClassifier()).fit(load_ledger(make_ledger()))


@pytest.fixture
def workspace(tmp_path, monkeypatch, detector):
    """A working directory with `model`, its training rows `old.csv`, and `new.csv`."""
    monkeypatch.chdir(tmp_path)
    save(detector, "model")
    make_ledger().write_csv("old.csv")
    make_ledger(1000, seed=1).write_csv("new.csv")
    return tmp_path

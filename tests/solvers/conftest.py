import pytest

from tests.qci_server import QciServer


@pytest.fixture
def qci(monkeypatch):
    """The loopback service, with the environment pointing at it."""
    pytest.importorskip("qci_client")
    monkeypatch.setattr("qfraud.jobs.qci.INITIAL_RETRY_DELAY", 0.001)
    with QciServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server

import pytest


@pytest.fixture
def ibm(monkeypatch):
    """An in-process fake of IBM's service."""
    from tests.qkernel.ibm_service import FakeService

    return FakeService(monkeypatch)

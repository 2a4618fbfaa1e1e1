import pytest

from tests.partitioned.support import make_transactions, write_directory


@pytest.fixture(scope="session")
def frame():
    return make_transactions(40_000)


@pytest.fixture(scope="session")
def directory(frame, tmp_path_factory):
    return write_directory(tmp_path_factory.mktemp("transactions"), frame, [3_000, 3_000, 17_000, 30_000])

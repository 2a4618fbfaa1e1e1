"""The entry cache. `cache-format-1` was written by the first release and pins the cache keys."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud import QuantumKernel
from qfraud.errors import InputError
from qfraud.jobs import JobStore
from qfraud.qkernel.backends import entry_cache
from qfraud.qkernel.backends.entry_cache import CorruptCacheError, read_counts, write_counts

CACHE_DIRECTORY = Path(__file__).parent / "cache-format-1"
ROWS = [[0.1, 0.2], [0.3, 0.1], [-0.2, 0.4]]
EXPECTED_ENTRIES = {False: [0.820312, 0.786133, 0.550781], True: [0.832612, 0.793161, 0.546997]}


@pytest.mark.parametrize("mitigation", [False, True])
def test_kernel_reuses_format_1_cache(ibm, mitigation):
    shutil.copytree(CACHE_DIRECTORY, JobStore().directory.parent / "ibm-entries")
    gram = QuantumKernel(backend="ibm:manila", mitigation=mitigation, repair=False)(ROWS)
    np.testing.assert_allclose(gram[np.triu_indices(3, 1)], EXPECTED_ENTRIES[mitigation], atol=1e-6)
    assert not ibm.logins


@given(st.data())
def test_read_counts_detects_corruption(tmp_path_factory, data):
    original = data.draw(st.sampled_from(sorted(CACHE_DIRECTORY.glob("*/*.npz"))))
    content = bytearray(original.read_bytes())
    start = data.draw(st.integers(0, len(content) - 1))
    length = data.draw(st.sampled_from([0, 1, 4, len(content)]))
    content[start : start + length] = data.draw(st.binary(min_size=min(length, 4), max_size=4))
    path = tmp_path_factory.mktemp("corrupt") / "entries.npz"
    path.write_bytes(content)
    try:
        counts = read_counts(path)
    except CorruptCacheError:
        return
    assert (counts.estimate_entries(), counts.metadata) == (
        read_counts(original).estimate_entries(),
        read_counts(original).metadata,
    )


def test_read_counts_rejects_newer_format(tmp_path, monkeypatch):
    counts = read_counts(next(CACHE_DIRECTORY.glob("*/*.npz")))
    with monkeypatch.context() as patch:
        patch.setattr(entry_cache, "FORMAT_VERSION", 2)
        write_counts(tmp_path / "entries.npz", counts)
    with pytest.raises(InputError, match="format 2, from a newer qfraud"):
        read_counts(tmp_path / "entries.npz")


def test_ibm_record_keys_are_stable(ibm):
    QuantumKernel(backend="ibm:manila", budget=10)(ROWS)
    (record,) = JobStore().iter_records()
    expected = "entries shots mitigation chain instance estimated_seconds max_execution_time tag"
    assert list(record.request) == expected.split()
    (path,) = CACHE_DIRECTORY.glob(f"{record.key[24:]}/*.npz")
    assert record.payload == read_counts(path).entry_keys.tolist()

"""Compilation of hot loops."""

import os
import tempfile

import numba

from qfraud.utils.jit import compile_loop


def test_compile_without_writable_cache(monkeypatch):
    def raise_permission_error(*arguments, **keywords):
        raise PermissionError("read-only file system")

    # numba probes each cache directory with these calls. File modes would not stop root.
    monkeypatch.setattr(os, "makedirs", raise_permission_error)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_permission_error)

    @compile_loop(numba.int64)
    def compute_square(value):
        return value * value

    assert compute_square(7) == 49

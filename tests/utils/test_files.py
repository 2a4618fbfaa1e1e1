"""Validation of output paths, and atomic writes."""

import subprocess
import sys

import pytest

from qfraud.errors import InputError
from qfraud.utils.files import Output, atomic_write, check_outputs


@pytest.fixture
def existing_path(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def test_interrupted_write_keeps_existing_file(existing_path):
    with pytest.raises(KeyboardInterrupt), atomic_write(existing_path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in existing_path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize(("name", "message"), [(".", "not a regular file"), ("no/out", "does not exist")])
def test_write_to_invalid_path(tmp_path, name, message):
    with pytest.raises(InputError, match=message), atomic_write(tmp_path / name):
        pass


def test_write_to_redirected_stdout(tmp_path):
    script = "import sys; from qfraud.utils.files import atomic_write; atomic_write(sys.argv[1]).__enter__()"
    with (tmp_path / "log").open("w") as log:
        result = subprocess.run([sys.executable, "-c", script, log.name], stdout=log, stderr=subprocess.PIPE)
    assert b"stdout or stderr is redirected to that file" in result.stderr


def test_only_same_kind_is_replaced_without_force(existing_path):
    check_outputs([Output(existing_path, lambda path: path.read_bytes() == b"old")])
    other_kind = Output(existing_path, lambda path: path.read_bytes() == b"report")
    with pytest.raises(InputError, match="not an earlier output of this kind"):
        check_outputs([other_kind])
    check_outputs([other_kind], force=True)


def test_read_only_file_is_replaced_only_with_force(existing_path):
    existing_path.chmod(0o444)
    output = Output(existing_path, lambda path: True)
    with pytest.raises(InputError, match="read-only"):
        check_outputs([output])
    check_outputs([output], force=True)
    with atomic_write(existing_path) as file:
        file.write(b"new")
    assert existing_path.read_bytes() == b"new"


def test_input_is_never_replaced(existing_path):
    link = existing_path.with_name("link")
    link.hardlink_to(existing_path)
    with pytest.raises(InputError, match="also an input"):
        check_outputs([Output(link)], [existing_path], force=True)
    with pytest.raises(InputError, match="part of the input directory"):
        check_outputs([Output(existing_path.with_name("scores.csv"))], [existing_path.parent], force=True)

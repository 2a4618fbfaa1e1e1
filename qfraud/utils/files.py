"""Validation of output paths, and atomic writes."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from qfraud.errors import InputError

type PathLike = str | os.PathLike[str]

#: The files of an input directory that are read as part of its table.
TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx")


@dataclass(frozen=True)
class Output:
    """A file that a command is going to write.

    Attributes:
        path: The destination, or None if the output was not requested.
        is_same_kind: Whether the existing file at a path is an earlier output of the same kind, which
            a rerun may replace. With None, no existing file is.
    """

    path: PathLike | None
    is_same_kind: Callable[[Path], bool] | None = None


def check_outputs(
    outputs: Iterable[Output], input_paths: Iterable[PathLike | None] = (), *, force: bool = False
) -> None:
    """Validate a command's outputs before it does any work.

    Args:
        outputs: The files that the command writes.
        input_paths: The files and directories that it reads. None entries are ignored.
        force: Allow replacing a file of another kind, and make a read-only file writable.

    Raises:
        InputError: If an output is not writable, coincides with an input or another output, or would
            replace a file of another kind.
    """
    used_paths = [Path(path).resolve() for path in input_paths if path is not None]
    for output in outputs:
        if output.path is None:
            continue
        target = Path(output.path).resolve()
        for used_path in used_paths:
            if used_path == target or (used_path.exists() and target.exists() and used_path.samefile(target)):
                raise InputError(f"The output {output.path} is also an input or another output.")
            if used_path in target.parents and target.name.lower().endswith(TABLE_SUFFIXES):
                raise InputError(f"The output {output.path} would become part of the input directory.")
        if force and target.is_file():
            target.chmod(target.stat().st_mode | stat.S_IWUSR)
        _resolve_writable_path(output.path)
        has_content = target.exists() and target.stat().st_size > 0
        if has_content and not force and not (output.is_same_kind and output.is_same_kind(target)):
            raise InputError(
                f"{output.path} exists and is not an earlier output of this kind. "
                "Choose another path, or replace it with `force`."
            )
        used_paths.append(target)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a temporary file, which replaces `path` if the block raises no exception.

    Args:
        path: The destination.

    Yields:
        The temporary file, open for binary writing.

    Raises:
        InputError: If `path` is not writable.
        OSError: If the write fails. An existing file is then unchanged.
    """
    target = _resolve_writable_path(path)
    temporary_path = target.with_name(f".qfraud-{secrets.token_hex(6)}.part")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        if error.filename is not None or isinstance(error, BrokenPipeError):
            raise
        # ENOSPC carries no file name.
        raise OSError(f"Could not finish {path}: {error}. Any earlier file there is unchanged.") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def _resolve_writable_path(path: PathLike) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the directory {Path(path).parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: there is no write permission in {target.parent}.")
    if target.exists():
        if not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        if any(os.path.samestat(target.stat(), stream) for stream in _stat_output_streams()):
            raise InputError(f"Cannot write {path}: stdout or stderr is redirected to that file.")
        # A rename ignores the target's permissions, so they are checked here.
        if not target.stat().st_mode & stat.S_IWUSR:
            raise InputError(f"Cannot write {path}: it is read-only. Make it writable, or use `force`.")
    return target


def _stat_output_streams() -> Iterator[os.stat_result]:
    for descriptor in (1, 2):
        with suppress(OSError):  # the stream is closed
            yield os.fstat(descriptor)

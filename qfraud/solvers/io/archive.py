"""Serialization of problems as NumPy `.npz` archives."""

import zipfile
import zlib
from typing import IO

import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.problem import (
    MAX_ENTRIES,
    BinaryProblem,
    Problem,
    SimplexProblem,
    check_problem_size,
    get_csr_arrays,
    make_csr_matrix,
)
from qfraud.utils.files import PathLike, atomic_write

# Format 2 adds a sparse J. A dense problem is written in format 1, which older releases read.
FORMAT_VERSION = 2
_MAX_BYTES = 32 * MAX_ENTRIES
_CSR_KEYS = ("J_data", "J_indices", "J_indptr")
_READ_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def save_problem(problem: Problem, path: PathLike) -> None:
    """Write a problem as an `.npz` archive, atomically.

    Args:
        problem: The problem to write.
        path: The output path.
    """
    with atomic_write(path) as file:
        write_problem(problem, file)


def write_problem(problem: Problem, file: IO[bytes]) -> None:
    """Write an archive of `J`, `C`, `offset`, `binary`, `max_nonzero` (0 for none) and `negated`.

    Args:
        problem: The problem to write.
        file: A binary stream.
    """
    matrix = (
        dict(zip(_CSR_KEYS, get_csr_arrays(problem.J), strict=True))
        if problem.is_sparse
        else {"J": problem.J}
    )
    np.savez_compressed(
        file,
        format_version=FORMAT_VERSION if problem.is_sparse else 1,
        **matrix,
        C=problem.C,
        offset=problem.offset,
        binary=problem.binary,
        max_nonzero=problem.max_nonzero or 0,
        negated=problem.negated,
    )


def read_problem(file: IO[bytes], name: str) -> Problem:
    """Read the archive that `write_problem` wrote.

    Args:
        file: A binary stream.
        name: The file name for error messages.

    Returns:
        The problem.

    Raises:
        InputError: If the archive is corrupt, too large or from a newer qfraud.
    """
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            return _decode_archive(archive)
    except InputError as error:
        raise InputError(f"Cannot load {name}: {error}") from error
    except _READ_ERRORS as error:
        raise InputError(
            f"Cannot load {name}: it is corrupt, or not an .npz archive of J and C ({error})."
        ) from error


def _decode_archive(archive: np.lib.npyio.NpzFile) -> Problem:
    """Validate the archive's size and version, and build its problem."""
    if archive.zip is None or sum(member.file_size for member in archive.zip.infolist()) > _MAX_BYTES:
        raise InputError(f"it exceeds the limit of {MAX_ENTRIES:,} coefficients.")
    if (version := int(archive.get("format_version", 1))) > FORMAT_VERSION:
        raise InputError(f"it has format {version}, from a newer qfraud. Upgrade qfraud.")
    C = archive["C"]
    if "J_data" in archive:
        J = make_csr_matrix(tuple(archive[key] for key in _CSR_KEYS), C.size)
    else:
        check_problem_size(C.size)
        J = archive["J"]
    terms, max_nonzero = (J, C, float(archive.get("offset", 0.0))), int(archive.get("max_nonzero", 0)) or None
    problem = BinaryProblem(*terms) if archive.get("binary", False) else SimplexProblem(*terms, max_nonzero)
    problem.negated = bool(archive.get("negated", False))
    return problem

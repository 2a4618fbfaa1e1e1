"""`load_problem`: format detection and reading of problem files."""

import gzip
import io
import json
import os
import zlib
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from qfraud.errors import InputError
from qfraud.solvers.constants import PROBLEM_FORMATS
from qfraud.solvers.io.archive import read_problem
from qfraud.solvers.io.edge_lists import GSET_HEADER, QBSOLV_HEADER, ContentLines, parse_gset, parse_qbsolv
from qfraud.solvers.problem import Problem
from qfraud.utils.files import PathLike
from qfraud.utils.validation import check_choice

if TYPE_CHECKING:
    import dimod

_FORMATS_BY_SUFFIX = {".npz": "npz", ".qubo": "qbsolv", ".gset": "gset", ".bqm": "dimod"}
_BQM_MAGIC, _ZIP_MAGIC = b"DIMODBQM", b"PK"
_HEAD_BYTES = 65_536
_READ_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)


def load_problem(
    path: PathLike | dimod.BinaryQuadraticModel, format: str | None = None, *, maximize: bool = False
) -> Problem:
    """Read a problem from a file, or convert a dimod model.

    Args:
        path: The file, which may be compressed as `.gz`, or a `dimod.BinaryQuadraticModel`.
        format: "npz", "gset", "qbsolv" or "dimod". By default it is detected from the suffix or the header.
        maximize: Whether the file's objective is to be maximized. A Gset cut always is.

    Returns:
        The problem to minimize. For a maximization, that is the negated objective and `negated` is True.

    Raises:
        InputError: If the file is malformed, too large, of an unknown format, or from a newer qfraud.
        OSError: If the file cannot be opened.
    """
    if format is not None:
        check_choice("format", format, PROBLEM_FORMATS)
    if isinstance(path, str | os.PathLike):
        problem = _read_file(Path(path), format or detect_format(path))
    elif hasattr(path, "vartype"):
        from qfraud.solvers.io.dimod_models import from_bqm

        problem = from_bqm(path)
    else:
        raise InputError(
            f"`path` must be a path or a dimod binary quadratic model; got {type(path).__name__}."
        )
    return problem.negate() if maximize and not problem.negated else problem


def detect_format(path: PathLike) -> str | None:
    """Detect a problem file's format from its suffix, or else from its header.

    Args:
        path: Any path.

    Returns:
        A name in `PROBLEM_FORMATS`, or None for anything else, such as a table of transactions.
    """
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix in _FORMATS_BY_SUFFIX:
        return _FORMATS_BY_SUFFIX[suffix]
    try:
        with _open_file(Path(path)) as file:
            head = file.read(_HEAD_BYTES)
    except (OSError, *_READ_ERRORS):
        return None
    if head.startswith(_BQM_MAGIC) or b'"BinaryQuadraticModel"' in head:
        return "dimod"
    lines = head.decode("utf-8-sig", "replace").splitlines()
    if QBSOLV_HEADER.fullmatch(next(ContentLines(lines), "")):
        return "qbsolv"
    # A line that starts with "c" may be a table's header, and the next one a row of two integers.
    return "gset" if GSET_HEADER.fullmatch(next(ContentLines(lines, "#%"), "")) else None


def _open_file(path: Path) -> IO[bytes]:
    """Open a file for reading, with decompression if its suffix is `.gz`."""
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_file(path: Path, format: str | None) -> Problem:
    """Read a file, and name it in any error."""
    with _open_file(path) as file:
        try:
            if format is None and file.read(2) != _ZIP_MAGIC:
                raise InputError(f"its format is not recognized. Set `format` to one of {PROBLEM_FORMATS}.")
            file.seek(0)
            if format == "dimod":
                return _read_dimod_model(file)
            if format in ("gset", "qbsolv"):
                # Comments may be in any encoding; other undecodable bytes fail as malformed lines.
                with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
                    return (parse_gset if format == "gset" else parse_qbsolv)(ContentLines(text))
        except (InputError, *_READ_ERRORS) as error:
            raise InputError(f"Cannot load {path}: {error}") from error
        return read_problem(file, str(path))


def _read_dimod_model(file: IO[bytes]) -> Problem:
    """Read the output of `BinaryQuadraticModel.to_file`, or of `to_serializable` as JSON."""
    import dimod

    from qfraud.solvers.io.dimod_models import from_bqm

    content = file.read()
    try:
        if content.startswith(_BQM_MAGIC):
            bqm = dimod.BinaryQuadraticModel.from_file(content)
        else:
            bqm = dimod.BinaryQuadraticModel.from_serializable(json.loads(content))
    except Exception as error:  # dimod raises many exception types for malformed input.
        raise InputError(f"it is corrupt, or not a dimod binary quadratic model ({error}).") from error
    return from_bqm(bqm)

"""Export of problems for other tools, in the format given by the file suffix."""

import json
import shutil
import zipfile
from pathlib import Path

from qfraud.solvers.dirac3.polynomial import polynomial_file
from qfraud.solvers.io.archive import save_problem
from qfraud.solvers.io.lp import LP_HEADER, generate_lp_lines
from qfraud.solvers.problem import Problem
from qfraud.utils.files import PathLike, atomic_write
from qfraud.utils.validation import check_choice

EXPORT_SUFFIXES = (".npz", ".json", ".bqm", ".lp")
_EXPORT_HEADERS = (b'{"file_name": "qfraud-weights"', b"DIMODBQM", LP_HEADER.encode())


def export_problem(problem: Problem, path: PathLike) -> None:
    """Write a problem in the format given by the suffix of `path`.

    Args:
        problem: The problem to write.
        path: `.npz` for `load_problem`, `.json` for Dirac-3's polynomial file, `.bqm` for a dimod model,
            or `.lp` for SCIP, Gurobi and CPLEX.

    Raises:
        InputError: If the suffix is unknown, or the format cannot represent the problem.
    """
    suffix = check_export_suffix(path)
    if suffix == ".npz":
        save_problem(problem, path)
        return
    with atomic_write(path) as file:
        if suffix == ".json":
            file.write(json.dumps(polynomial_file(problem)).encode())
        elif suffix == ".lp":
            file.writelines(map(str.encode, generate_lp_lines(problem)))
        else:
            from qfraud.solvers.qubo.binary_encoding import BinaryEncoding

            with BinaryEncoding(problem).bqm.to_file() as model:
                shutil.copyfileobj(model, file)


def check_export_suffix(path: PathLike) -> str:
    """Validate the suffix of an export path.

    Args:
        path: The output path.

    Returns:
        The suffix in lower case.

    Raises:
        InputError: If it is not in `EXPORT_SUFFIXES`.
    """
    suffix = Path(path).suffix.lower()
    check_choice(f"The suffix of {path}", suffix, EXPORT_SUFFIXES)
    return suffix


def is_exported_problem(path: Path) -> bool:
    """Recognize an earlier output of `export_problem`, which a rerun may replace.

    Args:
        path: An existing file.

    Returns:
        Whether its content is that of an exported problem.
    """
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return {"format_version.npy", "C.npy"} <= set(archive.namelist())
    with path.open("rb") as file:
        return file.read(64).startswith(_EXPORT_HEADERS)

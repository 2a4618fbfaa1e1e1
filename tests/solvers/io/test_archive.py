import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.errors import InputError
from qfraud.solvers import BinaryProblem, SimplexProblem, load_problem, save_problem
from qfraud.solvers.io.archive import read_problem, write_problem
from tests.solvers.problems import make_binary_problem, make_pool_problem, make_spin_glass


def get_fields(problem):
    coefficients = problem.to_dense().tolist(), problem.C.tolist(), problem.offset
    return type(problem), *coefficients, problem.max_nonzero, problem.is_sparse, problem.negated


@pytest.mark.parametrize(
    "problem",
    [
        make_pool_problem(5),
        make_pool_problem(5, max_nonzero=2),
        make_binary_problem(5),
        make_spin_glass(9, 2).negate(),
    ],
)
def test_save_problem_round_trip(problem, tmp_path):
    save_problem(problem, tmp_path / "problem")
    assert get_fields(load_problem(tmp_path / "problem")) == get_fields(problem)


def test_load_problem_with_minimal_and_newer_archives(tmp_path):
    np.savez(path := tmp_path / "bare.npz", J=np.eye(2), C=[1, 2])
    assert load_problem(path).objective([1, 0]) == 2
    np.savez(path, J=np.eye(2), C=[1, 2], format_version=3)
    with pytest.raises(InputError, match="Upgrade"):
        load_problem(path)


@given(st.data())
def test_read_problem_with_corrupt_byte(data):
    write_problem(problem := make_pool_problem(4, max_nonzero=2), file := io.BytesIO())
    content = bytearray(file.getvalue())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert get_fields(read_problem(io.BytesIO(content), "it")) == get_fields(problem)
    except InputError as error:
        assert "Cannot load it" in str(error)


def test_format_1_files_load():
    directory, J = Path(__file__).parent / "fixtures", [[2, 1, 0], [1, 3, -1], [0, -1, 4]]
    capped, binary = (load_problem(directory / f"format-1-{name}.npz") for name in ("capped", "binary"))
    assert get_fields(capped) == (SimplexProblem, J, [1, -2, 0.5], 7, 2, False, False)
    assert get_fields(binary) == (BinaryProblem, J, [1, -2, 0.5], 7, None, False, False)


def test_load_problem_rejects_out_of_range_sparse_index(tmp_path):
    np.savez(
        path := tmp_path / "p.npz", J_data=[1.0], J_indices=[7], J_indptr=[0, 1, 1], C=[0, 0], binary=True
    )
    with pytest.raises(InputError, match="corrupt"):
        load_problem(path)

from typing import ClassVar

import numpy as np
import pytest

from qfraud.errors import InputError
from qfraud.solvers import Samples, Solver, compare_solvers
from tests.solvers.problems import make_spin_glass

PROBLEM = make_spin_glass(10, 4)


@pytest.fixture
def solver_class():
    class RecordingSolver(Solver):
        """Records its seeds, and is interrupted once, at seed 2."""

        takes_binary = True
        seeds: ClassVar = []

        def __init__(self, sample_count=1):
            self.sample_count = sample_count

        def sample(self, problem, seed):
            self.seeds.append(seed)
            if self.seeds == [0, 1, 2]:
                raise KeyboardInterrupt
            weights = np.random.default_rng(seed).integers(2, size=(self.sample_count, problem.size))
            return Samples(weights, {"seed_squared": np.int64(seed**2)})

    return RecordingSolver


def test_comparison_resumes_after_interruption_and_truncated_line(solver_class, tmp_path):
    path = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        compare_solvers(PROBLEM, [solver_class()], 4, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-10])
    resumed = compare_solvers(PROBLEM, [solver_class()], 4, checkpoint=path)
    assert solver_class.seeds == [0, 1, 2, 1, 2, 3]
    content = path.read_bytes()
    repeated = compare_solvers(make_spin_glass(10, 4), [solver_class()], 4, checkpoint=path)
    assert (len(solver_class.seeds), path.read_bytes()) == (6, content)
    assert repeated.summary(samples=True) == resumed.summary(samples=True)


def test_checkpoint_key_covers_problem_and_parameters(solver_class, tmp_path):
    for problem, sample_count in ((PROBLEM, 1), (PROBLEM, 2), (PROBLEM.negate(), 1), (PROBLEM, 1)):
        compare_solvers(problem, [solver_class(sample_count)], 1, checkpoint=tmp_path / "checkpoint")
    assert solver_class.seeds == [0, 0, 0]


def test_checkpoint_rejects_other_file(tmp_path):
    (path := tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(InputError, match="not a solver checkpoint"):
        compare_solvers(PROBLEM, ["greedy"], checkpoint=path)
    assert path.read_text() == "notes"

import gzip
import json
import os
from itertools import product
from pathlib import Path

import dimod
import numpy as np
import pytest

from qfraud.errors import InputError
from qfraud.solvers import AnnealSolver, load_problem, solve
from qfraud.solvers.io.loading import detect_format

EDGES = [(1, 2, 1.0), (2, 3, -2.0), (3, 4, 1.5), (4, 1, 3.0)]
GSET = "5 4 \n" + "".join(f"{i} {j} {weight:g}\n" for i, j, weight in EDGES)
QBSOLV = "c a comment\np qubo 0 3 2 2\n0 0 -1.5\n2 2 2\nc couplers\n0 1 4\n1 2 -6e0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("G0", GSET.encode()),
        ("graph.txt", GSET.replace("\n", "\r\n").encode("utf-8-sig")),
        ("graph.gset", ("# caf\xe9\n\n" + GSET.replace(" ", "\t") + "\n\n").encode("latin-1")),
        ("graph.txt.gz", gzip.compress(GSET.strip().encode())),
    ],
)
def test_gset_objective_is_negated_cut(name, content, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    for problem in (load_problem(path), load_problem(path, format="gset", maximize=True)):
        assert (problem.size, problem.negated, problem.is_sparse) == (5, True, True)
        for sides in product([0, 1], repeat=5):
            assert -problem.objective(sides) == sum(w for i, j, w in EDGES if sides[i - 1] != sides[j - 1])


@pytest.mark.parametrize(("content", "expected_cut"), [("3 3\n1 2\n2 3\n1 3\n", 2), ("3 0\n", 0)])
def test_gset_without_weights_or_edges(content, expected_cut, tmp_path):
    (path := tmp_path / "graph").write_text(content)
    assert solve(load_problem(path)).objective == -expected_cut


@pytest.mark.parametrize("name", ["problem.QUBO", "problem.txt"])
def test_qbsolv_objective_counts_each_entry_once(name, tmp_path):
    (path := tmp_path / name).write_text(QBSOLV)
    minimized, maximized = load_problem(path), load_problem(path, maximize=True)
    for x in product([0, 1], repeat=3):
        expected = -1.5 * x[0] + 2 * x[2] + 4 * x[0] * x[1] - 6 * x[1] * x[2]
        assert minimized.objective(x) == -maximized.objective(x) == expected


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("labels", [[2, 0, 1], ["b", "a", "c"]])
def test_dimod_model_keeps_energies(vartype, labels, tmp_path):
    quadratic = {(labels[0], labels[1]): 3, (labels[1], labels[2]): -0.5}
    bqm = dimod.BinaryQuadraticModel(vartype)
    bqm.add_linear_from(zip(labels, [1, -2, 4], strict=True))
    bqm.add_quadratic_from(quadratic)
    bqm.offset = 7
    (tmp_path / "model").write_bytes(bqm.to_file().read())
    (tmp_path / "model.json").write_text(json.dumps(bqm.to_serializable()))
    expected = dimod.ExactSolver().sample(bqm)
    for source in (bqm, tmp_path / "model", tmp_path / "model.json"):
        energies = load_problem(source).objectives(list(product([0, 1], repeat=3)))
        assert sorted(energies) == pytest.approx(sorted(expected.record.energy))
    order = range(3) if 0 in labels else labels
    assert load_problem(bqm).objectives(expected.samples(sorted_by=None)[:, order] > 0) == pytest.approx(
        expected.record.energy
    )


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.gset", b"3 3\n1 2 1\n2 3 1\n", "declares 3 entries, but the file has 2"),
        ("a.gset", b"3 2\n0 1 1\n1 2 1\n", "index 0; indices must be integers from 1 to 3"),
        ("a.gset", b"3 1\n1.5 2 1\n", "index 1.5"),
        ("a.gset", b"3 3\n1 2 1\n\n2 3 1,5\n1 3 1\n", "line 4 is '2 3 1,5'"),
        ("a.gset", b"3 2\n1 2 1\n2 3\n", "line 3 is '2 3'"),
        ("a.gset", b"3 1\n2 2 1\n", "node 2 has an edge to itself"),
        ("a.gset", b"3 1\n1 2 nan\n", "NaN"),
        ("a.gset", b"99999999999 1\n1 2 1\n", "the limit for a sparse J is 10,000,000"),
        ("a.gset", b"5 99999999999\n1 2 1\n", "the limit for a sparse J is 100,000,000"),
        ("a.gset", b"", "expected the header"),
        ("a.gset.gz", gzip.compress(GSET.encode())[:-9], "ended before"),
        ("a.qubo", GSET.encode(), "expected the header 'p qubo"),
        ("a.qubo", b"p qubo 0 2 0 1\n0 1\n", "the first entry is '0 1'"),
        ("a.qubo", b"p qubo 0 2 0 1\n0 2 1\n", "from 0 to 1"),
        ("a.bqm", b"DIMODBQM\x02\x00", "not a dimod binary quadratic model"),
        ("a.csv", b"amount,label\n1,0\n", "format is not recognized"),
    ],
)
def test_malformed_file_raises_with_cause(name, content, expected_message, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"Cannot load .*{name}: .*{expected_message}"):
        load_problem(path)


def test_detect_format_ignores_tables(tmp_path):
    (tmp_path / "table.txt").write_text("customer amount\n1 2\n3 4\n")
    assert [detect_format(tmp_path / name) for name in ("table.txt", "missing.csv", ".")] == [None] * 3


@pytest.mark.parametrize(("name", "best_known"), [("G1.txt", 11_624), ("bqp500.1.qubo", 116_586)])
def test_anneal_reaches_published_value(name, best_known):
    if not (path := Path(os.environ.get("QFRAUD_DATA", "")) / "qubo" / name).exists():
        pytest.skip("QFRAUD_DATA has no qubo directory")
    solution = solve(load_problem(path, maximize=True), AnnealSolver(samples=64))
    assert np.round(-solution.objective) == best_known

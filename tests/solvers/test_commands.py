import json

import pytest

from qfraud.solvers import save_problem
from tests.solvers.problems import make_binary_problem, make_pool_problem


@pytest.fixture
def saved(tmp_path):
    save_problem(make_pool_problem(10), path := tmp_path / "problem.npz")
    return path


def test_solvers_command_on_bundled_sample(qfraud, tmp_path):
    files = {"--export": tmp_path / "p.npz", "--raw": tmp_path / "raw.json", "--report": tmp_path / "r.html"}
    outputs = [argument for pair in files.items() for argument in pair]
    result = qfraud(
        "solvers", "--learner", "logistic", "--max-learners", 30, "--seeds", 2, "--json", *outputs
    )
    rows = {row["name"]: row for row in json.loads(result.stdout)["solvers"]}
    assert list(rows) == ["exact", "anneal", "neal", "dirac3-emulator", "greedy", "equal"]
    assert rows["anneal"]["gap"] < 1e-6 < 0.01 < rows["equal"]["gap"]
    assert 0.1 < rows["exact"]["average_precision"] != rows["equal"]["average_precision"]
    assert len(json.loads(files["--raw"].read_text())["solvers"][0]["runs"][1]["samples"][0]) == 30
    assert "Gap against time" in files["--report"].read_text()
    reloaded_output = qfraud("solvers", files["--export"], "--solver", "exact").stdout
    assert f"{rows['exact']['objective']:.9g}" in reloaded_output


def test_solvers_command_selects_compatible_solvers(qfraud, tmp_path):
    save_problem(make_binary_problem(30), path := tmp_path / "binary.npz")
    summary = json.loads(qfraud("solvers", path, "--seeds", 1, "--json").stdout)
    assert [row["name"] for row in summary["solvers"]] == [
        "anneal",
        "neal",
        "tabu",
        "dirac3-emulator",
        "greedy",
        "equal",
    ]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--max-nonzero", 3], "does not apply to a saved problem"),
        (["--solver", "exact", "--schedule", 2], "--solver dirac3"),
        (["--export", "problem.txt"], ".npz"),
        (["--solver", "dirac3", "--seeds", 3], "--yes"),
    ],
)
def test_solvers_command_rejects_invalid_options(qfraud, qci, saved, options, expected_message):
    result = qfraud("solvers", saved, *options)
    assert (result.exit_code, qci.requests) == (1, [])
    assert expected_message in result.stderr


def test_dirac3_job_is_reused_across_commands(qfraud, qci, tmp_path):
    assert "nothing was sent" in qfraud("qboost", "--solver", "dirac3", "--dry-run").stdout
    assert not qci.requests
    remote = json.loads(qfraud("qboost", "--solver", "dirac3", "--json", "--save", tmp_path / "model").stdout)
    (job_id,) = qci.jobs
    compared = json.loads(qfraud("solvers", "--solver", "exact", "--solver", "dirac3", "--json").stdout)
    exact, dirac3, _ = compared["solvers"]
    assert remote["solver"]["job_id"] == dirac3["runs"][0]["job_id"] == job_id
    assert remote["metrics"]["average_precision"] == pytest.approx(exact["average_precision"], abs=0.01)


def test_missing_token_fails_before_training(qfraud, qci, monkeypatch):
    monkeypatch.delenv("QCI_TOKEN")
    monkeypatch.setattr("qfraud.evaluation.detector.FraudDetector.fit", lambda *_: pytest.fail("trained"))
    for command in ("qboost", "solvers"):
        assert "QCI_TOKEN" in qfraud(command, "--solver", "dirac3").stderr


def test_jobs_subcommands(qfraud, qci, saved):
    assert "No job" in qfraud("jobs").stdout
    qci.script = ["QUEUED"]
    assert qfraud("solvers", saved, "--solver", "dirac3", "--deadline", 0.05).exit_code == 1
    (first,) = qci.jobs
    assert first in qfraud("jobs").stdout
    assert "QUEUED" in qfraud("jobs", "show", first).stdout
    assert "Cancelled" in qfraud("jobs", "cancel", first).stdout
    assert qci.jobs[first].status == "CANCELLED"
    assert "ended already" in qfraud("jobs", "cancel", first).stderr
    qci.script = ["COMPLETED"]
    table = qfraud("solvers", saved, "--solver", "dirac3").stdout
    _, second = qci.jobs
    assert second in table
    assert "30.0 s" in table
    statuses = {job["job_id"]: job["status"] for job in json.loads(qfraud("jobs", "--json").stdout)["jobs"]}
    assert statuses == {first: "cancelled", second: "completed"}
    assert "595 s" in qfraud("jobs", "allocation").stdout
    qfraud("jobs", "forget", second)
    qfraud("solvers", saved, "--solver", "dirac3")
    assert len(qci.jobs) == 3
    assert "No job unknown" in qfraud("jobs", "show", "unknown").stderr


@pytest.fixture
def graphs(tmp_path):
    """Paths of two odd cycles in Gset format, whose maximum cuts are 4 and 30."""
    for size in (5, 31):
        edges = "".join(f"{node + 1} {(node + 1) % size + 1} 1\n" for node in range(size))
        (tmp_path / f"cycle{size}").write_text(f"{size} {size}\n{edges}")
    return [tmp_path / "cycle5", tmp_path / "cycle31"]


def test_solvers_command_on_several_instances(qfraud, graphs, tmp_path):
    options = [
        "--best-known",
        4,
        "--best-known",
        32,
        "--time-limit",
        0.02,
        "--solver",
        "anneal",
        "--seeds",
        2,
    ]
    outputs = ["--report", tmp_path / "r.html", "--checkpoint", tmp_path / "runs", "--raw", tmp_path / "raw"]
    result = qfraud("solvers", *graphs, *options, *outputs, "--json")
    summaries = json.loads(result.stdout)["instances"]
    assert [(s["instance"], s["solvers"][0]["objective"], s["solvers"][0]["gap"]) for s in summaries] == [
        ("cycle5", 4, 0),
        ("cycle31", 30, 2 / 32),
    ]
    assert "Time to target against size" in (tmp_path / "r.html").read_text()
    assert qfraud("solvers", *graphs, *options, *outputs[2:], "--json").stdout == result.stdout


def test_solvers_command_maximizes_qubo(qfraud, tmp_path):
    (path := tmp_path / "p.qubo").write_text("p qubo 0 2 2 1\n0 0 8\n1 1 -3\n0 1 -4\n")
    outputs = [qfraud("solvers", path, "--solver", "exact", "--json", *flag) for flag in ([], ["--maximize"])]
    assert [json.loads(output.stdout)["solvers"][0]["objective"] for output in outputs] == [-3, 8]


def test_solvers_command_replaces_other_files_only_with_force(qfraud, saved, tmp_path):
    (path := tmp_path / "model.lp").write_text("Minimize x")
    arguments = ["solvers", saved, "--solver", "exact", "--export", path]
    assert "--force" in qfraud(*arguments).stderr
    assert path.read_text() == "Minimize x"
    assert [qfraud(*arguments, *flag).exit_code for flag in (["--force"], [])] == [0, 0]


def test_solvers_command_rejects_mismatched_instance_options(qfraud, graphs):
    assert "once for each" in qfraud("solvers", *graphs, "--best-known", 4).stderr
    assert "--maximize does not apply to a table" in qfraud("solvers", "--maximize").stderr

"""The hardware path, through the real Sampler on a fake backend."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from qiskit.transpiler import InstructionProperties

import qfraud
from qfraud import QSVMClassifier, QuantumKernel
from qfraud.errors import InputError, RemoteError
from qfraud.jobs import JobStore
from qfraud.qkernel import IBMDevice
from tests.qkernel.ibm_service import TOKEN
from tests.qkernel.inputs import make_angles
from tests.tables import make_numeric_table

X = make_angles(4, 2, max_angle=0.6)

pytestmark = pytest.mark.usefixtures("ibm")


def create_kernel(budget=1000, backend="ibm:manila", shots=64, **settings):
    return QuantumKernel("zz", 1, "linear", backend=backend, budget=budget, shots=shots, **settings)


def get_statuses():
    return sorted(record.status for record in JobStore().iter_records())


@pytest.mark.parametrize("mitigation", [False, True])
def test_entries_agree_with_the_noisy_backend(mitigation):
    rows, others = make_angles(3, 3, max_angle=0.4), make_angles(2, 3, seed=1, max_angle=0.4)
    expected = create_kernel(backend="noisy:manila", shots=10**6, mitigation=mitigation)(rows, others)
    np.testing.assert_allclose(
        create_kernel(shots=6000, mitigation=mitigation)(rows, others), expected, atol=0.025
    )


def test_parameters_are_bound_by_index_beyond_ten():
    from qiskit.circuit.library import real_amplitudes

    circuit, rows = real_amplitudes(2, reps=5), make_angles(4, 12)
    actual = QuantumKernel(circuit, backend="ibm:manila", budget=100, mitigation=True, repair=False)(rows)
    np.testing.assert_allclose(actual, QuantumKernel(circuit)(rows), atol=0.12)


def test_missing_budget_reports_cost_without_login(ibm):
    with pytest.raises(InputError, match=r"4,950 kernel entries, 5,068,800 executions, 11 jobs.* 1,796 s"):
        create_kernel(None, shots=1024)(make_angles(100, 2))
    with pytest.raises(InputError, match="199,990,000 kernel entries"):
        create_kernel(repair=False)(make_angles(20_000, 2))
    with pytest.raises(InputError, match="finite"):
        create_kernel()([[0, 1], [np.inf, 0]])
    assert not ibm.logins


def test_budget_limits_jobs_and_accumulates_across_calls(ibm, caplog):
    kernel = create_kernel(10)
    kernel(X)
    assert "Sending scaled transaction features to IBM (ibm_manila): 6 kernel entries" in caplog.text
    assert (
        [job.max_execution_time for job in ibm.submitted_jobs]
        == [kernel.spent_]
        == [kernel.cost(4).max_seconds]
        == [6]
    )
    with pytest.raises(InputError, match="4 s left, so nothing was sent"):
        kernel(X + 1)
    ibm.charged_seconds = 2.5
    kernel.set_params(budget=12)(X + 1)
    assert (len(ibm.submitted_jobs), kernel.spent_) == (2, 8.5)


@pytest.mark.parametrize("plan_usage", [{"usage_limit_reached": True}, {"usage_remaining_seconds": 1}])
def test_exhausted_plan_is_rejected(ibm, plan_usage):
    ibm.plan_usage = plan_usage
    with pytest.raises(RemoteError, match=r"The plan has \d s left"):
        create_kernel()(X)
    assert not ibm.submitted_jobs


def test_login_selects_open_plan_or_named_instance(ibm):
    for backend in ("ibm:manila", IBMDevice("manila", instance="research")):
        create_kernel(backend=backend).check_ready(2)
    assert ibm.logins == [{"plans_preference": ["open"]}, {"instance": "research"}]


def test_distinct_pairs_are_measured_once(ibm):
    gram = create_kernel(repair=False)(X[[0, 1, 2, 1]])
    assert ibm.entry_counts == [3]
    assert gram[1, 3] == gram[2, 2] == 1
    np.testing.assert_array_equal(gram, gram.T)
    logins = len(ibm.logins)
    np.testing.assert_array_equal(create_kernel(None)(X[[2]], X[:2]), gram[[2], :2])
    assert len(ibm.logins) == logins
    assert create_kernel(diagonal="measured", repair=False)(X).diagonal().min() < 1
    assert ibm.entry_counts == [3, 3 + 4]


@pytest.mark.parametrize("change", [{"shots": 65}, {"mitigation": True}, {"alpha": 1.9}, {"bandwidth": 0.9}])
def test_changed_setting_misses_cache(change):
    create_kernel()(X[:2])
    with pytest.raises(InputError, match="No budget is set"):
        create_kernel(None).set_params(**change)(X[:2])


def test_faulty_qubit_invalidates_cached_entries(ibm, caplog):
    create_kernel()(X[:3])
    faulty_qubit = next(JobStore().iter_records()).request["chain"][0]
    ibm.device.target.update_instruction_properties(
        "measure", (faulty_qubit,), InstructionProperties(error=1.0)
    )
    create_kernel()(X)
    assert ibm.entry_counts == [3, 6]
    assert "no longer operational" in caplog.text
    assert sum(faulty_qubit in record.request["chain"] for record in JobStore().iter_records()) == 1


def test_max_circuits_splits_jobs(ibm):
    rows = make_angles(12, 2)
    actual = create_kernel(
        backend=IBMDevice("manila", max_circuits=50), shots=500, mitigation=True, repair=False
    )(rows)
    assert ibm.entry_counts == [48, 18]  # and two circuits each for the readout errors
    np.testing.assert_allclose(actual, QuantumKernel("zz", 1, "linear")(rows), atol=0.1)


def raise_interrupt(job):
    raise KeyboardInterrupt


def keep_queued(job):
    job.state = "QUEUED"


@pytest.mark.parametrize(
    ("on_submit", "error_type", "expected_status"),
    [
        (raise_interrupt, KeyboardInterrupt, "submitting"),
        (keep_queued, RemoteError, "submitted"),
    ],
)
def test_interrupted_run_finds_job_by_tag_or_id(ibm, on_submit, error_type, expected_status):
    ibm.on_submit = on_submit
    with pytest.raises(error_type) as caught:
        create_kernel()(X)
    assert TOKEN not in str(caught.value)
    assert get_statuses() == [expected_status]
    ibm.submitted_jobs[0].state = "DONE"
    assert create_kernel(None)(X).shape == (4, 4)
    assert (ibm.entry_counts, get_statuses()) == ([6], ["completed"])


def test_job_of_other_account_is_not_resubmitted(ibm):
    ibm.on_submit = keep_queued
    with pytest.raises(RemoteError, match="continues, and is charged"):
        create_kernel()(X)
    ibm.submitted_jobs.clear()
    with pytest.raises(RemoteError, match="has no job job0"):
        create_kernel()(X)
    assert not ibm.submitted_jobs


def test_failed_job_keeps_entries_of_other_jobs(ibm):
    ibm.on_submit = lambda job: setattr(job, "state", "ERROR" if job.id == "job0" else "DONE")
    kernel = create_kernel(backend=IBMDevice("manila", max_circuits=4))
    with pytest.raises(RemoteError, match=r"job0 failed.*\*\*\*"):
        kernel(X)
    kernel(X)
    assert ibm.entry_counts == [4, 2, 4]
    assert not any(TOKEN in path.read_text() for path in JobStore().directory.iterdir())


def test_corrupt_cache_is_downloaded_without_new_job(ibm, caplog):
    gram = create_kernel()(X)
    (path,) = JobStore().directory.parent.glob("ibm-entries/*/*.npz")
    path.write_bytes(path.read_bytes()[:-30])
    np.testing.assert_array_equal(create_kernel(None)(X), gram)
    assert ibm.entry_counts == [6]
    assert "corrupt" in caplog.text


def test_unknown_device_raises_before_training_without_token():
    with pytest.raises(RemoteError, match=r"connect to ibm_atlantis.*\*\*\*") as caught:
        QSVMClassifier(backend="ibm:atlantis", budget=10).fit(*make_numeric_table(100))
    assert caught.value.__context__ is None


def test_model_scores_against_support_vectors_and_stores_no_token(ibm, tmp_path):
    table, y = make_numeric_table(300, 2, 0.3)
    model = QSVMClassifier(
        qubits=2, backend="ibm:manila", shots=1000, budget=100, loss="hinge", max_rows=12, C=10
    )
    scores = model.fit(table, y).predict_proba([[0.1, 0.2]])
    assert ibm.entry_counts == [66, len(model.support_vectors_)]
    assert len(model.support_vectors_) < 12
    qfraud.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        stored = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    assert TOKEN.encode() not in stored
    assert b"qiskit" not in stored
    loaded = qfraud.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba([[0.1, 0.2]]), scores)
    with pytest.raises(InputError, match="No budget is set"):
        loaded.predict(table[1:2] + 0.1)
    loaded.set_params(backend="statevector").predict(table)
    assert len(ibm.submitted_jobs) == 2


def test_fit_checks_total_cost_before_first_job(ibm):
    model = QSVMClassifier(qubits=2, backend="ibm:manila", budget=20, landmarks=4, max_rows=60)
    with pytest.raises(InputError, match="246 kernel entries"):
        model.fit(*make_numeric_table(300, 2, 0.3))
    assert not ibm.submitted_jobs


def test_command_checks_total_cost_and_reuses_cache(ibm, qfraud, tmp_path):
    table, y = make_numeric_table(40, 2, 0.3)
    np.savetxt(tmp_path / "rows.csv", np.c_[table, y], "%g", ",", header="a,b,is_fraud", comments="")
    command = ["qsvm", tmp_path / "rows.csv", "--backend", "ibm:manila", "--qubits", 2, "--max-rows", 6]
    rejected = qfraud(*command)
    assert rejected.exit_code
    assert "Training on 6 rows and scoring 8 on ibm:manila takes 63 kernel entries" in rejected.stderr
    assert not ibm.logins
    first, second = (
        json.loads(qfraud(*command, "--shots", 64, "--budget", 30, "--json").stdout) for _ in range(2)
    )
    assert ibm.entry_counts == [15, 48]
    assert first["metrics"] == second["metrics"]
    assert set(first["controls"]) == {"model", "exact", "unentangled", "rbf"}

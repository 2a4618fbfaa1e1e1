"""A fake of IBM's account service, whose jobs run the real Sampler on a fake backend."""

import qiskit_ibm_runtime
from qiskit_ibm_runtime.exceptions import RuntimeJobFailureError, RuntimeJobNotFound, RuntimeJobTimeoutError
from qiskit_ibm_runtime.executor_sampler import Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.utils import validate_isa_circuits

TOKEN = "not-a-real-key-0123456789"


class FakeJob:
    def __init__(self, service, sampler, pubs, result):
        self.service, self.primitive_result = service, result
        self.id, self.state = f"job{len(service.submitted_jobs)}", "DONE"
        self.tags = sampler.options.environment.job_tags
        self.max_execution_time = sampler.options.max_execution_time
        self.entry_count = len(pubs[0][1])

    def job_id(self):
        return self.id

    def status(self):
        return self.state

    def usage(self):
        return self.service.charged_seconds

    def result(self, timeout):
        if self.state == "QUEUED":
            raise RuntimeJobTimeoutError("timed out")
        if self.state != "DONE":
            raise RuntimeJobFailureError(f"failed for the key {TOKEN}")
        return self.primitive_result


class FakeService:
    """`on_submit(job)` runs after a job is created and before the client receives the response."""

    def __init__(self, monkeypatch):
        self.device, self.submitted_jobs, self.logins = FakeManilaV2(), [], []
        self.plan_usage, self.charged_seconds, self.on_submit = {}, 0, lambda job: None
        run_sampler = Sampler.run

        def submit_job(sampler, pubs, shots):
            circuits = [pub[0] if isinstance(pub, tuple) else pub for pub in pubs]
            validate_isa_circuits(circuits, self.device.target)
            sampler.options.simulator.seed_simulator = len(self.submitted_jobs) + 1
            job = FakeJob(self, sampler, pubs, run_sampler(sampler, pubs, shots=shots).result())
            self.submitted_jobs.append(job)
            self.on_submit(job)
            return job

        monkeypatch.setattr(Sampler, "run", submit_job)
        monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", self.record_login)

    @property
    def entry_counts(self):
        return [job.entry_count for job in self.submitted_jobs]

    def record_login(self, **options):
        self.logins.append(options)
        return self

    def active_account(self):
        return {"token": TOKEN}

    def backend(self, name):
        if name != "ibm_manila":
            raise LookupError(f"No backend {name} for the key {TOKEN}")
        return self.device

    def usage(self):
        return self.plan_usage

    def job(self, job_id):
        for job in self.submitted_jobs:
            if job.id == job_id:
                return job
        raise RuntimeJobNotFound(job_id)

    def jobs(self, job_tags, limit):
        return [job for job in self.submitted_jobs if set(job_tags) <= set(job.tags)]

"""A loopback implementation of QCi's service, for tests with the real `qci-client`.

It reads the polynomial by the service's rules, rounds it and the weights to the device's resolution, and
can fail in the ways that the service is known to.
"""

import json
import re
import secrets
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from qfraud.solvers import AnnealSolver, BinaryProblem, SimplexProblem
from qfraud.solvers.dirac3.polynomial import quantize_weights

TOKEN = "loopback-refresh-token"
ACCESS_TOKEN = "loopback-access-token"
INTEGER_PROBLEM_TYPE = "qudit_hamiltonian_optimization"
FINAL_STATUSES = ("COMPLETED", "ERRORED", "CANCELLED")
RESOLUTION = 200
FILES, JOBS = "/optimization/v1/files", "/optimization/v1/jobs"
TIMESTAMPS = {
    "submitted_at_rfc3339nano": "2030-01-31T08:00:00.000000001Z",
    "queued_at_rfc3339nano": "2030-01-31T08:00:00.25Z",
    "running_at_rfc3339nano": "2030-01-31T08:00:30Z",
    "completed_at_rfc3339nano": "2030-01-31T08:00:34.5Z",
}


class HttpError(Exception):
    """Arguments: the HTTP status and the message."""


@dataclass
class Job:
    submission: dict
    problem_type: str
    matrix: np.ndarray
    samples: int
    status: str = "SUBMITTED"
    poll_count: int = 0
    result: dict = field(default_factory=dict)


class QciServer:
    """Use as a context manager, with `environment` set.

    Args:
        ssl_context: A server context, to serve HTTPS.

    Attributes:
        script: The statuses or HTTP error codes of successive polls of a job. The last one repeats.
        paid: False applies the free tier's limit.
        submission_error: An HTTP error to return after a job has been accepted.
        download_failure_count: The number of result requests that fail first.
        transform_solutions: Modifies the list of solutions before it is sent.
        before_response: Called with the handler after a request has taken effect. A true result replaces
            the response.
    """

    def __init__(self, ssl_context=None):
        self.script = ["QUEUED", "RUNNING", "COMPLETED"]
        self.paid = True
        self.submission_error = None
        self.download_failure_count = 0
        self.transform_solutions = lambda solutions: solutions
        self.before_response = lambda handler: False
        self.jobs, self.files, self.results, self.requests = {}, {}, {}, []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.service = self
        if ssl_context:
            self._http.socket = ssl_context.wrap_socket(self._http.socket, server_side=True)
        self.environment = {
            "QCI_API_URL": f"{'https' if ssl_context else 'http'}://127.0.0.1:{self._http.server_port}",
            "QCI_TOKEN": TOKEN,
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, method, path, headers, body):
        with self._lock:
            self.requests.append((method, path, headers))
            if (method, path) == ("POST", "/auth/v1/access-tokens/"):
                return self._create_access_token(body["refresh_token"])
            if headers.get("Authorization") != f"Bearer {ACCESS_TOKEN}":
                raise HttpError(401, "unauthorized")
            for route, action in {
                f"GET {JOBS}/allocations": self._get_allocations,
                f"POST {FILES}": self._create_file,
                rf"PATCH {FILES}/(\w+)/contents/\d+": self._add_part,
                rf"GET {FILES}/(\w+)": self._get_result_metadata,
                rf"GET {FILES}/(\w+)/contents/(\d+)": self._get_result_part,
                f"POST {JOBS}": self._submit_job,
                rf"GET {JOBS}/(\w+)/status": self._get_status,
                rf"GET {JOBS}/(\w+)/metrics/v2": self._get_metrics,
                rf"GET {JOBS}/(\w+)": self._describe_job,
                rf"PATCH {JOBS}/(\w+)": self._cancel_job,
            }.items():
                if match := re.fullmatch(route, f"{method} {path}"):
                    return action(*match.groups(), *([] if method == "GET" else [body]))
            raise HttpError(404, "no such route")

    def _create_access_token(self, token):
        if token != TOKEN:
            raise HttpError(401, f"invalid refresh token {token}")
        return {
            "access_token": ACCESS_TOKEN,
            "expires_at_rfc3339": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}",
            "token_type": "Bearer",
            "organization_id": "0" * 24,
            "user_id": "1" * 24,
        }

    def _get_allocations(self):
        used = 5 * sum(job.status == "COMPLETED" for job in self.jobs.values())
        return {"allocations": {"dirac": {"seconds": 600 - used, "metered": True, "paid": self.paid}}}

    def _create_file(self, body):
        self.files[file_id := secrets.token_hex(12)] = body["file_config"]["polynomial"] | {"data": []}
        return {"file_id": file_id}

    def _add_part(self, file_id, body):
        self.files[file_id]["data"] += body["file_config"]["polynomial"]["data"]
        return {"file_id": file_id}

    def _submit_job(self, body):
        submission = body["job_submission"]
        ((problem_type, problem_config),) = submission["problem_config"].items()
        polynomial = self.files[problem_config["polynomial_file_id"]]
        ((device, settings),) = submission["device_config"].items()
        size, samples = polynomial["num_variables"], settings.get("num_samples", 1)
        if not self.paid and size > 100:
            raise HttpError(400, f"Number of variables '{size}' exceeds the free-tier device limit '100'")
        limit = {"dirac-3_normalized_qudit": 949, "dirac-3_qudit": 949, "dirac-3s": 9980}[device]
        if problem_type == INTEGER_PROBLEM_TYPE:
            if settings["num_levels"] != [2] * size or "sum_constraint" in settings:
                raise HttpError(400, "only binary integer jobs are implemented")
            size = sum(settings["num_levels"])
        if (
            size > limit
            or not 1 <= samples <= 100
            or settings.get("relaxation_schedule", 1) not in range(1, 5)
        ):
            raise HttpError(400, "invalid job")
        self.jobs[job_id := secrets.token_hex(12)] = Job(
            submission, problem_type, parse_polynomial(polynomial), samples
        )
        if self.submission_error:
            raise HttpError(self.submission_error, "gateway timeout")
        return {"job_id": job_id}

    def _get_status(self, job_id):
        job = self._get_job(job_id)
        if job.status not in FINAL_STATUSES:
            entry = self.script[min(job.poll_count, len(self.script) - 1)]
            job.poll_count += 1
            if isinstance(entry, int):
                raise HttpError(entry, f"failed for Bearer {ACCESS_TOKEN}")
            job.status = entry
            if entry == "ERRORED":
                job.result = {"error": "the laser lost its lock"}
            if entry == "COMPLETED":
                job.result = {"file_id": secrets.token_hex(12), "device_usage_s": 5}
                self.results[job.result["file_id"]] = f"{job.problem_type}_results", _sample_solutions(job)
        return {"status": job.status}

    def _describe_job(self, job_id):
        job = self._get_job(job_id)
        outcome = {"job_result": job.result} if job.result else {}
        times = TIMESTAMPS if job.status == "COMPLETED" else dict(list(TIMESTAMPS.items())[:1])
        return {"job_id": job_id, "job_submission": job.submission, "job_status": times, **outcome}

    def _get_metrics(self, job_id):
        job = self._get_job(job_id)
        (device,) = job.submission["device_config"]
        devices = {device: {"samples": {"runtime": [4_200_000_000 // job.samples] * job.samples}}}
        return {"job_id": job_id, "job_metrics": {"time_ns": {"device": devices}}}

    def _cancel_job(self, job_id, _):
        job = self._get_job(job_id)
        if job.status in FINAL_STATUSES:
            raise HttpError(400, "the job has finished")
        job.status = "CANCELLED"
        return {}

    def _get_result_metadata(self, file_id):
        if self.download_failure_count:
            self.download_failure_count -= 1
            raise HttpError(503, "unavailable")
        dates = dict.fromkeys(("upload_date_rfc3339", "last_accessed_rfc3339"), "2030-01-31T08:00:35Z")
        return {
            "file_id": file_id,
            "num_parts": 2,
            "num_bytes": 1,
            "file_config": {self.results[file_id][0]: {}},
        } | dates

    def _get_result_part(self, file_id, number):
        file_type, result = self.results[file_id]
        result = result | {"solutions": self.transform_solutions(result["solutions"])}
        part = {name: rows[:1] if number == "1" else rows[1:] for name, rows in result.items()}
        return {"file_id": file_id, "part_number": int(number), "file_config": {file_type: part}}

    def _get_job(self, job_id):
        if job_id not in self.jobs:
            raise HttpError(404, "no such job")
        return self.jobs[job_id]


def parse_polynomial(polynomial):
    """Each term's coefficient at its indices; row 0 holds the linear terms."""
    size = polynomial["num_variables"]
    matrix = np.zeros((size + 1, size + 1))
    for term in polynomial["data"]:
        first, second = term["idx"]
        if not (0 <= first <= second <= size and 1 + (first > 0) >= polynomial["min_degree"]):
            raise HttpError(400, "invalid term")
        matrix[first, second] += term["val"]
    return matrix


def _sample_solutions(job):
    """Anneal the quantized problem; the first and last samples are random, so results are unsorted."""
    matrix = np.round(job.matrix * RESOLUTION / np.abs(job.matrix).max())
    is_integer = job.problem_type == INTEGER_PROBLEM_TYPE
    problem = (BinaryProblem if is_integer else SimplexProblem)(matrix[1:, 1:], matrix[0, 1:])
    rows = np.array(AnnealSolver(job.samples, 100).sample(problem, 0).weights, dtype=float)
    if len(rows) > 2:
        rows[[0, -1]] = np.random.default_rng(0).dirichlet(np.ones(problem.size), 2)
    units = rows if is_integer else [quantize_weights(row) * RESOLUTION for row in rows]
    merged = Counter(map(tuple, np.round(units).astype(int).tolist()))
    scale = 1 if is_integer else 0.9999973 / RESOLUTION
    solutions = [[round(unit * scale, 7) if unit else 0 for unit in row] for row in merged]
    energies = [np.float32(np.append(1, row) @ job.matrix @ np.append(1, row)).item() for row in solutions]
    return {"solutions": solutions, "energies": energies, "counts": list(merged.values())}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            status, response = 200, self.server.service.answer(self.command, self.path, self.headers, body)
        except HttpError as error:
            status, response = error.args[0], {"message": error.args[1]}
        if self.server.service.before_response(self):
            return
        content = json.dumps(response).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass

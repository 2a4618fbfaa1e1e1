"""A loopback implementation of IBM's runtime API, for tests with the real `QiskitRuntimeService`.

Its one device is a snapshot of ibm_manila, and every shot of every job reads all zeros.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import jwt
import numpy as np
from ibm_quantum_schemas.executor.version_2_0 import models

TOKEN = "loopback-api-key"
ACCESS_TOKEN = jwt.encode({"iat": 0, "exp": 2**32}, None, "none")
DEVICE = "ibm_manila"
INSTANCE = {
    "crn": "crn:v1:bluemix:public:quantum-computing:us-east:a/account:instance::",
    "name": "loopback",
    "plan": "open",
    "tags": [],
    "pricing_type": "free",
}
_SNAPSHOT = files("qiskit_ibm_runtime") / "fake_provider/backends/manila"


class IbmServer(ThreadingHTTPServer):
    """Serves in a thread while used as a context manager.

    Attributes:
        jobs: The submitted request bodies, by job id.
        is_listing_jobs: False hides all jobs from searches by tag.
        rejection_status: An HTTP error to return instead of creating a job.
        before_response: Called with the handler after a request has taken effect. A true result replaces
            the response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.jobs, self.is_listing_jobs, self.rejection_status = {}, True, None
        self.before_response = lambda handler: False
        url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_URL": f"{url}/experimental",
            "IAM_URL": url,
            "no_proxy": "127.0.0.1",
            "USAGE_DATA_OPT_OUT": "True",  # otherwise the client inspects the stack on every request
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def route_request(self, method, url, body):
        """Return the status and content of the response."""
        match method, url.path.split("/")[2:]:
            case "POST", ["token"]:
                return 200, {"access_token": ACCESS_TOKEN}
            case "POST", ["jobs"] if self.rejection_status:
                return self.rejection_status, {"message": f"rejected for {TOKEN} and {ACCESS_TOKEN}"}
            case "POST", ["jobs"]:
                self.jobs[job_id := f"job{len(self.jobs)}"] = json.loads(body)
                return 200, {"id": job_id, "backend": DEVICE}
            case "GET", ["jobs"]:
                (tag,) = parse_qs(url.query)["tags"]
                job_ids = [
                    key for key, job in self.jobs.items() if self.is_listing_jobs and tag in job["tags"]
                ]
                return 200, {"jobs": list(map(_describe_job, job_ids)), "count": len(job_ids)}
            case "GET", ["jobs", job_id]:
                return 200, _describe_job(job_id)
            case "GET", ["jobs", job_id, "results"]:
                return 200, _build_result(self.jobs[job_id]["params"]["quantum_program"])
            case "GET", ["jobs", _, "metrics"]:
                return 200, {"usage": {"status": "complete", "qpu_charge_time_seconds": 4}}
            case "GET", ["backends"]:
                return 200, {"devices": [{"name": DEVICE, "status": {"name": "online"}}]}
            case "GET", ["backends", _, "status"]:
                return 200, {"state": True, "status": "active", "length_queue": 0}
            case "GET", ["backends", _, resource]:
                name = {"configuration": "conf_manila.json", "properties": "props_manila.json"}[resource]
                return 200, json.loads((_SNAPSHOT / name).read_text()) | {"backend_name": DEVICE}
            case "GET", ["instances", "usage"]:
                return 200, {"usage_limit_seconds": 600, "usage_consumed_seconds": 0}
        return 404, {}


def _describe_job(job_id):
    return {"id": job_id, "backend": DEVICE, "program": {"id": "executor"}, "state": {"status": "Completed"}}


def _build_result(program_fields):
    program = models.QuantumProgramModel.model_validate(program_fields)
    items = []
    for circuit, item in zip(program.circuits.to_python(), program.items, strict=True):
        bits = np.zeros(
            (*item.circuit_arguments.to_numpy().shape[:-1], program.shots, circuit.num_clbits), bool
        )
        results = {"meas": models.CompressedTensorModel.from_numpy(bits)}
        items.append(
            models.QuantumProgramResultItemModel(results=results, metadata=models.ItemMetadataModel())
        )
    result = models.QuantumProgramResultModel(
        data=items,
        metadata=models.MetadataModel(chunk_timing=[]),
        passthrough_data=program.passthrough_data,
        semantic_role=program.semantic_role,
    )
    return json.loads(result.model_dump_json())


class _Handler(BaseHTTPRequestHandler):
    def _handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, response = self.server.route_request(self.command, urlsplit(self.path), body)
        if self.server.before_response(self):
            return
        content = json.dumps(response).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = _handle_request

    def log_message(self, *_):
        pass

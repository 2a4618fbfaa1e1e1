"""Run `neal` and `dirac3` as installed by the plain pip route of docs/install.md. Dirac-3 is on loopback."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

# Loaded by path, so that the checkout's qfraud does not shadow the installed one.
QciServer = runpy.run_path(str(Path(__file__).parent.parent / "tests" / "qci_server.py"))["QciServer"]
ARGUMENTS = "solvers --solver neal --solver dirac3 --learner logistic --seeds 1 --json"

with tempfile.TemporaryDirectory() as directory, QciServer() as server:
    result = subprocess.run(
        [sys.executable, "-m", "qfraud", *ARGUMENTS.split()],
        cwd=directory,
        env=os.environ | server.environment | {"XDG_STATE_HOME": directory},
        stdout=subprocess.PIPE,
        check=True,
    )
gaps = {row["name"]: row["gap"] for row in json.loads(result.stdout)["solvers"]}
print(sys.version, {name: version(name) for name in ("dwave-samplers", "qci-client", "distributed")}, gaps)
if not (max(gaps["neal"], gaps["dirac3"]) < 0.01 < gaps["equal"] and len(server.jobs) == 1):
    sys.exit("Expected one Dirac-3 job, a gap below 1% for both solvers, and above 1% for equal weights.")

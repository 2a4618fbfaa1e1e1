"""What the benchmarks share: paired timing, whole-process measurement, peers' venvs and tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent.parent
QFRAUD = (sys.executable, "-m", "qfraud")

# A child's peak memory starts from its parent's, so a small process starts the measured one.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass
class Table:
    """One result of a topic's `run()`; `method` says how its figures were taken."""

    title: str
    method: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def to_markdown(self):
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        grid = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
        return f"## {self.title}\n\n{self.method}\n\n{grid}\n"


def time_call(function, *arguments):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure_median_seconds(functions, repeats=5):
    """Each function's median time after a warm-up. Calls alternate, so drift affects all equally."""
    rounds = [{name: _measure_turn(call) for name, call in functions.items()} for _ in range(repeats + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in functions}


def _measure_turn(function):
    # A short call repeats: OpenMP threads of the last one's library spin on for some milliseconds.
    times, end = [], time.perf_counter() + 0.1
    while time.perf_counter() < end:
        times.append(time_call(function)[0])
    return statistics.median(times)


def measure_process(*command, env=None):
    """Wall seconds and peak MiB of a whole process."""
    wrapped = [sys.executable, "-c", _MEASURE, *map(str, command)]
    process = subprocess.run(wrapped, capture_output=True, text=True, env=os.environ | (env or {}))
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr}")
    seconds, mebibytes = map(float, process.stdout.split())
    return seconds, mebibytes


def prepare_peer_python(name, *requirements):
    """The interpreter of a peer's own venv, which is made on first use."""
    venv = ROOT / ".peers" / name
    python, stamp = venv / "bin" / "python", venv / "installed"
    if not stamp.exists() or stamp.read_text() != " ".join(requirements):
        uv = [sys.executable, "-m", "uv", "--no-config", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", python, *requirements], check=True
        )
        stamp.write_text(" ".join(requirements))
    return python


def run_peer(python, script, *arguments):
    """Run a script of benchmarks/peers and return the JSON on its last line."""
    command = [python, ROOT / "benchmarks" / "peers" / script, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def format_duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return (
                f"{seconds * scale:,.0f} {unit}"
                if seconds * scale >= 100
                else f"{seconds * scale:.3g} {unit}"
            )
    return f"{seconds * 1e6:.3g} µs"


def format_ratio(numerator, denominator):
    ratio = numerator / denominator
    return f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 0.5 else 2}f}x"

"""Scoring a file: time and peak memory as it grows, beside a pandas and XGBoost script."""

import sys
import tempfile
from pathlib import Path

from isal import igzip

from benchmarks import datasets
from benchmarks.harness import QFRAUD, ROOT, Table, format_duration, format_ratio, measure_process

COPIES = (1, 10)
PEER = (sys.executable, ROOT / "benchmarks" / "peers" / "pandas_scoring.py")


def run():
    ulb = datasets.get_path("creditcard.csv.gz")
    table = Table(
        "Scoring ULB once and ten times over",
        "Whole processes, from a plain CSV file to a CSV file, one run each. qfraud scores with default "
        "QBoost and gives every alert its reasons. The script reads the file with pandas, scores it with "
        "reference XGBoost and writes scores alone.",
        ["Command", "Rows", "Time", "Faster than the script", "Peak memory", "Against ULB once"],
    )
    with tempfile.TemporaryDirectory() as name, igzip.open(ulb) as file:
        model, trees, rows, out = (Path(name, part) for part in ("model", "trees.ubj", "rows.csv", "out.csv"))
        header, body = file.readline(), file.read()
        measure_process(*QFRAUD, "qboost", ulb, "--save", model)
        measure_process(*PEER, "train", trees, ulb)
        score = (*QFRAUD, "score", model, rows, "-o", out)
        commands = {
            "pandas + XGBoost script": (*PEER, "score", trees, rows, out.with_stem("peer")),
            "`qfraud score`": score,
            "`qfraud score --top-per-day 100`": (*score, "--top-per-day", 100),
        }
        once = {}
        for copies in COPIES:
            with rows.open("wb") as repeated:
                repeated.writelines([header, *[body] * copies])
            results = {title: measure_process(*command) for title, command in commands.items()}
            script_seconds, _ = next(iter(results.values()))
            count = f"{len(body.splitlines()) * copies:,}"
            for title, (seconds, peak) in results.items():
                growth = f"{peak / once.setdefault(title, peak):.2f}x"
                speed = format_ratio(script_seconds, seconds)
                table.rows.append([title, count, format_duration(seconds), speed, f"{peak:,.0f} MiB", growth])
    yield table

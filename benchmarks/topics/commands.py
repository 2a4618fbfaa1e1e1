"""Every command, from small tables to long and wide ones."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import QFRAUD, ROOT, Table, format_duration, measure_process
from benchmarks.library_calls import CALLS
from benchmarks.synthetic_tables import make_table

# Title -> shape and row count. Each table is also measured with a tenth of its rows.
TABLES = {
    "small": ("narrow", 10_000),
    "long": ("narrow", 2_850_000),
    "wide": ("wide", 285_000),
    "text": ("text", 285_000),
}
PEERS = ROOT / "benchmarks" / "peers"
SCORING_COMMANDS = ("score", "evaluate")


def run():
    header = ["Command", *TABLES]
    commands = Table(
        "Commands",
        "Wall time and peak memory of whole processes on CSV files, one run each, as multiples of a pandas "
        "and reference XGBoost script: a scoring script for `score` and `evaluate`, and otherwise "
        "a training script. The tables are synthetic: small has 10,000 rows of 10 numeric columns, long "
        "2,850,000 of 10, wide 285,000 of 200, and text 285,000 of 6 numeric and 14 text columns with 3 to "
        "20,000 categories. `compare` runs QBoost, logistic regression and its XGBoost reference twice.",
        header,
    )
    growth = Table(
        "Ten times the rows",
        "Each command's time and memory as multiples of its own on a tenth of the rows.",
        header,
    )
    library = Table(
        "Library calls",
        "A process that calls the library on a tenth of the rows, as multiples of the scripts there.",
        header,
    )
    with tempfile.TemporaryDirectory() as directory:
        first_run = measure_first_runs(Path(directory))
        cells = {}
        for shape, row_count in TABLES.values():
            tenth, library_calls = measure_table(Path(directory), shape, row_count // 10, with_library=True)
            full, _ = measure_table(Path(directory), shape, row_count, with_library=False)
            for name, (seconds, mebibytes) in full.items():
                is_script = name.endswith("script")
                cell = (
                    f"{format_duration(seconds)}, {mebibytes:,.0f} MiB"
                    if is_script
                    else format_multiples(full[name], full[get_script_name(name)])
                )
                cells.setdefault((0, name), []).append(cell)
                cells.setdefault((1, name), []).append(format_multiples(full[name], tenth[name]))
            for name, usage in library_calls.items():
                cells.setdefault((2, name), []).append(format_multiples(usage, tenth[get_script_name(name)]))
    tables = [commands, growth, library]
    for (index, name), row in cells.items():
        tables[index].rows.append([name if name.endswith("script") else f"`{name}`", *row])
    return [*tables, first_run]


def get_script_name(command):
    return "Scoring script" if command in SCORING_COMMANDS else "Training script"


def format_multiples(usage, reference):
    return ", ".join(
        f"{value / reference_value:.2f}" for value, reference_value in zip(usage, reference, strict=True)
    )


def measure_table(directory, shape, row_count, with_library):
    """Name -> (seconds, MiB), for the scripts and commands, and for the library calls."""
    path, new_path, model, peer_model = (
        directory / name for name in ("rows.csv", "new.csv", "model", "peer.ubj")
    )
    table = make_table(shape, 2 * row_count)
    table[:row_count].write_csv(path)
    table[row_count:].write_csv(new_path)
    # Scoring time does not depend on the number of training rows, but XGBoost refuses unseen categories.
    peer_rows = table[row_count:] if shape == "text" else table[:28_500]
    peer_rows.write_csv(directory / "peer.csv")
    del table, peer_rows
    scoring_script = (sys.executable, PEERS / "pandas_scoring.py")
    measure_process(*scoring_script, "train", peer_model, directory / "peer.csv")
    usage = {
        "Training script": measure_process(sys.executable, PEERS / "pandas_training.py", path, "is_fraud"),
        "Scoring script": measure_process(
            *scoring_script, "score", peer_model, new_path, directory / "peer.csv"
        ),
    }
    arguments = {
        "data check": [path],
        "qboost": [path, "--save", model],
        "score": [model, new_path, "-o", directory / "scores.csv"],
        "evaluate": [model, new_path],
        "export": [model, "-o", directory / "model.sql", "--dialect", "duckdb", "--table", "rows"],
        **{name: [path] for name in ("qsvm", "ensemble", "solvers", "select", "audit")},
        "compare": [path, "--models", "qboost,logistic", "--repeats", 2],
    }
    usage |= {name: measure_process(*QFRAUD, *name.split(), *rest) for name, rest in arguments.items()}
    library_usage = {
        name: measure_process(
            sys.executable,
            "-m",
            "benchmarks.library_calls",
            name,
            new_path if name in SCORING_COMMANDS else path,
            model,
        )
        for name in CALLS
        if with_library
    }
    return usage, library_usage


def measure_first_runs(directory):
    table = Table(
        "First run",
        "Each command on the bundled sample, with an empty numba cache and then again.",
        ["Command", "First run", "Second run", "Compilation"],
    )
    for name in ("qboost", "qsvm", "ensemble"):
        environment = {"NUMBA_CACHE_DIR": str(directory / f"cache-{name}")}
        first, second = (measure_process(*QFRAUD, name, env=environment)[0] for _ in range(2))
        table.rows.append(
            [f"`{name}`", format_duration(first), format_duration(second), format_duration(first - second)]
        )
    make_table("text", 1_000).write_csv(directory / "rows.csv")
    for name in ("ensemble", "solvers", "select", "audit"):  # fills the default cache
        measure_process(*QFRAUD, name, directory / "rows.csv")
    return table

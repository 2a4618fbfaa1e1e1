"""The entry point of the reproductions: data loading and dispatch by the paper's name."""

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from qfraud.data import Columns, Dataset, load_dataset
from qfraud.data.download import ULB
from qfraud.data.synthetic import generate_paper_dataset
from qfraud.errors import InputError
from qfraud.qkernel.backends.base import Backend
from qfraud.qkernel.backends.registry import resolve_backend
from qfraud.reproductions.constants import PAPERS
from qfraud.reproductions.results import Reproduction
from qfraud.reproductions.trials import ReproductionConfig
from qfraud.solvers.constants import DEVICE_LIMITS
from qfraud.solvers.dispatch import SolverLike, as_solver
from qfraud.utils.progress import track_step
from qfraud.utils.validation import check_choice, check_number

FETCHED_ULB_PATH = Path("data/creditcard.csv")
DEFAULT_REPEAT_COUNT, QUICK_REPEAT_COUNT = 5, 2
MIN_CLASS_SIZE = 100
_PAPER_DATA = "the paper's data"


def reproduce(
    name: str,
    source: Any = None,
    columns: Columns | None = None,
    *,
    quick: bool = False,
    repeats: int | None = None,
    seed: int = 0,
    solver: SolverLike | None = None,
    max_learners: int | None = None,
    consent: bool = False,
    backend: str | Backend | None = None,
    budget: float | None = None,
) -> Reproduction:
    """Run a paper's experiments.

    Args:
        name: "qboost-dirac3", "qsvm-benchmark", "mixed" or "audit".
        source: A labeled file or frame. None selects the ULB file that `qfraud data fetch` saved, or else
            (and always if `quick`) the bundled sample. "audit" generates its own data.
        columns: The roles of the columns of `source`.
        quick: Use small sizes, as a smoke test whose figures are not representative.
        repeats: The number of repeats of each experiment; by default 5, or 2 if `quick`.
        seed: Repeat `r` uses `seed + r`.
        solver: For "qboost-dirac3": the solver of every QBoost fit; by default "exact".
        max_learners: For "qboost-dirac3": the maximum number of learners; by default Dirac-3's limit.
        consent: Whether a paid solver may submit its jobs.
        backend: For the other papers: the backend of the device experiment. By default that is a noisy
            simulation of the paper's device, or is not run if the paper names none.
        budget: Seconds of device time for all fits on an IBM backend.

    Returns:
        The published and reproduced figures, and the data of the plots.

    Raises:
        InputError: If a parameter is invalid or does not apply to the paper, a class has too few rows, or
            paid work lacks `consent` or `budget`.
    """
    check_choice("The paper", name, PAPERS)
    repeats = (QUICK_REPEAT_COUNT if quick else DEFAULT_REPEAT_COUNT) if repeats is None else repeats
    check_number("repeats", repeats, 2, 1000, integer=True)
    check_number("seed", seed, 0, 2**31 - 1, integer=True)
    is_qboost = name == "qboost-dirac3"
    unused = (
        {"backend": backend, "budget": budget}
        if is_qboost
        else {"solver": solver, "max_learners": max_learners}
    )
    for parameter, value in unused.items():
        if value is not None:
            raise InputError(f"`{parameter}` does not apply to the paper {name}.")
    solver, device = as_solver(solver or "exact"), resolve_backend(backend or "statevector")
    with track_step("Reading"):
        dataset, source_description = _load_paper_data(name, source, columns, quick)
    paper = importlib.import_module(f"qfraud.reproductions.{name.replace('-', '_')}")
    seeds, max_learners = range(seed, seed + repeats), max_learners or DEVICE_LIMITS["dirac-3"]
    config = ReproductionConfig(dataset, seeds, quick, solver, max_learners, consent, backend, budget)
    sections, charts = paper.run_experiments(config)
    data = {
        "rows": dataset.source_row_count,
        "positives": dataset.source_fraud_count,
        "features": dataset.features.columns,
    }
    run = {
        "repeats": repeats,
        "seed": seed,
        "quick": quick,
        "solver": solver.name if is_qboost else None,
        "backend": backend and str(backend),
        "hardware": solver.paid or (device is not None and device.paid),
    }
    return Reproduction(name, PAPERS[name], data | source_description, run, sections, charts)


def _load_paper_data(
    name: str, source: Any, columns: Columns | None, quick: bool
) -> tuple[Dataset, dict[str, Any]]:
    """Load the deduplicated rows, with a description of their relation to the paper's data."""
    if name == "audit":
        if source is not None or (columns or Columns()) != Columns():
            raise InputError(
                "The audit paper generates its own data, so it takes no file and no column option."
            )
        dataset = load_dataset(generate_paper_dataset(), Columns(ids=("transaction_id",)))
        return dataset, {
            "source": "the paper's synthetic set",
            "stand_in": False,
            "relation": _PAPER_DATA,
        }
    if source is None and not quick and FETCHED_ULB_PATH.is_file():
        source = FETCHED_ULB_PATH
    dataset = load_dataset(source, columns)
    dataset = dataset.take(dataset.duplicate_of == np.arange(len(dataset)))
    if (minority_size := np.bincount(dataset.is_fraud, dataset.weight > 0).min()) < MIN_CLASS_SIZE:
        raise InputError(
            f"The rarer class has {minority_size:,.0f} distinct rows; these experiments require "
            f"{MIN_CLASS_SIZE}. Give a larger file, or none for the bundled sample."
        )
    return dataset, _describe_source(name, source, dataset)


def _describe_source(name: str, source: Any, dataset: Dataset) -> dict[str, Any]:
    """Name the source, and state whether it is the paper's data or a substitute."""
    is_ulb = (dataset.source_row_count, dataset.source_fraud_count) == (ULB.row_count, ULB.fraud_count)
    if name == "mixed":
        relation = "a stand-in, since the paper's 2.4 million card payments are private"
    elif source is None:
        relation = (
            "a stand-in for the paper's ULB file: all its frauds and a weighted sample of the rest. "
            "`qfraud data fetch ulb` gets the whole file"
        )
    else:
        relation = _PAPER_DATA if is_ulb else "a stand-in for the paper's ULB file"
    if isinstance(source, str | os.PathLike):
        source_name = Path(source).resolve().name
    else:
        source_name = "the bundled ULB sample" if source is None else "the table given"
    return {"source": source_name, "stand_in": relation != _PAPER_DATA, "relation": relation}

"""The disagreement ensemble on the full ULB file."""

import pandas as pd

from benchmarks import datasets
from benchmarks.harness import Table
from benchmarks.topics.ensemble import measure_ensemble
from benchmarks.xgboost_references import Trials, run_xgboost_trials
from qfraud import DisagreementEnsemble
from qfraud.ensemble.constants import DEFAULT_MEMBERS


def run():
    results = pd.DataFrame(
        measure_ensemble(DisagreementEnsemble(random_state=seed), *datasets.split_table("ulb", seed))
        for seed in range(datasets.SPLIT_COUNTS["ulb"])
    )
    reference = run_xgboost_trials("ulb", "tuned")
    yield Table(
        "Detection",
        "Mean test AP over ten splits, with default settings, and paired differences with 95% intervals.",
        ["Model", "AP", "Against tuned XGBoost"],
        [
            [
                name,
                f"{results[name].mean():.4f}",
                Trials(results[name].to_numpy()).format_difference(reference),
            ]
            for name in (*DEFAULT_MEMBERS, "blend", "ensemble")
        ],
    )

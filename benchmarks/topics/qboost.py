"""QBoost: detection and speed."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import (
    QFRAUD,
    ROOT,
    Table,
    format_duration,
    format_ratio,
    measure_median_seconds,
    measure_process,
    prepare_peer_python,
    run_peer,
)
from benchmarks.xgboost_references import Trials, make_xgboost, run_trials, run_xgboost_trials
from qfraud import QBoostClassifier

SUBSAMPLE_ROW_COUNT = 6_000  # QBoost's sample size per class
EBM_SPLIT_COUNT = 1


def run():
    QBoostClassifier().fit(*datasets.load_table("bank"))  # compilation is timed in `benchmark_command`
    with tempfile.TemporaryDirectory() as directory:
        yield benchmark_ulb(Path(directory))
        yield benchmark_categorical_tables()
        yield benchmark_scoring()
        yield benchmark_published_method(Path(directory))
        yield benchmark_command(Path(directory))


def run_qboost_trials(name, **params):
    return run_trials(name, lambda X, y, seed: QBoostClassifier(random_state=seed, **params).fit(X, y))


def fit_on_subsample(X, y, seed):
    probability = np.where(y == 1, 1, SUBSAMPLE_ROW_COUNT / np.sum(y == 0))
    is_sampled = np.random.default_rng(seed).random(len(y)) < probability
    return make_xgboost("reference", seed).fit(
        X[is_sampled], y[is_sampled], sample_weight=1 / probability[is_sampled]
    )


def benchmark_ulb(directory):
    python = prepare_peer_python("boosters", "interpret-core", "lightgbm", "pandas", "scikit-learn")
    splits = [directory / f"{seed}.npz" for seed in range(datasets.SPLIT_COUNTS["ulb"])]
    for seed, path in enumerate(splits):
        np.savez(path, *datasets.split_table("ulb", seed))

    def run_peer_trials(name, paths):
        return Trials(*np.array(run_peer(python, "boosters.py", name, *paths)).T)

    reference, tuned = run_xgboost_trials("ulb", "reference"), run_xgboost_trials("ulb", "tuned")
    models = {
        "**QBoost**": run_qboost_trials("ulb"),
        "Reference XGBoost": reference,
        "Tuned XGBoost": tuned,
        f"Reference XGBoost on all frauds and {SUBSAMPLE_ROW_COUNT:,} weighted rows": run_trials(
            "ulb", fit_on_subsample
        ),
        "LightGBM, 200 trees": run_peer_trials("lightgbm", splits),
        "EBM, 2 outer bags, first split": run_peer_trials("ebm", splits[:EBM_SPLIT_COUNT]),
        "QBoost, published recipe, logistic learners": run_qboost_trials("ulb", learner="logistic"),
    }
    return Table(
        "ULB",
        "Ten splits; mean test AP, paired differences with 95% intervals, and the median fit.",
        ["Model", "AP", "Against reference XGBoost", "Against tuned", "Fit", "Speed against reference"],
        [
            [
                title,
                f"{result.ap.mean():.4f}",
                *("" if result is other else result.format_difference(other) for other in (reference, tuned)),
                format_duration(np.median(result.seconds)),
                format_ratio(np.median(reference.seconds), np.median(result.seconds)),
            ]
            for title, result in models.items()
        ],
    )


def benchmark_categorical_tables():
    table = Table(
        "Tables with text columns",
        "Five splits. QBoost reads the text itself; XGBoost gets it one-hot encoded, outside the timing.",
        ["Data", "QBoost AP", "400-tree XGBoost AP", "Difference", "QBoost fit", "XGBoost fit"],
    )
    for name in ("vehicle", "bank"):
        results = qboost_result, peer_result = run_qboost_trials(name), run_xgboost_trials(name, "400-tree")
        table.rows.append(
            [
                datasets.TITLES[name],
                *(f"{result.ap.mean():.4f}" for result in results),
                qboost_result.format_difference(peer_result),
                *(format_duration(np.median(result.seconds)) for result in results),
            ]
        )
    return table


def benchmark_scoring():
    table = Table(
        "Scoring",
        "`predict_proba` on ULB's test rows, medians of alternating calls.",
        ["Input", "QBoost", "Reference XGBoost", "Faster"],
    )
    X, X_test, y, _ = datasets.split_table("ulb", 0)
    for kind, training, test in (("array", X.to_numpy(), X_test.to_numpy()), ("pandas frame", X, X_test)):
        models = [model.fit(training, y) for model in (QBoostClassifier(), make_xgboost("reference"))]
        for count, rows in ((f"{len(test):,} rows", test), ("One row", test[:1].copy())):
            calls = {id(model): lambda model=model, rows=rows: model.predict_proba(rows) for model in models}
            qboost_result, peer_result = measure_median_seconds(calls).values()
            table.rows.append(
                [
                    f"{count}, {kind}",
                    format_duration(qboost_result),
                    format_duration(peer_result),
                    format_ratio(peer_result, qboost_result),
                ]
            )
    return table


def benchmark_published_method(directory):
    python = prepare_peer_python("eqc-models", "eqc-models==0.22.1")
    table = Table(
        "The published recipe",
        "Logistic learners on all singles and pairs of standardized ULB rows. eqc-models 0.22.1 runs "
        "`get_hamiltonian` on its process pool. qfraud's time is the whole `fit`, which also solves for the "
        "weights and refits on three folds to calibrate.",
        ["Rows", "Learners", "qfraud", "eqc-models", "Faster"],
    )
    X, _, y, _ = datasets.split_table("ulb", 0)
    X, frauds_first = ((X - X.mean()) / X.std()).to_numpy(), np.argsort(-y, kind="stable")
    model = QBoostClassifier(learner="logistic", undersample=None, max_learners=1000)
    for rows in (np.sort(frauds_first[:count]) for count in (3_000, len(y))):
        np.savez(directory / "rows.npz", X[rows], y[rows])
        eqc = run_peer(python, "eqc_hamiltonian.py", directory / "rows.npz")
        (qboost_result,) = measure_median_seconds(
            {"fit": lambda rows=rows: model.fit(X[rows], y[rows])}, repeats=1
        ).values()
        learners = f"{model.problem_.size} and {eqc['learners']}"
        table.rows.append(
            [
                f"{len(rows):,}",
                learners,
                format_duration(qboost_result),
                format_duration(eqc["seconds"]),
                format_ratio(eqc["seconds"], qboost_result),
            ]
        )
    return table


def benchmark_command(directory):
    ulb = datasets.get_path("creditcard.csv.gz")
    script = (QFRAUD[0], ROOT / "benchmarks" / "peers" / "pandas_training.py", ulb, "Class")
    command, cache = (*QFRAUD, "qboost", ulb), {"NUMBA_CACHE_DIR": str(directory / "numba")}
    first = measure_process(*command, env=cache)
    runs = [(measure_process(*script), measure_process(*command, env=cache)) for _ in range(3)]
    peer_result, qboost_result = np.median(runs, axis=0)
    results = {
        "pandas + reference XGBoost script": peer_result,
        "`qfraud qboost`": qboost_result,
        "`qfraud qboost`, first run, which compiles": first,
    }
    return Table(
        "The whole command",
        "From ULB's gzipped CSV file to printed metrics, start-up included; medians of three runs.",
        ["Command", "Time", "Speed against the script", "Peak memory"],
        [
            [title, format_duration(seconds), format_ratio(peer_result[0], seconds), f"{peak:,.0f} MiB"]
            for title, (seconds, peak) in results.items()
        ],
    )

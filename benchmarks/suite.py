"""The suite of 14 imbalanced tables: its protocol, and the measurement of any model and of the peers."""

import os
import time
from functools import cache

import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

from benchmarks import datasets
from benchmarks.harness import prepare_peer_python, run_peer

SEEDS = (0, 1, 2)
PEERS = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}
# CatBoost takes minutes per seed. With QFRAUD_ALL_PEER_SEEDS=1 the peers run on every seed.
PEER_SEEDS = SEEDS if os.environ.get("QFRAUD_ALL_PEER_SEEDS") else SEEDS[:1]
_SCORING_REPEAT_COUNT = 3


def iterate_splits(seeds=SEEDS):
    """Yield (table name, seed, X_train, X_test, y_train, y_test) for each stratified 75/25 split."""
    for path in sorted(datasets.get_path("suite").glob("*.parquet")):
        features = pd.read_parquet(path)
        labels = features.pop("label").to_numpy()
        for seed in seeds:
            yield (
                path.stem,
                seed,
                *train_test_split(features, labels, test_size=0.25, stratify=labels, random_state=seed),
            )


def measure_fit(model, X_train, X_test, y_train, y_test):
    """Fit a classifier; return its test AP, and the CPU seconds of its fit and fastest scoring call."""
    start = time.process_time()
    model.fit(X_train, y_train)
    fit_seconds, scoring_seconds = time.process_time() - start, []
    for _ in range(_SCORING_REPEAT_COUNT):
        start = time.process_time()
        scores = model.predict_proba(X_test)[:, 1]
        scoring_seconds.append(time.process_time() - start)
    return {"ap": average_precision_score(y_test, scores), "fit": fit_seconds, "score": min(scoring_seconds)}


def measure_model(make_model, seeds=SEEDS):
    """Apply `measure_fit` to `make_model()` on each split; return a frame indexed by table and seed."""
    results = {
        (name, seed): measure_fit(make_model(), *split) for name, seed, *split in iterate_splits(seeds)
    }
    return pd.DataFrame.from_dict(results, orient="index").rename_axis(["dataset", "seed"])


@cache
def measure_peer(name):
    """Run a peer on `PEER_SEEDS`, in its own environment; return a frame like that of `measure_model`."""
    python = prepare_peer_python(
        "suite", "catboost", "lightgbm", "xgboost-cpu", "pandas", "pyarrow", "scikit-learn"
    )
    return pd.DataFrame(run_peer(python, "suite_boosters.py", name)).set_index(["dataset", "seed"])


def get_peer_ap(name):
    """Return a peer's AP by table and seed: measured if it runs on every seed, else as the suite records."""
    if PEER_SEEDS == SEEDS:
        return measure_peer(name)["ap"]
    return pd.read_csv(datasets.get_path("suite") / "peers.csv", index_col=["dataset", "seed"])[name]

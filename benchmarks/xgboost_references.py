"""The XGBoost settings that qfraud is measured against, and trials on the protocols' splits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.metrics import average_precision_score
from xgboost import XGBClassifier

from benchmarks import datasets
from benchmarks.harness import time_call
from qfraud.evaluation.intervals import estimate_mean

_LARGE_MODEL = {"n_estimators": 400, "max_depth": 5, "subsample": 0.8, "colsample_bytree": 0.5}
_SETTINGS = {
    "reference": {"n_estimators": 200, "max_depth": 6},
    "400-tree": _LARGE_MODEL,
    "tuned": _LARGE_MODEL | {"scale_pos_weight": 10},
}


@dataclass(frozen=True)
class Trials:
    """One model's test AP and fit time on each split."""

    ap: np.ndarray
    seconds: np.ndarray | None = None

    def format_difference(self, other):
        """The paired difference in AP, on the splits that both ran, with its 95% interval."""
        estimate = estimate_mean(self.ap - other.ap[: len(self.ap)], 0.25)
        return f"{estimate.mean:+.4f}" + (
            f" ({estimate.low:+.3f} to {estimate.high:+.3f})" if len(self.ap) > 2 else ""
        )


def make_xgboost(settings, seed=0):
    return XGBClassifier(learning_rate=0.05, random_state=seed, **_SETTINGS[settings])


def run_trials(name, fit, one_hot=False):
    """Run `fit(X, y, seed)`, which returns a fitted classifier, on each split of a data set."""
    results = []
    for seed in range(datasets.SPLIT_COUNTS[name]):
        X, X_test, y, y_test = datasets.split_table(name, seed, one_hot)
        seconds, model = time_call(fit, X, y, seed)
        results.append((average_precision_score(y_test, model.predict_proba(X_test)[:, 1]), seconds))
    return Trials(*np.array(results).T)


@cache
def run_xgboost_trials(name, settings):
    return run_trials(name, lambda X, y, seed: make_xgboost(settings, seed).fit(X, y), one_hot=True)

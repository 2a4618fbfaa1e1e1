"""Fit LightGBM or InterpretML's EBM on saved splits; print each split's test AP and fit time."""

import json
import sys
import time

import numpy as np
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score

MODELS = {
    # Without XGBoost's minimum hessian and L2 penalty, LightGBM diverges at 0.17% fraud.
    "lightgbm": lambda: LGBMClassifier(
        n_estimators=200, learning_rate=0.05, min_child_weight=1, reg_lambda=1, verbose=-1
    ),
    "ebm": lambda: ExplainableBoostingClassifier(outer_bags=2, n_jobs=-1),
}

results = []
for path in sys.argv[2:]:
    X, X_test, y, y_test = np.load(path).values()
    start = time.perf_counter()
    model = MODELS[sys.argv[1]]().fit(X, y)
    seconds = time.perf_counter() - start
    results.append((average_precision_score(y_test, model.predict_proba(X_test)[:, 1]), seconds))
print(json.dumps(results))

"""Baseline names. This module imports no numeric library, so `--help` can list them."""

BASELINE_NAMES = ("xgboost", "forest", "logistic", "svm-rbf", "svm-linear", "svm-poly")

"""Model names. This module imports no numeric library, so `--help` can list them."""

from qfraud.baselines.constants import BASELINE_NAMES

MEMBER_NAMES = ("qboost", "qsvm", *BASELINE_NAMES, "xgboost-search", "rules")
MODEL_NAMES = (*MEMBER_NAMES, "ensemble")
DEFAULT_MEMBERS = ("qboost", "qsvm", "xgboost")
META_NAMES = ("gating", "logistic", "svm")

"""QBoost: weak classifiers on features and pairs, weighted by one quadratic problem."""

from qfraud.qboost.classifier import QBoostClassifier

__all__ = ["QBoostClassifier"]

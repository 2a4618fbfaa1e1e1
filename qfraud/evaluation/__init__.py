"""Metrics, thresholds, experiments, model comparison, attributions and drift.

`metrics` and `thresholds` take arrays only, so any layer may import them.
"""

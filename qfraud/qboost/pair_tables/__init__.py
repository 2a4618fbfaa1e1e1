"""Boosted lookup tables over pairs of axes: QBoost's default weak learners."""

"""Derived features and bins: their declarative expressions, evaluation and selection."""

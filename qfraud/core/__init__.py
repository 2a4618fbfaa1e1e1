"""The base classes of the estimators, and what they share."""

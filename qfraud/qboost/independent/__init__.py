"""Independently fitted weak learners: the published QBoost method."""

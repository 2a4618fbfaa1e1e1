"""Tests of the local solvers."""

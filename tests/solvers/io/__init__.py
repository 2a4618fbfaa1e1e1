"""Tests of problem files."""

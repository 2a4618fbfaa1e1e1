"""Tests of solver comparisons."""

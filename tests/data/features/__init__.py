"""Tests of transaction features."""

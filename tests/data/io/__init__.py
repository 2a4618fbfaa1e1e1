"""Tests of table readers and writers."""

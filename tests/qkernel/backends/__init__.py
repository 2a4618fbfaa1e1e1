"""Tests of qfraud.qkernel.backends."""

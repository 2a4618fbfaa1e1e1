"""Tests of qfraud.qkernel.kernels."""

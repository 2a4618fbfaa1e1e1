"""Tests of qfraud.qkernel.svm."""

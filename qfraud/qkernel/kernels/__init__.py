"""Kernel functions and Gram matrix diagnostics."""

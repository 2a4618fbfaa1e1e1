"""Solvers that encode a problem as a QUBO for a dimod sampler."""

"""Statevector and Pauli-basis simulators."""

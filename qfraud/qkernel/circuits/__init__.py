"""Feature maps, and their conversion to and from Qiskit circuits."""

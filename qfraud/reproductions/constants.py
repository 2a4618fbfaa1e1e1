"""The names and titles of the papers. `--help` imports this module, so it must not load NumPy."""

# Each is implemented by the function `run_experiments` of the module with that name.
PAPERS = {
    "qboost-dirac3": "Fraud Detection using QCi's Dirac-3 (Quantum Computing Inc.)",
    "qsvm-benchmark": "Benchmarking Quantum Kernel SVMs for Credit Card Fraud Detection (Arora et al.)",
    "mixed": "Mixed Quantum-Classical Method for Fraud Detection (Grossi et al., 2022)",
    "audit": "Quantum Machine Learning for Financial Audit and Fraud Detection (a case study of Deloitte)",
}

"""Limits and parameter choices of `QSVMClassifier`, importable without a numeric library."""

MAX_QUBITS = 20
DEFAULT_QUBITS = 8
DEFAULT_AUTO_QUBITS = 5  # two of its inputs summarize all columns
QSVM_CHOICES = {
    "kernel": ("fidelity", "projected", "rbf"),
    "reduction": ("auto", "trees", "mutual_information", "pca", "famd"),
    "categories": ("rate", "top"),
    "scaling": ("robust", "standard", "minmax"),
    "sampling": ("hard", "balanced", "random"),
    "loss": ("smooth", "hinge"),
}

"""The kernel SVM classifier and its preprocessing."""

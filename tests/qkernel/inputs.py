import numpy as np


def make_angles(row_count, column_count, seed=0, max_angle=1.0):
    """Draw seeded, uniform kernel inputs."""
    return np.random.default_rng(seed).uniform(-max_angle, max_angle, (row_count, column_count))

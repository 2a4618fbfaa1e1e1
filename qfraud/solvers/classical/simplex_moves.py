"""Compiled kernels on the simplex. A move transfers weight between two variables, so it stays feasible."""

import numpy as np
from numba import float64, int64

from qfraud.utils.jit import compile_inline, compile_loop, make_array_type

_MATRIX, _VECTOR = make_array_type("float64", 2), make_array_type("float64", 1)
_STATE = make_array_type("float64", 1, writable=True)


@compile_inline
def _transfer_weight(
    J: np.ndarray, weights: np.ndarray, gradient: np.ndarray, i: int, j: int, amount: float
) -> None:
    """Transfer `amount` from variable `i` to variable `j`, and update the gradient."""
    weights[i] -= amount
    weights[j] += amount
    for k in range(len(weights)):
        gradient[k] += 2 * amount * (J[j, k] - J[i, k])


@compile_loop(_MATRIX, _VECTOR, _STATE, _STATE, int64, _VECTOR, int64, fast=True)
def run_sweeps(
    J: np.ndarray,
    diagonal: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    max_support_size: int,
    temperatures: np.ndarray,
    seed: int,
) -> None:
    """Run one sweep per temperature, and restore the best state at the end of any sweep.

    Args:
        J: The quadratic coefficients.
        diagonal: A contiguous copy of the diagonal of `J`.
        weights: A feasible solution; updated in place.
        gradient: The objective's gradient at `weights`; updated in place.
        max_support_size: The maximum number of nonzero weights.
        temperatures: One temperature per sweep.
        seed: The random seed.
    """
    size, state = len(weights), np.uint64(seed)
    support, position, count = np.empty(size, np.int64), np.empty(size, np.int64), 0
    for k in range(size):
        if weights[k] > 0:
            support[count], position[k] = k, count
            count += 1
    best_weights, best_gradient, energy, minimum = weights.copy(), gradient.copy(), 0.0, np.inf
    for temperature in temperatures:
        for _ in range(size):
            # SplitMix64, split into the four random numbers of a move.
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            draw = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))
            i = support[((draw & 0xFFFFF) * count) >> 20]
            second, kind = (draw >> 20) & 0xFFFFF, (draw >> 40) & 7
            uniform = ((draw >> 43) + 0.5) / 2**20
            j = support[(second * count) >> 20] if kind == 0 else (second * size) >> 20
            if i == j:
                continue
            slope, curvature = gradient[j] - gradient[i], diagonal[i] + diagonal[j] - 2 * J[i, j]
            amount = weights[i]
            if curvature > 0 and (weights[j] > 0 or (count < max_support_size and kind > 1)):
                # Heat bath: the optimal amount plus thermal noise.
                amount = -slope / (2 * curvature) + (2 * uniform - 1) * np.sqrt(1.5 * temperature / curvature)
                if amount < 0:
                    i, j, slope, amount = j, i, -slope, -amount
                amount = min(amount, weights[i])
                if amount <= 0:
                    continue
            else:
                delta = amount * (slope + amount * curvature)
                if delta > 14 * temperature or delta > -temperature * np.log(uniform):
                    continue
            energy += amount * (slope + amount * curvature)
            if weights[j] == 0:
                support[count], position[j] = j, count
                count += 1
            _transfer_weight(J, weights, gradient, i, j, amount)
            if weights[i] == 0:
                count -= 1
                support[position[i]] = support[count]
                position[support[count]] = position[i]
        if energy < minimum:
            minimum = energy
            for k in range(size):
                best_weights[k], best_gradient[k] = weights[k], gradient[k]
    for k in range(size):
        weights[k], gradient[k] = best_weights[k], best_gradient[k]


@compile_loop(_MATRIX, _VECTOR, _STATE, _STATE, int64, float64, int64, fast=True)
def descend(
    J: np.ndarray,
    diagonal: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    max_support_size: int,
    min_gain: float,
    max_step_count: int,
) -> bool:
    """Repeat the best transfer to the variable with the lowest gradient.

    Args:
        J: The quadratic coefficients.
        diagonal: A contiguous copy of the diagonal of `J`.
        weights: A feasible solution; updated in place.
        gradient: The objective's gradient at `weights`; updated in place.
        max_support_size: The maximum number of nonzero weights.
        min_gain: The decrease of the objective below which the descent has converged.
        max_step_count: The maximum number of transfers.

    Returns:
        Whether the descent converged.
    """
    for _ in range(max_step_count):
        count = 0
        for k in range(len(weights)):
            count += weights[k] > 0
        j, minimum = 0, np.inf
        for k in range(len(weights)):
            if gradient[k] < minimum and (count < max_support_size or weights[k] > 0):
                j, minimum = k, gradient[k]
        i, best_gain, best_amount = j, 0.0, 0.0
        for k in range(len(weights)):
            if weights[k] > 0:
                slope, curvature = gradient[k] - minimum, diagonal[k] + diagonal[j] - 2 * J[j, k]
                amount = weights[k] if slope >= 2 * curvature * weights[k] else slope / (2 * curvature)
                gain = amount * (slope - amount * curvature)
                if gain > best_gain:
                    i, best_gain, best_amount = k, gain, amount
        if best_gain <= min_gain:
            return True
        _transfer_weight(J, weights, gradient, i, j, best_amount)
    return False

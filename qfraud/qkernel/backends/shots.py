"""An ideal device: exact probabilities estimated from a finite number of shots."""

import hashlib
from collections.abc import Callable
from typing import override

import numpy as np

from qfraud.parallel import map_in_threads, split_range
from qfraud.qkernel.backends.base import Backend, SamplingOptions
from qfraud.qkernel.circuits.feature_maps import FeatureMap
from qfraud.qkernel.simulation.fidelities import compute_fidelities

_BLOCK_ROW_COUNT = 256


class ShotBackend(Backend):
    """A backend whose only error is shot noise."""

    has_device_noise = False

    @override
    def measure(
        self, feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None, sampling: SamplingOptions
    ) -> np.ndarray:
        return sample_frequencies(compute_fidelities(feature_map, left, right), left, right, sampling)


def sample_frequencies(
    probabilities: np.ndarray, left: np.ndarray, right: np.ndarray | None, sampling: SamplingOptions
) -> np.ndarray:
    """Replace probabilities by binomial frequencies, in place.

    Args:
        probabilities: Probability of the all-zeros outcome for each entry.
        left: Inputs of the matrix's rows.
        right: Inputs of its columns; None for a training matrix.
        sampling: Supplies `shots` and `seed`.

    Returns:
        `probabilities`, overwritten.
    """

    def draw_entries(generator: np.random.Generator, index: tuple[int, slice]) -> None:
        # The last bits depend on the batch; rounding keeps them from changing the draw.
        successes = generator.binomial(sampling.shots, probabilities[index].round(9))
        probabilities[index] = successes / sampling.shots

    draw_per_row(draw_entries, left, right, sampling.seed)
    return probabilities


def draw_per_row(
    draw_entries: Callable[[np.random.Generator, tuple[int, slice]], None],
    left: np.ndarray,
    right: np.ndarray | None,
    seed: int,
) -> None:
    """Run a random draw for each matrix row, seeded by the row's values and not by its index.

    Args:
        draw_entries: Called with a generator and the index of the row's entries.
        left: Inputs of the matrix's rows.
        right: Inputs of its columns; None restricts the entries to the upper triangle.
        seed: Base seed.
    """
    key = hashlib.blake2b(f"{seed} ".encode() + (b"" if right is None else right.tobytes())).digest()

    def draw_block(block: slice) -> None:
        generator = np.random.default_rng(0)
        state = generator.bit_generator.state
        for row_index in range(block.start, block.stop):
            digest = hashlib.blake2b(left[row_index].tobytes(), key=key, digest_size=16).digest()
            state["state"]["state"] = int.from_bytes(digest)
            generator.bit_generator.state = state
            draw_entries(generator, (row_index, slice(row_index if right is None else 0, None)))

    map_in_threads(draw_block, split_range(len(left), _BLOCK_ROW_COUNT))

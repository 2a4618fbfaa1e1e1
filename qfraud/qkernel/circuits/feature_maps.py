"""Feature maps as gate lists, the single definition for the simulators and the Qiskit circuit."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, NamedTuple, override

from qfraud.errors import InputError
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_choice, check_number

type QubitPairs = list[tuple[int, int]]
type Entanglement = str | Sequence[Sequence[int]]

MAX_REPS = 100


class Gate(NamedTuple):
    """One gate of a feature map.

    Attributes:
        name: "h", "ry", "cx" or "phase". A phase gate multiplies by `exp(i * angle)` the basis states
            in which its one or two qubits have odd parity.
        qubits: Qubit indices; control, then target for "cx".
        angle: A number, a column of numbers or a Qiskit parameter expression; None for "h" and "cx".
    """

    name: str
    qubits: tuple[int, ...]
    angle: Any = None


class FeatureMap(Stored):
    """A circuit that encodes one row: `reps` repetitions of `gates(x)`.

    Attributes:
        reps: Number of repetitions.
        feature_count: Required number of features, or None if any number is accepted.
    """

    reps: int = 1
    feature_count: int | None = None

    def count_qubits(self, feature_count: int) -> int:
        """Return the circuit width.

        Args:
            feature_count: Number of input columns.

        Returns:
            The number of qubits; by default one per feature.
        """
        return feature_count

    def gates(self, x: Sequence[Any]) -> list[Gate]:
        """List the gates of one repetition.

        Args:
            x: One item per feature: a column of numbers or a Qiskit parameter.

        Returns:
            The gates in order of application.
        """
        raise NotImplementedError


def _generate_angle_gates(x: Sequence[Any], pairs: QubitPairs, alpha: float) -> Iterator[Gate]:
    """Yield one `ry` per qubit, then one `cx` per pair."""
    yield from (Gate("ry", (qubit,), alpha * value) for qubit, value in enumerate(x))
    yield from (Gate("cx", pair) for pair in pairs)


def _generate_phase_gates(
    x: Sequence[Any], pairs: QubitPairs, alpha: float, pair_factors: Sequence[Any]
) -> Iterator[Gate]:
    """Yield Hadamard and phase gates in qubit order, which keeps the simulated state small for longest."""
    for qubit, value in enumerate(x):
        yield Gate("h", (qubit,))
        yield Gate("phase", (qubit,), alpha * value)
        for i, j in pairs:
            if max(i, j) == qubit:
                yield Gate("phase", (i, j), alpha * pair_factors[i] * pair_factors[j])


def _generate_z_gates(x: Sequence[Any], pairs: QubitPairs, alpha: float) -> Iterator[Gate]:
    """Yield the gates of Qiskit's `z_feature_map`."""
    return _generate_phase_gates(x, [], alpha, x)


def _generate_zz_gates(x: Sequence[Any], pairs: QubitPairs, alpha: float) -> Iterator[Gate]:
    """Yield the gates of Qiskit's `zz_feature_map`."""
    return _generate_phase_gates(x, pairs, alpha, [math.pi - value for value in x])


def _generate_iqp_gates(x: Sequence[Any], pairs: QubitPairs, alpha: float) -> Iterator[Gate]:
    """Yield the gates of the IQP embedding."""
    return _generate_phase_gates(x, pairs, alpha, x)


@dataclass(frozen=True)
class Family:
    """The definition of a named feature map.

    Attributes:
        generate_gates: Yields one repetition's gates from the features, the qubit pairs and `alpha`.
        reps: Default number of repetitions.
        entanglement: Default key of `ENTANGLEMENTS`.
        alpha: Default angle multiplier.
    """

    generate_gates: Callable[[Sequence[Any], QubitPairs, float], Iterator[Gate]]
    reps: int
    entanglement: str
    alpha: float


FEATURE_MAPS = {
    "angle": Family(_generate_angle_gates, reps=1, entanglement="linear", alpha=1.0),
    "z": Family(_generate_z_gates, reps=2, entanglement="none", alpha=2.0),
    "zz": Family(_generate_zz_gates, reps=2, entanglement="full", alpha=2.0),
    "iqp": Family(_generate_iqp_gates, reps=1, entanglement="full", alpha=1.0),
}

ENTANGLEMENTS: dict[str, Callable[[int], QubitPairs]] = {
    "none": lambda count: [],
    "linear": lambda count: list(pairwise(range(count))),
    "circular": lambda count: [*pairwise(range(count)), *([(count - 1, 0)] if count > 2 else [])],
    "full": lambda count: list(combinations(range(count), 2)),
}


class NamedMap(FeatureMap):
    """A member of `FEATURE_MAPS`, with one qubit per feature. None selects the family's default.

    Args:
        name: Key of `FEATURE_MAPS`.
        reps: Number of repetitions.
        entanglement: Key of `ENTANGLEMENTS`, or a list of qubit pairs.
        alpha: Angle multiplier.

    Raises:
        InputError: If a parameter is invalid.
    """

    def __init__(
        self, name: str, reps: int | None, entanglement: Entanglement | None, alpha: float | None
    ) -> None:
        check_choice("feature_map", name, FEATURE_MAPS)
        family = FEATURE_MAPS[name]
        self.name = name
        self.reps = family.reps if reps is None else reps
        self.entanglement = _validate_entanglement(
            family.entanglement if entanglement is None else entanglement
        )
        self.alpha = family.alpha if alpha is None else alpha
        check_number("reps", self.reps, 1, MAX_REPS, integer=True)
        check_number("alpha", self.alpha, -1000, 1000)

    @override
    def gates(self, x: Sequence[Any]) -> list[Gate]:
        return list(FEATURE_MAPS[self.name].generate_gates(x, self._list_pairs(len(x)), float(self.alpha)))

    def _list_pairs(self, qubit_count: int) -> QubitPairs:
        """Return the entangled qubit pairs."""
        if isinstance(self.entanglement, str):
            return ENTANGLEMENTS[self.entanglement](qubit_count)
        if invalid := [pair for pair in self.entanglement if max(pair) >= qubit_count]:
            raise InputError(
                f"`entanglement` contains the pair {invalid[0]}, but qubit indices range "
                f"from 0 to {qubit_count - 1}."
            )
        return self.entanglement


class _DerivedMap(FeatureMap):
    """A feature map with the width and repetitions of `base_map`, and modified gates."""

    def __init__(self, base_map: FeatureMap) -> None:
        self.base_map, self.reps, self.feature_count = base_map, base_map.reps, base_map.feature_count

    @override
    def count_qubits(self, feature_count: int) -> int:
        return self.base_map.count_qubits(feature_count)


class UnentangledMap(_DerivedMap):
    """A feature map without its two-qubit gates, whose kernel is efficiently computable classically.

    Args:
        base_map: The feature map to take the single-qubit gates from.
    """

    @override
    def gates(self, x: Sequence[Any]) -> list[Gate]:
        return [gate for gate in self.base_map.gates(x) if len(gate.qubits) == 1]


class CoupledMap(_DerivedMap):
    """A feature map whose two-qubit phase angles have trainable multipliers.

    Args:
        base_map: The feature map.
        couplings: One multiplier per two-qubit phase gate of a repetition, in order.
    """

    def __init__(self, base_map: FeatureMap, couplings: Sequence[float]) -> None:
        super().__init__(base_map)
        self.couplings = couplings

    @override
    def gates(self, x: Sequence[Any]) -> list[Gate]:
        gates = list(self.base_map.gates(x))
        indices = _find_two_qubit_phases(gates)
        if len(indices) != len(self.couplings):
            raise InputError(
                f"`couplings` has {len(self.couplings)} values, but a repetition of the feature map has "
                f"{len(indices)} two-qubit phase gates."
            )
        for index, coupling in zip(indices, self.couplings, strict=True):
            gates[index] = gates[index]._replace(angle=float(coupling) * gates[index].angle)
        return gates


def count_couplings(feature_map: FeatureMap, feature_count: int) -> int:
    """Count the trainable multipliers of a `CoupledMap`.

    Args:
        feature_map: Its base map.
        feature_count: Number of input columns.

    Returns:
        The number of two-qubit phase gates in one repetition.
    """
    return len(_find_two_qubit_phases(feature_map.gates([1.0] * feature_count)))


def compute_map_fingerprint(feature_map: FeatureMap, feature_count: int) -> str:
    """Hash a feature map's gates at three fixed inputs. The result is part of persistent cache keys.

    Args:
        feature_map: The feature map.
        feature_count: Number of input columns.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    lines = [f"{feature_map.count_qubits(feature_count)} {feature_map.reps}"]
    for scale in (0.3183, 0.7071, 2.2361):
        row = [scale / math.sqrt(index + 1.5) for index in range(feature_count)]
        for name, qubits, angle in feature_map.gates(row):
            lines.append(f"{name} {[int(qubit) for qubit in qubits]} {angle or 0:.9g}")
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _find_two_qubit_phases(gates: list[Gate]) -> list[int]:
    """Return the indices of the gates that `CoupledMap` scales."""
    return [index for index, gate in enumerate(gates) if gate.name == "phase" and len(gate.qubits) == 2]


def _validate_entanglement(entanglement: Entanglement) -> str | QubitPairs:
    """Return a valid pattern name, or the pairs as tuples of integers."""
    if not isinstance(entanglement, list | tuple):
        check_choice("entanglement", entanglement, ENTANGLEMENTS)
        return str(entanglement)
    for pair in entanglement:
        if not isinstance(pair, list | tuple) or len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(f"`entanglement` contains {pair!r}; each item must be two different qubits.")
        for qubit in pair:
            check_number("A qubit index in entanglement", qubit, 0, integer=True)
    return [(int(first), int(second)) for first, second in entanglement]

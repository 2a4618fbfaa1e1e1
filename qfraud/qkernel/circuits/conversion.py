"""Conversion between feature maps and Qiskit circuits."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, override

import numpy as np

from qfraud.errors import InputError
from qfraud.qkernel.circuits.feature_maps import CoupledMap, Entanglement, FeatureMap, Gate, NamedMap
from qfraud.utils.imports import import_optional

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

type FeatureMapLike = str | FeatureMap | QuantumCircuit
#: A number, ["x", column_index], or [operation, *operands]; None for a gate without an angle.
type AngleExpression = float | list[Any] | None

_GATE_NAMES = {"h": "h", "ry": "ry", "cx": "cx", "p": "phase", "rz": "phase"}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "USub": operator.neg,
    "abs": abs,
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sign")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
}


def resolve_feature_map(
    feature_map: FeatureMapLike,
    reps: int | None,
    entanglement: Entanglement | None,
    alpha: float | None,
    couplings: Sequence[float] | None = None,
) -> FeatureMap:
    """Convert a kernel's parameters to a `FeatureMap`.

    Args:
        feature_map: A key of `FEATURE_MAPS`, a `FeatureMap`, or a parameterized Qiskit circuit.
        reps: Number of repetitions of a named map.
        entanglement: Entanglement pattern of a named map.
        alpha: Angle multiplier of a named map.
        couplings: Multiplier of each two-qubit phase gate.

    Returns:
        The feature map.

    Raises:
        InputError: If a parameter is invalid, or is set for a map that is not named.
    """
    if couplings is not None:
        return CoupledMap(resolve_feature_map(feature_map, reps, entanglement, alpha), couplings)
    if not (isinstance(feature_map, FeatureMap) or hasattr(feature_map, "assign_parameters")):
        return NamedMap(feature_map, reps, entanglement, alpha)
    if (reps, entanglement, alpha) != (None, None, None):
        raise InputError(
            "`reps`, `entanglement` and `alpha` apply to named feature maps only; "
            "leave them None for a custom `feature_map`."
        )
    return feature_map if isinstance(feature_map, FeatureMap) else CircuitMap(feature_map)


def build_qiskit_circuit(feature_map: FeatureMap, feature_count: int, prefix: str = "x") -> QuantumCircuit:
    """Build the Qiskit circuit of a feature map.

    Args:
        feature_map: The feature map.
        feature_count: Number of input columns.
        prefix: Name of the parameter vector.

    Returns:
        A circuit with the parameters `prefix[0]`, `prefix[1]`, ...

    Raises:
        MissingExtraError: If Qiskit is not installed.
    """
    qiskit = import_optional("qiskit", "qiskit")
    circuit = qiskit.QuantumCircuit(feature_map.count_qubits(feature_count))
    gates = feature_map.gates(list(qiskit.circuit.ParameterVector(prefix, feature_count)))
    for name, qubits, angle in gates * feature_map.reps:
        if name == "phase" and len(qubits) == 2:
            circuit.cx(*qubits)
            circuit.p(angle, qubits[1])
            circuit.cx(*qubits)
        else:
            getattr(circuit, "p" if name == "phase" else name)(*([] if angle is None else [angle]), *qubits)
    return circuit


class CircuitMap(FeatureMap):
    """A parameterized Qiskit circuit as a feature map, up to a global phase.

    Args:
        circuit: A unitary circuit. Column `i` is bound to `circuit.parameters[i]`.

    Raises:
        InputError: If the circuit has no parameters, is not unitary, or has an unsupported angle.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        qiskit = import_optional("qiskit", "qiskit")
        self.feature_count, self.qubit_count = circuit.num_parameters, circuit.num_qubits
        if not self.feature_count:
            raise InputError("The `feature_map` circuit has no parameters, so all rows have the same state.")
        _check_unitary({"measure", "reset", "initialize"} & set(circuit.count_ops()))
        renamed = circuit.assign_parameters(qiskit.circuit.ParameterVector("_column", self.feature_count))
        try:
            transpiled = qiskit.transpile(renamed, basis_gates=list(_GATE_NAMES), optimization_level=0)
        except qiskit.QiskitError as error:
            raise InputError(f"The `feature_map` circuit has no standard-gate form: {error}") from error
        _check_unitary(set(transpiled.count_ops()) - {*_GATE_NAMES, "barrier", "delay"})
        self.instructions = [
            (
                _GATE_NAMES[instruction.name],
                tuple(transpiled.find_bit(qubit).index for qubit in instruction.qubits),
                parse_angle(instruction.params[0]) if instruction.params else None,
            )
            for instruction in transpiled.data
            if instruction.name in _GATE_NAMES
        ]

    @override
    def count_qubits(self, feature_count: int) -> int:
        if feature_count != self.feature_count:
            raise InputError(
                f"The `feature_map` circuit has {self.feature_count} parameters, "
                f"but the input has {feature_count} columns."
            )
        return self.qubit_count

    @override
    def gates(self, x: Sequence[Any]) -> list[Gate]:
        self.count_qubits(len(x))
        with np.errstate(all="ignore"):
            gates = [Gate(name, on, evaluate_angle(angle, x)) for name, on, angle in self.instructions]
        if not all(np.isfinite(gate.angle).all() for gate in gates if isinstance(gate.angle, np.ndarray)):
            raise InputError(
                "An angle of the `feature_map` circuit is not finite for some row. "
                "Scale the input to the domain of its expression."
            )
        return gates


def parse_angle(angle: object) -> AngleExpression:
    """Convert a Qiskit angle to a JSON-serializable expression tree.

    Args:
        angle: A number, or a Qiskit expression over one parameter vector.

    Returns:
        The expression tree.

    Raises:
        InputError: If the expression uses an unsupported operation.
    """
    return _convert_node(ast.parse(str(angle), mode="eval").body)


def evaluate_angle(expression: AngleExpression, x: Sequence[Any]) -> Any:
    """Evaluate an expression tree.

    Args:
        expression: A result of `parse_angle`.
        x: One item per feature: a column of numbers or a Qiskit parameter.

    Returns:
        A number, a column of numbers or a Qiskit expression.
    """
    if not isinstance(expression, list):
        return expression
    if expression[0] == "x":
        return x[expression[1]]
    return _OPERATIONS[expression[0]](*(evaluate_angle(operand, x) for operand in expression[1:]))


def _check_unitary(nonunitary_names: set[str]) -> None:
    """Reject a circuit that contains any of these instructions."""
    if nonunitary_names:
        raise InputError(
            f"`feature_map` must be unitary, but the circuit contains {', '.join(sorted(nonunitary_names))}."
        )


def _convert_node(node: ast.expr) -> AngleExpression:
    """Convert a Python syntax node to an expression tree."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Subscript(slice=ast.Constant(value=column_index)):
            return ["x", column_index]
        case ast.BinOp(left=left, op=op, right=right) if type(op).__name__ in _OPERATIONS:
            return [type(op).__name__, _convert_node(left), _convert_node(right)]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return ["USub", _convert_node(operand)]
        case ast.Call(func=ast.Name(id=name), args=[operand]) if name in _OPERATIONS:
            return [name, _convert_node(operand)]
    raise InputError(f"The `feature_map` circuit has an unsupported angle expression: {ast.unparse(node)}.")

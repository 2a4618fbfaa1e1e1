"""Export to an ONNX graph of standard operators, in double precision."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from qfraud.production.export.constants import PRODUCER_NAME, RENAMED_SCORE_COLUMN, SCORE_COLUMN
from qfraud.qboost.features.expressions import Binned, Projection

_ML_DOMAIN = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(_ML_DOMAIN, 3)]


class OnnxBackend:
    """An `ExportBackend` whose results are tensors of shape [n, 1]."""

    def __init__(self) -> None:
        self._inputs: dict[str, ValueInfoProto] = {}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def read_number(self, column: str) -> str:
        """Implement `ExportBackend.read_number`."""
        return self._add_input(column, TensorProto.DOUBLE)

    read_time = read_number

    def read_category(self, column: str, index_by_text: dict[str, int], ignore_case: bool) -> str:
        """Implement `ExportBackend.read_category`."""
        index_by_text = {"": 0} | index_by_text
        text = self._add_input(column, TensorProto.STRING)
        return self._add_lookup(
            text, keys_strings=list(index_by_text), values_int64s=list(index_by_text.values())
        )

    def add_constant(self, value: float | np.ndarray) -> str:
        """Implement `ExportBackend.add_constant`, also for integers and arrays."""
        array = np.asarray(value)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, f"qfraud/constant/{len(self._constants)}"))
        return self._constants[-1].name

    def subtract(self, left: str, right: str) -> str:
        """Implement `ExportBackend.subtract`."""
        return self._add_node("Sub", left, right)

    def divide(self, left: str, right: str) -> str:
        """Implement `ExportBackend.divide`."""
        return self._add_node("Div", left, right)

    def project(self, operands: Sequence[str], projection: Projection) -> str:
        """Implement `ExportBackend.project`."""
        parameters = np.column_stack(
            [projection.low, projection.high, projection.centers, projection.coefficients]
        )
        terms = []
        for operand, row in zip(operands, parameters, strict=True):
            low, high, center, coefficient = map(self.add_constant, row)
            centered = self.subtract(self._add_node("Clip", operand, low, high), center)
            terms.append(self._replace_missing(operand, 0.0, self._add_node("Mul", coefficient, centered)))
        return self._add_sum(terms)

    def find_bin(self, operand: str, binned: Binned) -> str:
        """Implement `ExportBackend.find_bin`."""
        is_reached = self._add_node(
            "GreaterOrEqual", operand, self.add_constant(np.r_[-np.inf, binned.edges])
        )
        counts = self._add_node("Cast", is_reached, to=TensorProto.INT64)
        bin_index = self._add_node("ReduceSum", counts, self.add_constant(np.array([1])))
        return self._replace_missing(operand, binned.missing_bin, bin_index)

    def combine_indices(self, indices: Sequence[str], strides: Sequence[int]) -> str:
        """Implement `ExportBackend.combine_indices`."""
        pairs = zip(indices, strides, strict=True)
        return self._add_sum(
            [self._add_node("Mul", index, self.add_constant(stride)) for index, stride in pairs]
        )

    def find_key(self, key: str, keys: np.ndarray) -> str:
        """Implement `ExportBackend.find_key`."""
        return self._add_lookup(
            key, keys_int64s=[-1, *keys.tolist()], values_int64s=list(range(len(keys) + 1))
        )

    def gather(self, array: np.ndarray, index: str) -> str:
        """Implement `ExportBackend.gather`."""
        return self._add_node("Gather", self.add_constant(array), index)

    def serialize(self, terms: Sequence[str], intercept: float) -> bytes:
        """Implement `ExportBackend.serialize`."""
        margin = self._add_sum([*terms, self.add_constant(intercept)])
        # onnxruntime's Sigmoid is an approximation, whose relative error is large for small scores.
        one = self.add_constant(1.0)
        denominator = self._add_node("Add", one, self._add_node("Exp", self._add_node("Neg", margin)))
        self._nodes.append(helper.make_node("Div", [one, denominator], [SCORE_COLUMN]))
        output = helper.make_tensor_value_info(SCORE_COLUMN, TensorProto.DOUBLE, ["n", 1])
        graph = helper.make_graph(
            self._nodes, "qboost", list(self._inputs.values()), [output], self._constants
        )
        model = helper.make_model_gen_version(graph, opset_imports=_OPSETS, producer_name=PRODUCER_NAME)
        return model.SerializeToString()

    def _add_input(self, column: str, element_type: int) -> str:
        name = RENAMED_SCORE_COLUMN if column == SCORE_COLUMN else column
        self._inputs[name] = helper.make_tensor_value_info(name, element_type, ["n", 1])
        return name

    def _add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"qfraud/node/{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _add_lookup(self, key: str, **mapping: Any) -> str:
        return self._add_node("LabelEncoder", key, domain=_ML_DOMAIN, default_int64=0, **mapping)

    def _add_sum(self, terms: Sequence[str]) -> str:
        return reduce(lambda total, term: self._add_node("Add", total, term), terms)

    def _replace_missing(self, operand: str, replacement: float, result: str) -> str:
        return self._add_node(
            "Where", self._add_node("IsNaN", operand), self.add_constant(replacement), result
        )

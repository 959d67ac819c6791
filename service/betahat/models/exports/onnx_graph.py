"""Writing an ONNX graph as arithmetic on tensors. Numbers are float64, in the shape (rows, columns)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod, reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
# The first in which a LabelEncoder takes float64.
OPSETS = [helper.make_opsetid("", 19), helper.make_opsetid(ML, 4)]


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. An operator on it adds a node, and takes a number or an array as a constant."""

    graph: "Graph"
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def _reflected(self, operator: str, other: Any) -> "Tensor":
        return self.graph.node(operator, other, self)

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __pow__ = partialmethod(apply, "Pow")
    __neg__ = partialmethod(apply, "Neg")
    __abs__ = partialmethod(apply, "Abs")
    __lt__ = partialmethod(apply, "Less")
    __le__ = partialmethod(apply, "LessOrEqual")
    __gt__ = partialmethod(apply, "Greater")
    __ge__ = partialmethod(apply, "GreaterOrEqual")
    __and__ = partialmethod(apply, "And")
    __or__ = partialmethod(apply, "Or")
    __invert__ = partialmethod(apply, "Not")
    __rsub__ = partialmethod(_reflected, "Sub")
    __rtruediv__ = partialmethod(_reflected, "Div")
    __rpow__ = partialmethod(_reflected, "Pow")
    equals = partialmethod(apply, "Equal")
    exp = partialmethod(apply, "Exp")
    log = partialmethod(apply, "Log")
    floor = partialmethod(apply, "Floor")
    is_nan = partialmethod(apply, "IsNaN")
    is_infinite = partialmethod(apply, "IsInf")
    # On a condition: the first argument where it holds, and else the second.
    choose = partialmethod(apply, "Where")
    as_number = partialmethod(apply, "Cast", to=TensorProto.DOUBLE)
    as_index = partialmethod(apply, "Cast", to=TensorProto.INT64)

    def is_not_finite(self) -> "Tensor":
        return self.is_nan() | self.is_infinite()

    def count(self) -> "Tensor":
        """In how many of each row's columns a condition holds."""
        return self.as_number().apply("ReduceSum", np.array([1]))

    def columns(self, places: Sequence[int]) -> "Tensor":
        return self.apply("Gather", np.array(places, np.int64), axis=1)

    def pick(self, entries: Any) -> "Tensor":
        """For a column of indices, each one's entry of a vector or row of a matrix."""
        return self.graph.node("Gather", np.asarray(entries), self).apply("Flatten")

    def look_up(self, codes: Mapping[Any, int], default: int) -> "Tensor":
        """The index that stands for each text, or for each number."""
        keys: dict[str, Any] = {"keys_strings": list(codes)}
        if not isinstance(next(iter(codes)), str):
            keys = {"keys_tensor": numpy_helper.from_array(np.array(list(codes), float))}
        return self.apply("LabelEncoder", domain=ML, values_int64s=list(codes.values()), default_int64=default, **keys)

    def among(self, numbers: Iterable[float]) -> "Tensor":
        codes = dict.fromkeys(numbers, 1)
        return self.look_up(codes, 0).apply("Cast", to=TensorProto.BOOL) if codes else self < -np.inf

    def polynomial(self, coefficients: Sequence[Any]) -> "Tensor":
        """By Horner's rule, from two coefficients or more, highest power first."""
        total = self * coefficients[0] + coefficients[1]
        for coefficient in coefficients[2:]:
            total = total * self + coefficient
        return total


class Graph:
    """Its own names start with something that none of the `reserved` names does."""

    def __init__(self, reserved: Sequence[str]) -> None:
        prefix = "_"
        while any(name.startswith(prefix) for name in reserved):
            prefix += "_"
        self._names = (f"{prefix}{number}" for number in count())
        self._proto = onnx.GraphProto(name="betahat")
        # Conditions of one column, each true for a row that /predict would refuse.
        self._refusals: list[Tensor] = []
        self._nearly_one: set[str] = set()

    def input(self, name: str, is_text: bool, description: str) -> Tensor:
        self._proto.input.append(_described(name, is_text, ["N", 1], description))
        return Tensor(self, name)

    def output(self, name: str, tensor: Tensor, width: int = 1, is_text: bool = False) -> None:
        self._proto.node.append(helper.make_node("Identity", [tensor.name], [name]))
        self._proto.output.append(_described(name, is_text, ["N" if self._proto.input else 1, width]))

    def constant(self, value: Any) -> Tensor:
        """An array keeps its type and shape. A number becomes float64."""
        array = value if isinstance(value, np.ndarray) else np.full((1, 1), value, float)
        self._proto.initializer.append(numpy_helper.from_array(array, name := next(self._names)))
        if array.dtype == float and array.size == 1 and 0 < abs(array.item() - 1) < 1e-6:
            self._nearly_one.add(name)
        return Tensor(self, name)

    def node(self, operator: str, *arguments: Any, **attributes: Any) -> Tensor:
        inputs = [(given if isinstance(given, Tensor) else self.constant(given)).name for given in arguments]
        if operator in ("Mul", "Div") and not self._nearly_one.isdisjoint(inputs):
            # ONNX Runtime drops a factor that is 1 in float32. Doubling both sides hides it, and loses no bit.
            doubled = [Tensor(self, name) + Tensor(self, name) for name in inputs]
            return self.node(operator, *doubled) / (4 if operator == "Mul" else 1)
        self._proto.node.append(helper.make_node(operator, inputs, [name := next(self._names)], **attributes))
        return Tensor(self, name)

    def side_by_side(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.node("Concat", *tensors, axis=1)

    def refuse(self, condition: Tensor) -> None:
        """Mark the rows for which the condition holds in any column."""
        self._refusals.append(condition.count() > 0)

    def refused(self) -> Tensor:
        return reduce(lambda either, other: either | other, self._refusals)

    def serialized(self, metadata: dict[str, str]) -> bytes:
        model = helper.make_model_gen_version(self._proto, opset_imports=OPSETS, producer_name="betahat")
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def _described(name: str, is_text: bool, shape: list[str | int], description: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, TensorProto.STRING if is_text else TensorProto.DOUBLE, shape, description
    )

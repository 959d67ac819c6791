"""A model's variables in ONNX: the graph's inputs, checked as /predict checks them, and what a formula derives."""

import numpy as np

from betahat.models.exports.markers import missing_numbers, missing_words
from betahat.models.exports.onnx_expressions import ExpressionWriter
from betahat.models.exports.onnx_graph import Graph, Tensor
from betahat.models.variables import MISSING, UNSEEN, Variable, VariableLayout
from betahat.tables.schema import ReadAs

DESCRIPTIONS = {
    "numeric": "A number, or NaN if it is missing.",
    "boolean": "1 for true, 0 for false, or NaN if it is missing.",
    "datetime": "Days since 1970 in UTC, or NaN if it is missing.",
    "categorical": "A level, or empty text if it is missing.",
}


def _slot(variable: Variable, code: int) -> int:
    """Where MISSING or UNSEEN lies in a table of the variable's levels."""
    return len(variable.levels or ()) + 2 + code


class Variables:
    """`numbers` has a column for each numeric variable, if there is one. `slots` index tables, by category.

    `names` are those of the graph's inputs.
    """

    def __init__(self, graph: Graph, layout: VariableLayout, read_as: ReadAs, names: list[str]) -> None:
        self._graph, self._layout, self._read_as = graph, layout, read_as
        inputs = layout.of_inputs
        self._given = [
            graph.input(name, variable.kind == "categorical", DESCRIPTIONS[variable.kind])
            for name, variable in zip(names, inputs.variables, strict=True)
        ]
        self.slots = {index: self._read_category(index) for index in inputs.categories}
        # They are read as one matrix, so that thousands of inputs take no more nodes than one.
        self._numbers = [self._read_numbers(inputs.numbers)] if inputs.numbers else []
        write = ExpressionWriter(graph, self._as_number)
        for index, variable in enumerate(layout.derived, len(names)):
            assert variable.expression is not None
            if variable.is_category:
                self.slots[index] = self._slots_of_numbers(variable, write(variable.expression))
            else:
                self._numbers.append(write(variable.expression))
        for index, slots in self.slots.items():
            graph.refuse(slots.equals(np.array(_slot(layout.variables[index], UNSEEN))))
        self.numbers = graph.side_by_side(self._numbers) if self._numbers else None

    def _read_numbers(self, indices: list[int]) -> Tensor:
        variables = [self._layout.variables[index] for index in indices]
        numbers = self._graph.side_by_side([self._given[index] for index in indices])
        if markers := missing_numbers(self._read_as):
            may_be_marked = np.array([variable.kind == "numeric" for variable in variables])
            numbers = (numbers.among(markers) & may_be_marked).choose(np.nan, numbers)
        required = np.array([not variable.nullable for variable in variables])
        self._graph.refuse(numbers.is_infinite() | (numbers.is_nan() & required))
        if (is_flag := np.array([variable.kind == "boolean" for variable in variables])).any():
            self._graph.refuse(~(numbers.among([0, 1]) | numbers.is_nan()) & is_flag)
        return numbers

    def _read_category(self, index: int) -> Tensor:
        variable = self._layout.variables[index]
        missing = _slot(variable, MISSING)
        if variable.kind == "categorical":
            codes = dict.fromkeys(["", *missing_words(variable, self._read_as)], missing) | variable.positions
            slots = self._given[index].look_up(codes, _slot(variable, UNSEEN))
            if not variable.nullable:
                self._graph.refuse(slots.equals(np.array(missing)))
            return slots
        return self._slots_of_numbers(variable, self._read_numbers([index]))

    def _slots_of_numbers(self, variable: Variable, numbers: Tensor) -> Tensor:
        codes = {float(number): code for code, number in enumerate(variable.level_numbers)}
        slots = numbers.look_up(codes, _slot(variable, UNSEEN))
        return numbers.is_nan().choose(np.array(_slot(variable, MISSING)), slots)

    def _as_number(self, name: str) -> Tensor:
        """An input as expressions take it."""
        index = self._layout.index_of_input[name]
        variable = self._layout.variables[index]
        if variable.is_category:
            return self.slots[index].pick(np.r_[variable.level_numbers, np.nan, np.nan])
        return self._numbers[0].columns([self._layout.row_of[index]])

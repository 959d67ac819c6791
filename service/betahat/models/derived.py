"""Computing the variables that a formula derives from a model's inputs."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid
from betahat.formula.expressions import Evaluator, OutsideDomain
from betahat.models.variables import MISSING, BatchReader, Values, Variable, VariableLayout


def as_numbers_of(variable: Variable, values: np.ndarray) -> np.ndarray:
    """An input as expressions take it. A category's codes stay codes, with NaN where there is no known level."""
    if not variable.is_category:
        return values
    by_code = np.arange(len(variable.levels or ())) if variable.kind == "categorical" else np.array(variable.levels)
    return np.r_[by_code, np.nan, np.nan][values]


def evaluate(variable: Variable, evaluator: Evaluator, place_of_row: Callable[[int], int]) -> np.ndarray:
    """A derived variable's numbers or codes. `place_of_row` gives a row's number in what the caller sent."""
    assert variable.expression is not None
    try:
        numbers = evaluator(variable.expression)
    except OutsideDomain as outside:
        detail = f"{variable.name} has no finite value in row {place_of_row(outside.row)}."
        raise Invalid("outside_domain", f"{detail} Correct that row, or leave it out.") from None
    if not variable.is_category:
        return numbers
    if variable.kind == "categorical":
        return np.nan_to_num(numbers, nan=MISSING).astype(np.int32)
    return variable.codes_of_numbers(numbers)


def evaluator_of(layout: VariableLayout, inputs: Values) -> Evaluator:
    def column(name: str) -> np.ndarray:
        index = layout.index_of_input[name]
        variable = layout.variables[index]
        return as_numbers_of(variable, (inputs.codes if variable.is_category else inputs.numbers)[layout.row_of[index]])

    return Evaluator(column, inputs.rows)


def with_derived(layout: VariableLayout, inputs: Values, place_of_row: Callable[[int], int] = int) -> Values:
    """The values of all the layout's variables, from those of its inputs."""
    if not layout.derived:
        return inputs
    evaluator, numbers, codes = evaluator_of(layout, inputs), [inputs.numbers], [inputs.codes]
    for variable in layout.derived:
        (codes if variable.is_category else numbers).append(evaluate(variable, evaluator, place_of_row)[None])
    return Values(np.vstack(numbers), np.vstack(codes))


class DerivingReader(BatchReader):
    """Reads the inputs of any rows of one batch, and derives the rest from them."""

    def __init__(self, layout: VariableLayout, batch: pa.RecordBatch) -> None:
        super().__init__(layout.of_inputs, batch)
        self._layout = layout

    def __getitem__(self, rows: slice | np.ndarray) -> Values:
        return with_derived(self._layout, super().__getitem__(rows))


def shares_of_inputs(layout: VariableLayout) -> np.ndarray:
    """Shape (inputs, variables). What a derived variable does is put down to its inputs in equal shares."""
    shares = np.zeros((len(layout.index_of_input), len(layout.variables)))
    for index, variable in enumerate(layout.variables):
        shares[[layout.index_of_input[name] for name in variable.columns], index] = 1 / len(variable.columns)
    return shares

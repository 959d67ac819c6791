"""Computing the variables that a formula derives from a model's inputs."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid
from betahat.formula.expressions import Evaluator
from betahat.models.variables import MISSING, BatchReader, Values, Variable, VariableLayout

# What to do about the rows, given as a mask, that lie outside the domain of a variable's functions.
OnOutside = Callable[[Variable, np.ndarray], None]


def as_numbers_of(variable: Variable, values: np.ndarray) -> np.ndarray:
    """An input as expressions take it. A category's codes stay codes, with NaN where there is no known level."""
    return np.r_[variable.level_numbers, np.nan, np.nan][values] if variable.is_category else values


def outside_domain(variable: Variable, row: int) -> Invalid:
    detail = f"{variable.name} has no finite value in row {row}. Correct that row, or leave it out."
    return Invalid("outside_domain", detail)


def refuse_outside(variable: Variable, outside: np.ndarray) -> None:
    raise outside_domain(variable, int(outside.argmax()))


def derive(variable: Variable, evaluator: Evaluator, on_outside: OnOutside = refuse_outside) -> np.ndarray:
    """A derived variable's numbers or codes."""
    assert variable.expression is not None
    numbers = evaluator(variable.expression)
    if evaluator.outside.any():
        on_outside(variable, evaluator.outside)
        # The next variable answers for its own rows alone.
        evaluator.outside = np.zeros(len(numbers), bool)
    if not variable.is_category:
        return numbers
    if variable.kind == "categorical":
        return np.nan_to_num(numbers, nan=MISSING).astype(np.int32)
    return variable.codes_of_numbers(numbers)


def with_derived(layout: VariableLayout, inputs: Values, on_outside: OnOutside = refuse_outside) -> Values:
    """The values of all the layout's variables, from those of its inputs."""
    if not layout.derived:
        return inputs

    def column(name: str) -> np.ndarray:
        index = layout.index_of_input[name]
        variable = layout.variables[index]
        return as_numbers_of(variable, (inputs.codes if variable.is_category else inputs.numbers)[layout.row_of[index]])

    evaluator, numbers, codes = Evaluator(column, inputs.rows), [inputs.numbers], [inputs.codes]
    for variable in layout.derived:
        (codes if variable.is_category else numbers).append(derive(variable, evaluator, on_outside)[None])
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

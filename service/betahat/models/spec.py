"""A model's specification: from a table's columns to its variables, its terms and its target."""

from typing import Literal

import msgspec

from betahat.models.terms import Term
from betahat.models.variables import Variable

WeightKind = Literal["precision", "frequency", "sampling"]
Logarithm = Literal["log", "log1p"]


class ModelSpec(msgspec.Struct, frozen=True):
    """All that is needed to turn rows into what a model works on. It holds nothing that was fitted."""

    # The inputs, then what a formula derives from them.
    variables: list[Variable]
    # Factors name a variable by its index. Trees have no terms.
    terms: list[Term]
    # A classifier's target has its classes as levels. Of two, the positive one is last.
    target: Variable
    # The column of row weights.
    weights: str | None
    weights_are: WeightKind = "precision"
    # The index of the variable that is added to the linear predictor as it is.
    offset: int | None = None
    # The columns behind a target that is an expression, and the logarithm of the target that was fitted.
    target_inputs: list[Variable] = []
    logarithm: Logarithm | None = None

    @property
    def inputs(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.expression is None]

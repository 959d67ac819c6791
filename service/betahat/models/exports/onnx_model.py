"""A linear model as an ONNX graph. A row that /predict would refuse gives NaN."""

import operator
from functools import reduce

import numpy as np

from betahat.cancellation import checkpoint
from betahat.metrics.plain import label_text, to_json
from betahat.models.exports.onnx_graph import Graph, Tensor
from betahat.models.exports.onnx_links import means_of
from betahat.models.exports.onnx_variables import Variables
from betahat.models.fitted import FittedModel
from betahat.models.linear import GroupTable, LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor
from betahat.models.variables import MISSING
from betahat.options import Label

OUTPUTS = ("prediction", "probabilities", "scores")


def _input_names(columns: list[str]) -> list[str]:
    """Inputs and outputs share their names, so a column that has an output's gets underscores after it."""

    def free(name: str) -> str:
        return free(f"{name}_") if name in OUTPUTS or name in columns else name

    return [free(name) if name in OUTPUTS else name for name in columns]


class _LinearPredictors:
    def __init__(self, graph: Graph, predictor: LinearPredictor, variables: Variables) -> None:
        self._graph, self._predictor, self._slots = graph, predictor, variables.slots
        self._factors: dict[Factor, Tensor] = {}
        self._parts = []
        if variables.numbers is not None:
            self._missing = variables.numbers.is_nan()
            filled = self._missing.choose(predictor.fills.astype(float), variables.numbers)
            self._numbers = filled - predictor.layout.for_numbers(predictor.centres)
            self._parts.append(self._numbers.apply("MatMul", predictor.number_slopes.T))

    def total(self) -> Tensor:
        """Shape (rows, outputs)."""
        intercepts = self._graph.constant(self._predictor.intercepts[None])
        return reduce(operator.add, [*self._parts, *map(self._effect, self._predictor.tables), intercepts])

    def _factor(self, factor: Factor) -> Tensor:
        if factor not in self._factors:
            place = [self._predictor.layout.row_of[factor.variable]]
            if factor.level == MISSING:
                self._factors[factor] = self._missing.columns(place).as_number()
            else:
                self._factors[factor] = self._numbers.columns(place) ** factor.power
        return self._factors[factor]

    def _effect(self, grouped: GroupTable) -> Tensor:
        checkpoint()
        outputs, *widths = grouped.table.shape
        table = grouped.table.reshape(outputs, -1).T
        numbers = [self._factor(factor) for factor in grouped.group if factor.variable not in grouped.categories]
        if not grouped.categories:
            return reduce(operator.mul, numbers) * table
        slots = self._slots[grouped.categories[0]]
        for category, width in zip(grouped.categories[1:], widths[1:], strict=True):
            slots = slots * np.array(width) + self._slots[category]
        return reduce(operator.mul, [*numbers, slots.pick(table)])


def _write_classes(graph: Graph, model: FittedModel, classes: list[Label], means: Tensor, refused: Tensor) -> None:
    """Classes that are not text are given as float64, which has a value for a refused row."""
    chosen = means.apply("ArgMax", axis=1) if len(classes) > 2 else (means >= model.threshold).as_index()
    is_text = any(isinstance(label, str) for label in classes)
    labels = np.array([*map(label_text, classes), ""], object) if is_text else np.array([*classes, np.nan], float)
    graph.output("prediction", refused.choose(np.array(len(classes)), chosen).pick(labels), is_text=is_text)
    if not model.family.gives_probabilities:
        graph.output("scores", means)
    else:
        graph.output(
            "probabilities", means if len(classes) > 2 else graph.side_by_side([1 - means, means]), len(classes)
        )


def to_onnx(scorer: Scorer, predictor: LinearPredictor) -> bytes:
    model, names = scorer.model, _input_names([variable.name for variable in scorer.inputs])
    graph = Graph(names)
    linear = _LinearPredictors(graph, predictor, Variables(graph, scorer.layout, scorer.read_as, names)).total()
    means = means_of(model, linear)
    graph.refuse(linear.is_not_finite() | means.is_not_finite())
    refused = graph.refused()
    means = refused.choose(np.nan, means)
    metadata = {"model": scorer.id}
    if model.classes:
        _write_classes(graph, model, model.classes, means, refused)
        metadata["classes"] = to_json(model.classes).decode()
    else:
        graph.output("prediction", means)
    return graph.serialized(metadata)

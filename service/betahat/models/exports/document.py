"""A model as a JSON document that any language can score from."""

from typing import Any, Literal

from pydantic import Field

from betahat.metrics.schema import Described
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor, name_of
from betahat.models.variables import MISSING
from betahat.options import Label
from betahat.tables.stored import Kind


class ExportedInput(Described):
    name: str
    kind: Kind
    """A date is days since 1970."""
    levels: list[Label] | None
    """A category's levels. Any other value was not seen in training."""
    nullable: bool
    fill: float | None
    """What stands in for a missing number."""


class ExportedFactor(Described):
    """One of: the input to a `power`; 1 where it is at `level`; 1 where it is `missing`."""

    input: str
    power: int | None = None
    level: Label | None = None
    missing: bool | None = None


class ExportedTerm(Described):
    name: str
    factors: list[ExportedFactor]
    """The term is their product."""
    coefficients: list[float]
    """One for each output."""


class ExportedModel(Described):
    """Each output is its intercept plus the sum of its coefficients times their terms."""

    model: str
    target: str
    classes: list[Label] | None
    link: Literal["identity", "logit", "softmax"]
    """`logit`: the output is the log-odds of the last class. `softmax`: there is an output for each class."""
    inputs: list[ExportedInput]
    intercepts: list[float] | None = None
    terms: list[ExportedTerm] | None = None
    lightgbm: str | None = Field(None, description="For boosting. A category goes in as its level's position.")


def to_document(scorer: Scorer) -> dict[str, Any]:
    inputs, means, predictor = scorer.layout.inputs, scorer.layout.profile.means, scorer.predictor
    link = "softmax" if len(scorer.classes or ()) > 2 else "logit"
    document = {
        "model": scorer.id,
        "target": scorer.target.name,
        "classes": scorer.classes,
        "link": link if scorer.outcome.probabilities else "identity",
        "inputs": [
            {
                "name": column.name,
                "kind": column.kind,
                "levels": column.levels,
                "nullable": column.gaps,
                "fill": mean if column.gaps and column.levels is None and scorer.linear else None,
            }
            for column, mean in zip(inputs, means.tolist(), strict=True)
        ],
    }
    if not isinstance(predictor, LinearPredictor):
        return document | {"lightgbm": predictor.text}

    def described(factor: Factor) -> dict[str, Any]:
        column = inputs[factor.input]
        if factor.level is None or factor.level == MISSING:
            return {"input": column.name, **({"missing": True} if factor.level else {"power": factor.power})}
        return {"input": column.name, "level": (column.levels or ())[factor.level]}

    terms = [
        {"name": name_of(term, inputs), "factors": list(map(described, term)), "coefficients": weights}
        for term, weights in zip(predictor.terms, predictor.weights.T.tolist(), strict=True)
    ]
    return document | {"intercepts": predictor.intercepts, "terms": terms}

"""Models as earlier releases stored them. No other module knows those formats."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from betahat.families import Gaussian, for_classes
from betahat.metrics.scored import Scored
from betahat.models.fitted import (
    CoefficientPath,
    Coefficients,
    DegreeCurve,
    FittedModel,
    PredictedRows,
    Profile,
    RowResults,
    Trees,
    Uncertainty,
)
from betahat.models.spec import ModelSpec
from betahat.models.terms import Factor, Term
from betahat.models.variables import Variable

_NO_LEVEL = -9


def upgrade_format_1(old: dict[str, Any]) -> tuple[FittedModel, RowResults]:
    """Format 1 is one dict that holds both the model and its rows' predictions."""
    profile, target, predictor = old["profile"], old["target"], old["predictor"]
    levels = {index: tuple(values) for index, values in profile["levels"].items()}
    columns = zip(profile["names"], profile["kinds"], profile["gaps"].tolist(), strict=True)
    variables = [Variable(name, kind, levels.get(i), nullable) for i, (name, kind, nullable) in enumerate(columns)]
    shares = {
        index: np.r_[seen[: len(levels[index])], 0, seen[-1] if variables[index].nullable else 0]
        for index, seen in profile["shares"].items()
    }
    classes = None if target["classes"] is None else tuple(target["classes"])
    is_linear = predictor["type"] == "linear"
    terms = _terms(predictor["terms"]) if is_linear else []
    model = FittedModel(
        dataset=old["dataset"],
        read_as=old["read_as"],
        spec=ModelSpec(variables, terms, Variable(target["name"], target["kind"], classes), old["weights"]),
        family=for_classes(len(target["classes"])) if old["probabilities"] else Gaussian(),
        profile=Profile(profile["means"], profile["lows"], profile["highs"], profile["gaps"], shares),
        predictor=_coefficients(predictor) if is_linear else Trees(predictor["text"]),
        constant=old["constant"],
        zero_or_one=target["zero_or_one"],
        path=CoefficientPath(**old["path"]) if old["path"] else None,
        curves=[DegreeCurve(**curve) for curve in old["curves"] or ()],
    )
    return model, _row_results(old)


def _terms(packed: np.ndarray) -> list[Term]:
    """`packed` has a row for each factor: its term, variable, power and level."""
    return [
        tuple(Factor(variable, power, None if level == _NO_LEVEL else level) for _, variable, power, level in rows)
        for _, rows in groupby(packed.tolist(), key=itemgetter(0))
    ]


def _coefficients(predictor: dict[str, Any]) -> Coefficients:
    uncertainty = None
    if old := predictor["uncertainty"]:
        uncertainty = Uncertainty(
            centres=old["centres"],
            scales=old["scales"],
            root=old["root"][:, None],
            variances=old["weights"],
            dispersion=old["noise"],
            isotropic=old["isotropic"],
            df=old["df"],
            is_posterior=old["df"] is None,
        )
    return Coefficients(predictor["intercepts"], predictor["weights"], predictor["term_means"], uncertainty)


def _row_results(old: dict[str, Any]) -> RowResults:
    """Each row of the dataset has a segment: -1 if it was dropped, else its fold's or the holdout's."""
    segments, leave_one_out = old["segments"], old["leave_one_out"]
    held_out = segments == old["holdout_segment"]
    results = RowResults(np.flatnonzero(~held_out & (segments >= 0)), {})
    if "holdout" in old["validation"]:
        results.validation["holdout"] = PredictedRows(np.flatnonzero(held_out), Scored(**old["validation"]["holdout"]))
    if "cv" in old["validation"]:
        positions = np.flatnonzero(~held_out & (segments >= old["first_tested"]))
        folds = None if leave_one_out else segments[positions]
        scored = Scored(**old["validation"]["cv"], folds=folds, alone=leave_one_out)
        if leave_one_out and (predictable := ~np.isnan(scored.predicted)).any():
            positions, scored = positions[predictable], scored.take(predictable)
        results.validation["cv"] = PredictedRows(positions, scored)
    return results

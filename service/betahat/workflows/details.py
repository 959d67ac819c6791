"""What a stored model has beyond its description: its path, its rows' predictions and its exports."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from betahat.errors import Invalid
from betahat.models.exports.sql import Dialect, to_sql
from betahat.models.fitted import On
from betahat.models.inference import covariance_of
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import name_of
from betahat.models.trees import TreePredictor
from betahat.serving.answers import json_chunks, json_rows, runs_of, width_of
from betahat.serving.cache import ModelCache
from betahat.serving.outputs import Output, predicted_outputs
from betahat.serving.predict import DEFAULT_OPTIONS
from betahat.workflows.evaluated_rows import RowFinder

MOST_COVARIANCE_TERMS = 2000


def coefficient_path(scorer: Scorer) -> dict[str, Any]:
    if not (path := scorer.model.path):
        having = "Ridge, lasso, elastic net, LARS, penalised logistic, stepwise and best subset have one."
        raise Invalid("no_path", f"This model is a single fit, with no path. {having}")
    coefficients = [
        {"term": term, **label, "estimates": values, "standardized": values * spread}
        for output, label in enumerate(scorer.model.output_labels)
        for term, spread, values in zip(path.terms, path.spreads, path.estimates[:, output].T, strict=True)
    ]
    fields = {"parameter": path.parameter, "values": path.values, "chosen": path.chosen}
    return {"model": scorer.id, **fields, "coefficients": coefficients}


def covariance(scorer: Scorer) -> dict[str, Any]:
    predictor, model = scorer.linear, scorer.model
    if predictor is None or predictor.uncertainty is None:
        having = "Bayesian ridge has one, and so have unpenalised linear fits with more rows than terms and no "
        having += "`partly_listed` category."
        raise Invalid("no_covariance", f"This model has no covariance of its coefficients. {having}")
    if (size := model.family.outputs * (1 + len(predictor.terms))) > MOST_COVARIANCE_TERMS:
        detail = f"The matrix is given for up to {MOST_COVARIANCE_TERMS:,} coefficients, and this model has {size:,}."
        raise Invalid("no_covariance", detail)
    terms, matrix = covariance_of(predictor)
    names = [name_of(term, model.spec.variables) for term in terms]
    # An absent intercept, and a first class that is held at zero, are not estimates.
    is_estimated = np.count_nonzero(predictor.uncertainty.root, axis=0) > 0
    is_estimated[:, 0] |= predictor.uncertainty.intercept_variance > 0
    is_estimated[:, 1:][:, predictor.absorbed_places] = True
    outputs, places = np.nonzero(is_estimated)
    estimated = np.flatnonzero(is_estimated)
    return {
        "model": scorer.id,
        "terms": [names[place] for place in places],
        "classes": [model.classes[output] for output in outputs] if model.classes and len(is_estimated) > 1 else None,
        "matrix": matrix[estimated][:, estimated],
    }


def row_predictions(models: ModelCache, ref: str, on: On | None, offset: int, limit: int) -> Iterator[bytes]:
    """The JSON of a page of rows, each with its actual and its predicted value. It is encoded as it is taken."""
    scorer = models.get(ref)
    finder = RowFinder(models, scorer)
    evaluated = finder.stored(on)
    scored, page = evaluated.scored, slice(offset, offset + limit)
    positions, actual = evaluated.positions[page], scored.actual[page]
    outputs = [
        Output("rows", ["row"], positions.__getitem__),
        Output("actual", ["actual"], actual.__getitem__, scorer.classes),
        *predicted_outputs(scorer, DEFAULT_OPTIONS, scored.predicted[page]),
    ]
    if scored.folds is not None:
        outputs.append(Output("folds", ["fold"], scored.folds[page].__getitem__))
    if scored.weights is not None:
        outputs.append(Output("weights", ["weight"], scored.weights[page].__getitem__))
    if on == "train" and (influence := finder.influence(evaluated, page)):
        outputs += [Output(name, [name], values.__getitem__) for name, values in influence._asdict().items()]
    fields: dict[str, Any] = {"model": scorer.id, "on": evaluated.on, "total": len(scored.actual), "folds": None}
    if scorer.classes:
        fields["classes"] = scorer.classes
    fields |= {output.field: partial(json_rows, output) for output in outputs}
    return json_chunks(fields, runs_of(len(actual), width_of(outputs)))


def _linear(scorer: Scorer) -> LinearPredictor:
    if not scorer.linear:
        raise Invalid("not_exportable", "This export is for linear models. Use /export/lightgbm or /export/json.")
    return scorer.linear


def export_sql(scorer: Scorer, dialect: Dialect, table: list[str], keep: list[str]) -> str:
    return to_sql(scorer, _linear(scorer), dialect, table, keep)


def export_pipeline(scorer: Scorer) -> bytes:
    predictor = _linear(scorer)
    # scikit-learn and pandas take a second and much memory to import.
    from betahat.models.exports.pipeline import to_pipeline

    return to_pipeline(scorer, predictor)


def export_onnx(scorer: Scorer) -> bytes:
    predictor = _linear(scorer)
    # Only this export needs onnx and protobuf in memory.
    from betahat.models.exports.onnx_model import to_onnx

    return to_onnx(scorer, predictor)


def export_trees(scorer: Scorer) -> str:
    if not isinstance(scorer.predictor, TreePredictor):
        detail = "This export is for `gradient_boosting`. Use /export/sklearn, /export/sql or /export/json."
        raise Invalid("not_exportable", detail)
    return scorer.predictor.text

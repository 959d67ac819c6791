"""What a stored model has beyond its description: its path, its rows' predictions and its exports."""

from typing import Any

import numpy as np

from betahat.errors import Invalid
from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.models.exports.sql import Dialect, to_sql
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.trees import TreePredictor
from betahat.serving.answers import by_class, class_indices
from betahat.store import Store
from betahat.workflows.evaluate import Judged


def coefficient_path(store: Store, ref: str) -> dict[str, Any]:
    model_id = store.models.resolve(ref)
    artifact = store.models.artifact(model_id)
    if not (path := artifact["path"]):
        having = "Ridge, lasso, elastic net, LARS, penalised logistic, stepwise and best subset have one."
        raise Invalid("no_path", f"This model is a single fit, with no path. {having}")
    estimates = path["estimates"]
    labels = [{"class": label} for label in artifact["target"]["classes"]] if estimates.shape[1] > 1 else [{}]
    coefficients = [
        {"term": term, **label, "estimates": own, "standardized": own * spread}
        for output, label in enumerate(labels)
        for term, spread, own in zip(path["terms"], path["spreads"], estimates[:, output].T, strict=True)
    ]
    return {
        "model": model_id,
        **{key: path[key] for key in ("parameter", "values", "chosen")},
        "coefficients": coefficients,
    }


def row_predictions(scorer: Scorer, judged: Judged, offset: int, limit: int) -> dict[str, Any]:
    page = slice(offset, offset + limit)
    scored = judged.scored
    actual, predicted = scored.actual[page], scored.predicted[page]
    answer = {
        "model": scorer.id,
        "on": judged.on,
        "total": len(scored.actual),
        "rows": np.flatnonzero(judged.members)[page],
        "folds": None if scored.folds is None else scored.folds[page],
    }
    if not scorer.classes:
        return answer | {"actual": actual, "predictions": predicted}
    labels = np.array(scorer.classes, object)
    return answer | {
        "actual": labels[actual],
        "predictions": labels[class_indices(predicted, DEFAULT_THRESHOLD)],
        "classes": scorer.classes,
        **({"probabilities": by_class(predicted)} if scorer.outcome.probabilities else {"scores": predicted}),
    }


def _linear(scorer: Scorer) -> LinearPredictor:
    if not scorer.linear:
        raise Invalid("not_exportable", "This export is for linear models. Use /export/lightgbm or /export/json.")
    return scorer.linear


def export_sql(scorer: Scorer, dialect: Dialect, table: list[str], keep: list[str]) -> str:
    return to_sql(scorer, _linear(scorer), dialect, table, keep)


def export_pipeline(store: Store, scorer: Scorer) -> bytes:
    predictor = _linear(scorer)
    has_dates = any(column.kind == "datetime" for column in scorer.layout.inputs)
    has_products = any(len(term) > 1 for term in predictor.terms)
    if has_dates or (has_products and store.models.get(scorer.id)["request"]["interactions"]):
        cause = "dates" if has_dates else "interactions"
        detail = f"Stock scikit-learn transformers cannot express this model's {cause}."
        raise Invalid("not_exportable", f"{detail} Use /export/sql or /export/json.")
    # scikit-learn and pandas take a second and much memory to import.
    from betahat.models.exports.pipeline import to_pipeline

    return to_pipeline(scorer, predictor)


def export_trees(scorer: Scorer) -> str:
    if not isinstance(scorer.predictor, TreePredictor):
        detail = "This export is for `gradient_boosting`. Use /export/sklearn, /export/sql or /export/json."
        raise Invalid("not_exportable", detail)
    return scorer.predictor.text

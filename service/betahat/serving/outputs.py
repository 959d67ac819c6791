"""What an answer says of each row, whatever its format. Only here does serving turn scores into classes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from betahat.metrics.plain import label_text
from betahat.models.scorer import Scorer
from betahat.serving.predict import Prediction, PredictOptions


class Output(NamedTuple):
    """One field of a JSON answer, which is one or more columns of a table.

    `values` gives a run of rows, with the shape (rows,) or (rows, columns).
    """

    field: str
    columns: list[str]
    values: Callable[[slice], np.ndarray]
    # If there are labels, the values are positions among them.
    labels: list[Any] | None = None
    # If there are keys, JSON gives a row's values as an object.
    keys: list[str] | None = None


def threshold_of(scorer: Scorer, options: PredictOptions) -> float:
    return scorer.model.threshold if options.threshold is None else options.threshold


def class_fields(scorer: Scorer, options: PredictOptions) -> dict[str, Any]:
    """The fields of a JSON answer that say how to read a classifier's predictions."""
    if not scorer.classes:
        return {}
    if len(scorer.classes) > 2:
        return {"classes": scorer.classes}
    return {"classes": scorer.classes, "threshold": threshold_of(scorer, options)}


def predicted_outputs(scorer: Scorer, options: PredictOptions, predicted: np.ndarray) -> list[Output]:
    """The prediction and, for classes, its probabilities or score. `predicted` is as in `Scores`."""
    if not scorer.classes:
        return [Output("predictions", ["prediction"], predicted.__getitem__)]
    threshold = threshold_of(scorer, options)
    outputs = [Output("predictions", ["prediction"], lambda run: _classify(predicted[run], threshold), scorer.classes)]
    if options.probabilities and scorer.outcome.probabilities:
        columns = [f"probability_{label_text(label)}" for label in scorer.classes]
        outputs.append(Output("probabilities", columns, lambda run: _by_class(predicted[run])))
    elif options.probabilities:
        outputs.append(Output("scores", ["score"], predicted.__getitem__))
    return outputs


def few_rows_fields(scorer: Scorer, options: PredictOptions, linear_predictors: list[float]) -> dict[str, Any]:
    """The JSON fields of `predicted_outputs` and `class_fields`, without NumPy, for at most two classes."""
    scores = list(map(scorer.link.inverse_of_one, linear_predictors))
    if not scorer.classes:
        return {"predictions": scores}
    if scorer.outcome.probabilities:
        detail: dict[str, Any] = {"probabilities": [[1 - score, score] for score in scores]}
    else:
        detail = {"scores": scores}
    (negative, positive), threshold = scorer.classes, threshold_of(scorer, options)
    predictions = [positive if score >= threshold else negative for score in scores]
    return {"predictions": predictions, "classes": scorer.classes, "threshold": threshold, **detail}


def outputs_of(prediction: Prediction) -> list[Output]:
    """Every output that the request asked for, in the answer's order."""
    scores = prediction.scores
    predicted, bounds, contributions = scores.predicted, scores.bounds, scores.contributions
    outputs = predicted_outputs(prediction.scorer, prediction.options, predicted)
    if bounds is not None:
        outputs.append(Output("lower", ["lower"], bounds[0].__getitem__))
        outputs.append(Output("upper", ["upper"], bounds[1].__getitem__))
    if contributions is not None and scores.baselines is not None:
        inputs = list(prediction.scorer.expected)
        columns = [f"contribution_{name}" for name in inputs]
        outputs.append(Output("baseline", ["baseline"], scores.baselines.__getitem__))
        outputs.append(Output("contributions", columns, lambda run: contributions[:, run].T, keys=inputs))
    return outputs


def _classify(predicted: np.ndarray, threshold: float) -> np.ndarray:
    """Each row's position among the classes."""
    if predicted.ndim == 2:
        return predicted.argmax(axis=1)
    return (predicted >= threshold).astype(np.int8)


def _by_class(predicted: np.ndarray) -> np.ndarray:
    """Probabilities of shape (rows, classes)."""
    return predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])

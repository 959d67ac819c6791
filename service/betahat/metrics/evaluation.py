"""The metrics and the full evaluation that suit each kind of outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.metrics.binary import Binary
from betahat.metrics.multiclass import Multiclass
from betahat.metrics.regression import MeanFamily, errors, residual_summary
from betahat.metrics.scored import Scored

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Outcome:
    """What is predicted. A 0/1 number is a regression that also has the `labels` 0 and 1."""

    labels: Sequence[Any]
    probabilities: bool
    # Whether predictions are on the target's scale, so that their errors mean something.
    numeric: bool
    family: MeanFamily | None = None
    # With an exposure: the training rows' target for each unit of it.
    rate: float | None = None


def metrics(scored: Scored, outcome: Outcome, threshold: float) -> dict[str, Any]:
    if len(outcome.labels) > 2:
        return Multiclass(scored).metrics()
    ranked = Binary(scored, threshold, outcome.probabilities).metrics() if outcome.labels else {}
    return errors(scored, outcome.family) | ranked if outcome.numeric else ranked


def evaluate(scored: Scored, outcome: Outcome, threshold: float, max_points: int) -> dict[str, Any]:
    labels = list(outcome.labels)
    if len(labels) > 2:
        several = Multiclass(scored)
        classes = zip(labels, several.by_class, several.against_rest, strict=True)
        return {
            "metrics": several.metrics(),
            "confusion_matrix": {"labels": labels, "counts": several.counts},
            "per_class": [
                {"class": label, "metrics": own, **against_rest.curves(max_points)}
                for label, own, against_rest in classes
            ],
        }
    result: dict[str, Any] = {"metrics": {}}
    if outcome.numeric:
        result = {"metrics": errors(scored, outcome.family), "residuals": residual_summary(scored)}
    if labels:
        binary = Binary(scored, threshold, outcome.probabilities)
        result["metrics"] |= binary.metrics()
        result |= {"confusion_matrix": {"labels": labels, **binary.confusion()}, **binary.curves(max_points)}
    return result


def baseline(scored: Scored, outcome: Outcome, threshold: float, constant: np.ndarray) -> dict[str, Any]:
    """The metrics of a model that predicts `constant` for every row, or the training rate times its exposure."""
    if outcome.rate is not None and scored.offsets is not None:
        return metrics(replace(scored, predicted=outcome.rate * np.exp(scored.offsets)), outcome, threshold)
    if not outcome.labels:
        return errors(replace(scored, predicted=np.broadcast_to(constant, scored.actual.shape)), outcome.family)
    # Rows of one class are then alike, so one weighted row can stand for them all.
    classes = len(outcome.labels)
    weights = np.bincount(scored.actual.astype(np.intp, copy=False), scored.weights, classes).astype(float)
    present = np.flatnonzero(weights)
    predicted = np.repeat(np.asarray(constant)[None], len(present), axis=0)
    grouped = Scored(present.astype(float), predicted, weights[present])
    return evaluate(grouped, outcome, threshold, max_points=2)["metrics"]

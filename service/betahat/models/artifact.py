"""The stored form of a model: plain values and NumPy arrays, so that no library's upgrade can break it."""

from typing import Any, Literal

import numpy as np

from betahat.errors import Unavailable
from betahat.metrics.evaluation import Outcome
from betahat.metrics.scored import Scored
from betahat.tables.schema import ReadAs
from betahat.training.algorithms.base import Trained
from betahat.training.plan import is_zero_or_one
from betahat.training.rows.rows import TrainingRows
from betahat.training.rows.splits import DROPPED

FORMAT = 1

On = Literal["holdout", "cv", "train"]


def check_format(artifact: dict[str, Any]) -> None:
    if artifact["format"] > FORMAT:
        detail = f"This model has format {artifact['format']}, from a newer release. Upgrade betahat."
        raise Unavailable("artifact_too_new", detail)


def build_artifact(sample: TrainingRows, trained: Trained, dataset: str, read_as: ReadAs) -> dict[str, Any]:
    """Holdout and out-of-fold predictions are kept, so the default evaluation outlives the dataset."""
    partition, target = sample.partition, sample.target
    tested = [split.test for split in partition.splits[1:]]
    artifact: dict[str, Any] = {
        "format": FORMAT,
        "dataset": dataset,
        "read_as": read_as.model_dump(),
        "target": {
            "name": target.name,
            "kind": target.kind,
            "classes": None if target.levels is None else list(target.levels),
            "zero_or_one": is_zero_or_one(sample.plan.target),
        },
        "weights": sample.weights_column,
        "probabilities": trained.probabilities,
        "profile": trained.profile.to_plain(),
        "predictor": trained.predictor,
        "path": trained.path,
        "curves": trained.curves,
        "segments": partition.segment_of_row,
        "holdout_segment": partition.holdout,
        "first_tested": tested[0] if tested else 0,
        "leave_one_out": partition.leave_one_out,
        "validation": {},
    }
    training = scored_rows(sample, trained.fitted, member_rows(artifact, "train"))
    if sample.classes > 2:
        artifact["constant"] = np.bincount(training.actual, training.weights, sample.classes) / training.total
    else:
        artifact["constant"] = np.array(training.mean(training.actual))
    sides: dict[On, np.ndarray | None] = {
        "holdout": trained.fitted if partition.has_holdout else None,
        "cv": trained.out_of_fold,
    }
    for on, predicted in sides.items():
        if predicted is not None:
            scored = scored_rows(sample, predicted, member_rows(artifact, on))
            artifact["validation"][on] = {name: getattr(scored, name) for name in ("actual", "predicted", "weights")}
    return artifact


def scored_rows(sample: TrainingRows, predicted: np.ndarray, members: np.ndarray) -> Scored:
    """`predicted` covers the sample's used rows, and `members` marks some of those in the table."""
    if members.all():
        return Scored(sample.actual, predicted, sample.weights)
    weights = None if sample.weights is None else sample.weights[members]
    return Scored(sample.actual[members], predicted[members[sample.used]], weights)


def member_rows(artifact: dict[str, Any], on: On) -> np.ndarray:
    """Which of the dataset's rows are evaluated `on` that side."""
    segments, holdout = artifact["segments"], artifact["holdout_segment"]
    if on == "holdout":
        return segments == holdout
    return (segments != holdout) & (segments >= (artifact["first_tested"] if on == "cv" else DROPPED + 1))


def stored_predictions(artifact: dict[str, Any], on: On) -> tuple[np.ndarray, Scored]:
    """Which of the dataset's rows have a holdout or out-of-fold prediction, and those predictions."""
    members, alone = member_rows(artifact, on), on == "cv" and artifact["leave_one_out"]
    folds = artifact["segments"][members] if on == "cv" and not alone else None
    scored = Scored(**artifact["validation"][on], folds=folds, alone=alone)
    if alone and (known := ~np.isnan(scored.predicted)).any():
        members[members] = known
        scored = scored.take(known)
    return members, scored


def outcome_of(artifact: dict[str, Any]) -> Outcome:
    target, probabilities = artifact["target"], artifact["probabilities"]
    labels = target["classes"] or ([0, 1] if target["zero_or_one"] else [])
    return Outcome(labels, probabilities, numeric=not probabilities)

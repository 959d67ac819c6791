"""POST /evaluate: find the rows and their predictions, then measure them."""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from betahat.errors import Invalid, Notice, listing, quote
from betahat.metrics import evaluation
from betahat.metrics.comparison import compare_auc, compare_squared_errors
from betahat.metrics.evaluation import DEFAULT_THRESHOLD, Outcome
from betahat.metrics.scored import Scored
from betahat.models.fitted import On
from betahat.models.scorer import Scorer
from betahat.options import ColumnNames, Label, Options
from betahat.serving.cache import ModelCache
from betahat.serving.predict import JsonRows, ModelReference, check_threshold
from betahat.workflows.bare_scores import LARGEST, with_predictions, with_scores
from betahat.workflows.evaluated_rows import EvaluatedRows, RowFinder

Numbers = Annotated[list[Annotated[float, Field(ge=-LARGEST, le=LARGEST)]], Field(min_length=1)]


class EvaluateRequest(Options):
    """Give `model` with at most one of `on`, `dataset` and `rows`; or `actual` with `scores` or `predictions`."""

    model: ModelReference | None = None
    """An id, `name`, `name:3` or `name@alias`."""
    on: On | None = None
    """By default the holdout if there is one, else out-of-fold predictions."""
    dataset: Annotated[str, Field(max_length=200)] | None = None
    """Another dataset that has the target."""
    rows: JsonRows | None = None
    """Rows that have the target, as in /predict."""
    columns: ColumnNames | None = None
    compare: ModelReference | None = None
    """Another model, to test against on the same rows."""
    actual: Annotated[list[Label], Field(min_length=1)] | None = None
    scores: Numbers | None = None
    """For two classes: higher means the positive class. Scores between 0 and 1 count as probabilities."""
    predictions: Numbers | None = None
    """For regression."""
    positive_class: Label | None = None
    """With `scores`. By default 1, true or yes, else the rarer class."""
    threshold: float | None = None
    """The positive class is predicted at or above it; 0.5 by default."""
    max_points: int = Field(1000, ge=2, le=100_000)
    """Curves are thinned to this many points. Areas stay exact."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.given() - {"threshold", "max_points"}
        if self.model is None:
            if given not in (
                {"actual", "scores"},
                {"actual", "scores", "positive_class"},
                {"actual", "predictions"},
            ):
                raise ValueError("give `model`, or `actual` with `scores` (and `positive_class`) or `predictions`")
        elif given - {"model", "compare"} not in (set(), {"on"}, {"dataset"}, {"rows"}, {"rows", "columns"}):
            named = ", ".join(f"`{name}`" for name in sorted(given - {"model", "compare"}))
            raise ValueError(f"`model` goes with at most one of `on`, `dataset` and `rows`, but this has {named}")
        return self


class Evaluator:
    def __init__(self, models: ModelCache) -> None:
        self.store = models.store
        self.models = models

    def evaluate(self, request: EvaluateRequest) -> dict[str, Any]:
        if request.model is None:
            if request.scores is None:
                scored, outcome = with_predictions(request.actual or [], request.predictions or [])
            else:
                scored, outcome = with_scores(request.actual or [], request.scores, request.positive_class)
            constant = np.array(scored.mean(scored.actual))
            return {"model": None, "on": "given", **_measure(scored, outcome, constant, request, [])}
        scorer = self.models.get(request.model)
        return self.measure(scorer, self.find_rows(scorer, request), request)

    def measure(self, scorer: Scorer, evaluated: EvaluatedRows, request: EvaluateRequest) -> dict[str, Any]:
        compared, warnings = {}, evaluated.warnings
        if request.compare is not None:
            comparison, on_fewer_rows = self._compare(scorer, evaluated, self.models.get(request.compare), request)
            compared, warnings = {"comparison": comparison}, [*warnings, *on_fewer_rows]
        result = _measure(evaluated.scored, scorer.outcome, scorer.model.constant, request, warnings)
        return {"model": scorer.id, "on": evaluated.on, **result, **compared}

    def find_rows(self, scorer: Scorer, request: EvaluateRequest) -> EvaluatedRows:
        """The rows that the request names, with the model's predictions for them."""
        finder = RowFinder(self.models, scorer)
        if request.dataset is not None:
            return finder.of_dataset(self.store.datasets.get(request.dataset))
        if request.rows is not None:
            return finder.of_json(request.rows, request.columns)
        return finder.stored(request.on)

    def _compare(
        self, scorer: Scorer, evaluated: EvaluatedRows, rival: Scorer, request: EvaluateRequest
    ) -> tuple[dict[str, Any], list[Notice]]:
        same_target = scorer.model.spec.target.name == rival.model.spec.target.name
        if not same_target or list(scorer.outcome.labels) != list(rival.outcome.labels):
            detail = "Models are compared only on one target, with the same classes and the same positive class."
            raise Invalid("not_comparable", detail, "/compare")
        supplied = evaluated.on in ("dataset", "rows")
        other = self.find_rows(rival, request if supplied else request.model_copy(update={"on": evaluated.on}))
        if not supplied:
            self._check_partitions(scorer, rival, evaluated, other)
        common, ours, theirs = np.intersect1d(evaluated.positions, other.positions, True, return_indices=True)
        if not len(common):
            raise Invalid("not_comparable", "No row has a prediction from both models. Give a `dataset`.", "/compare")
        warnings = []
        if len(common) < len(evaluated.positions):
            message = f"The comparison is on the {len(common)} of these rows that the other model also has."
            warnings.append(Notice(code="fewer_rows", message=message))
        first, second = evaluated.scored.take(ours), other.scored.take(theirs)
        by_auc = len(scorer.classes or rival.classes or ()) == 2 and not first.alone
        test = compare_auc if by_auc else compare_squared_errors
        return {"model": rival.id, **test(first, replace(first, predicted=second.predicted))}, warnings

    def _check_partitions(self, scorer: Scorer, rival: Scorer, evaluated: EvaluatedRows, other: EvaluatedRows) -> None:
        """Dropped rows may set two models' partitions apart, but the options that divide the rows may not."""
        our_folds, their_folds = (np.asarray(side.scored.folds) for side in (evaluated, other))
        if scorer.model.dataset != rival.model.dataset:
            differing = ["dataset"]
        elif np.array_equal(evaluated.positions, other.positions) and np.array_equal(our_folds, their_folds):
            return
        else:
            ours, theirs = (self.store.models.get(side.id)["request"] for side in (scorer, rival))
            options = ("holdout", "seed", "cv") if evaluated.on == "cv" else ("holdout", "seed")
            differing = [option for option in options if ours[option] != theirs[option]]
        if differing:
            detail = f"The models' `{evaluated.on}` rows are not divided alike, as they differ in {listing(differing)}."
            remedy = "Train them alike, or give a `dataset` that neither has seen."
            raise Invalid("not_comparable", f"{detail} {remedy}", "/compare")


def _measure(
    scored: Scored, outcome: Outcome, constant: np.ndarray, request: EvaluateRequest, warnings: list[Notice]
) -> dict[str, Any]:
    if outcome.numeric and scored.actual.dtype.kind == "f" and ((scored.actual != 0) & (scored.actual != 1)).any():
        outcome = replace(outcome, labels=[])
    labels, threshold = outcome.labels, request.threshold
    if threshold is None:
        threshold = DEFAULT_THRESHOLD
    else:
        check_threshold(threshold, len(labels), outcome.probabilities and request.model is not None)
    if labels and scored.actual.min() == scored.actual.max():
        message = f"Every row is {quote(labels[int(scored.actual[0])])}, so there is no AUC and there are no curves."
        warnings = [*warnings, Notice(code="one_class", message=message)]
    return {
        "rows": len(scored.actual),
        "positive_class": labels[1] if len(labels) == 2 else None,
        **evaluation.evaluate(scored, outcome, threshold, request.max_points),
        "baseline": evaluation.baseline(scored, outcome, threshold, constant),
        "warnings": [warning.model_dump() for warning in warnings],
    }

"""POST /evaluate: find the rows and their predictions, then measure them."""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from betahat.errors import Invalid, Notice, listing, quote
from betahat.metrics import evaluation
from betahat.metrics.binary import rank
from betahat.metrics.comparison import compare_auc, compare_squared_errors
from betahat.metrics.evaluation import DEFAULT_THRESHOLD, Outcome
from betahat.metrics.scored import Scored
from betahat.models.fitted import On
from betahat.models.scorer import Scorer
from betahat.options import ColumnNames, Costs, Label, Options
from betahat.serving.cache import ModelCache
from betahat.serving.predict import JsonRows, ModelReference, check_threshold
from betahat.training.options import MOST_FOLDS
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
    """The positive class is predicted at or above it. By default it is the model's own, or 0.5."""
    costs: Costs | None = None
    """Adds the mistakes' `cost`. Without a `threshold`, the one that costs least on these rows is used."""
    max_points: int = Field(1000, ge=2, le=100_000)
    """Curves are thinned to this many points. Areas stay exact."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.given() - {"threshold", "costs", "max_points"}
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
            return {"model": None, "on": "given", **_measure(scored, outcome, constant, DEFAULT_THRESHOLD, request, [])}
        scorer = self.models.get(request.model)
        return self.measure(scorer, self.find_rows(scorer, request), request)

    def measure(self, scorer: Scorer, evaluated: EvaluatedRows, request: EvaluateRequest) -> dict[str, Any]:
        compared, warnings = {}, evaluated.warnings
        if request.compare is not None:
            comparison, on_fewer_rows = self._compare(scorer, evaluated, self.models.get(request.compare), request)
            compared, warnings = {"comparison": comparison}, [*warnings, *on_fewer_rows]
        result = _measure(
            evaluated.scored, scorer.outcome, scorer.model.constant, scorer.model.threshold, request, warnings
        )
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
        common, ours, theirs = np.intersect1d(*_row_keys(evaluated, other), return_indices=True)
        if not len(common):
            raise Invalid("not_comparable", "No row has a prediction from both models. Give a `dataset`.", "/compare")
        warnings = [warning for warning in other.warnings if warning.code == "optimistic"]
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
            differing = [option for option in options if _given(ours[option]) != _given(theirs[option])]
        if differing:
            detail = f"The models' `{evaluated.on}` rows are not divided alike, as they differ in {listing(differing)}."
            remedy = "Train them alike, or give a `dataset` that neither has seen."
            raise Invalid("not_comparable", f"{detail} {remedy}", "/compare")


def _given(option: Any) -> Any:
    """An option without the fields that change no split, which an earlier release may not have had."""
    if not isinstance(option, dict):
        return option
    return {name: value for name, value in option.items() if value is not None and name != "refit"}


def _row_keys(first: EvaluatedRows, second: EvaluatedRows) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that tell the rows apart. A counted row has an entry for each fold that it is in."""
    ours, theirs = first.scored, second.scored
    if ours.counted and theirs.counted and ours.folds is not None and theirs.folds is not None:
        return first.positions * (MOST_FOLDS + 1) + ours.folds, second.positions * (MOST_FOLDS + 1) + theirs.folds
    return first.positions, second.positions


def _measure(
    scored: Scored,
    outcome: Outcome,
    constant: np.ndarray,
    threshold: float,
    request: EvaluateRequest,
    warnings: list[Notice],
) -> dict[str, Any]:
    if outcome.numeric and scored.actual.dtype.kind == "f" and ((scored.actual != 0) & (scored.actual != 1)).any():
        outcome = replace(outcome, labels=[])
    labels, costs, cheapest = outcome.labels, request.costs, None
    if costs and len(labels) != 2:
        raise Invalid("invalid_option", "`costs` need a classifier of two classes.", "/costs")
    if costs and (ranking := rank(scored)).defined:
        threshold = cheapest = ranking.cheapest_threshold(costs.fn, costs.fp)
    if request.threshold is not None:
        threshold = request.threshold
        check_threshold(threshold, len(labels), outcome.probabilities and request.model is not None)
    if labels and scored.actual.min() == scored.actual.max():
        message = f"Every row is {quote(labels[int(scored.actual[0])])}, so there is no AUC and there are no curves."
        warnings = [*warnings, Notice(code="one_class", message=message)]
    result: dict[str, Any] = {
        "rows": scored.rows,
        "positive_class": labels[1] if len(labels) == 2 else None,
        **evaluation.evaluate(scored, outcome, threshold, request.max_points),
        "baseline": evaluation.baseline(scored, outcome, threshold, constant),
        "warnings": [warning.model_dump() for warning in warnings],
    }
    if costs:
        cells = result["confusion_matrix"]
        result["metrics"]["cost"] = (costs.fn * cells["fn"] + costs.fp * cells["fp"]) / scored.total
        result["best_threshold"] = cheapest
    return result

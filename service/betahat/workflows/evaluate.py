"""POST /evaluate: find the rows and their predictions, then measure them."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from betahat.errors import Invalid, Notice, listing, quote
from betahat.metrics import evaluation
from betahat.metrics.binary import Binary, rank
from betahat.metrics.comparison import compare_auc, compare_squared_errors
from betahat.metrics.evaluation import DEFAULT_THRESHOLD, Outcome
from betahat.metrics.groups import Grouping, measure_groups
from betahat.metrics.scored import Scored
from betahat.models.fitted import On
from betahat.models.scorer import Scorer
from betahat.options import ColumnName, ColumnNames, Costs, Label, Options
from betahat.serving.cache import ModelCache
from betahat.serving.predict import JsonRows, ModelReference, check_threshold
from betahat.training.options import MOST_FOLDS
from betahat.workflows.bare_scores import LARGEST, with_predictions, with_scores
from betahat.workflows.evaluated_groups import grouping_by
from betahat.workflows.evaluated_rows import EvaluatedRows, GivenFile, GivenRows, RowFinder, RowSource

MOST_RIVALS = 20
# The sets of fields that can say what to evaluate.
WITHOUT_A_MODEL = ({"actual", "scores"}, {"actual", "scores", "positive_class"}, {"actual", "predictions"})
SOURCES_OF_ROWS = (set[str](), {"on"}, {"dataset"}, {"rows"}, {"rows", "columns"})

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
    compare: ModelReference | Annotated[list[ModelReference], Field(min_length=1, max_length=MOST_RIVALS)] | None = None
    """Another model to test against on the same rows, or a list of them."""
    by: ColumnName | None = None
    """A column. Adds `groups`: the metrics for each of its levels, or for each month of a date."""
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
        sources = given - {"model", "compare", "by"}
        if self.model is None and given not in WITHOUT_A_MODEL:
            raise ValueError("give `model`, or `actual` with `scores` (and `positive_class`) or `predictions`")
        if self.model is not None and sources not in SOURCES_OF_ROWS:
            named = ", ".join(f"`{name}`" for name in sorted(sources))
            raise ValueError(f"`model` goes with at most one of `on`, `dataset` and `rows`, but this has {named}")
        return self


class Evaluator:
    """With a `file`, its rows are those that are evaluated."""

    def __init__(self, models: ModelCache, file: GivenFile | None = None) -> None:
        self._file = file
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
        model, warnings, comparisons, grouping = scorer.model, list(evaluated.warnings), [], None
        for reference in [request.compare] if isinstance(request.compare, str) else request.compare or []:
            rival = self.models.get(reference)
            other = self.rivals_rows(scorer, evaluated, rival, request)
            comparison, of_rival = self._compare(scorer, evaluated, rival, other)
            comparisons.append(comparison)
            warnings += [warning for warning in of_rival if warning not in warnings]
        if request.by is not None:
            source = self._source(request) or RowFinder(self.models, scorer).training_dataset()
            grouping = grouping_by(request.by, source, evaluated.positions, scorer, self.models.settings)
        result = _measure(
            evaluated.scored, scorer.outcome, model.constant, model.threshold, request, warnings, grouping
        )
        if isinstance(request.compare, str):
            [result["comparison"]] = comparisons
        elif comparisons:
            result["comparisons"] = comparisons
        return {"model": scorer.id, "on": evaluated.on, **result}

    def _source(self, request: EvaluateRequest) -> RowSource | None:
        """None if the request is for rows that the model stored."""
        if request.dataset is not None:
            return self.store.datasets.get(request.dataset)
        return self._file if request.rows is None else GivenRows(request.rows, request.columns)

    def find_rows(self, scorer: Scorer, request: EvaluateRequest) -> EvaluatedRows:
        """The rows that the request names, with the model's predictions for them."""
        finder, source = RowFinder(self.models, scorer), self._source(request)
        return finder.stored(request.on) if source is None else finder.of(source)

    def rivals_rows(
        self, scorer: Scorer, evaluated: EvaluatedRows, rival: Scorer, request: EvaluateRequest
    ) -> EvaluatedRows:
        """The rows on which `scorer` is `evaluated`, with the rival's predictions."""
        same_target = scorer.model.spec.target.name == rival.model.spec.target.name
        if not same_target or list(scorer.outcome.labels) != list(rival.outcome.labels):
            detail = "Models are compared only on one target, with the same classes and the same positive class."
            raise Invalid("not_comparable", f"{detail} Model {rival.id} differs.", "/compare")
        finder = RowFinder(self.models, rival)
        if (source := self._source(request)) is not None:
            return finder.of(source)
        if scorer.model.dataset != rival.model.dataset:
            differing = ["dataset"]
        elif not finder.has_stored(evaluated.on):
            differing = [evaluated.on]
        else:
            other = self.find_rows(rival, request.model_copy(update={"on": evaluated.on}))
            if not (differing := self._differing_options(scorer, rival, evaluated, other)):
                return other
        # Each out-of-fold row comes from a fit on part of the data, which a rival's whole fit would beat unfairly.
        if evaluated.on != "cv":
            return finder.like(evaluated, RowFinder(self.models, scorer).training_dataset())
        detail = f"The models' `{evaluated.on}` rows are not divided alike, as they differ in {listing(differing)}."
        remedy = "Train them alike, train this one with a `holdout`, or give a `dataset` that neither has seen."
        raise Invalid("not_comparable", f"{detail} {remedy}", "/compare")

    def _compare(
        self, scorer: Scorer, evaluated: EvaluatedRows, rival: Scorer, other: EvaluatedRows
    ) -> tuple[dict[str, Any], list[Notice]]:
        common, ours, theirs = np.intersect1d(*_row_keys(evaluated, other), return_indices=True)
        if not len(common):
            raise Invalid("not_comparable", "No row has a prediction from both models. Give a `dataset`.", "/compare")
        warnings = [warning for warning in other.warnings if warning.code == "optimistic"]
        warnings += [
            _unknown_overlap(side.id) for side, rows in ((scorer, evaluated), (rival, other)) if rows.overlap_unknown
        ]
        if len(common) < len(evaluated.positions):
            message = f"The comparison is on the {len(common)} of these rows that model {rival.id} also has."
            warnings.append(Notice(code="fewer_rows", message=message))
        if evaluated.scored.clusters is None:
            warnings += _dependent_rows(self.store.models.get(scorer.id)["request"])
        first, second = evaluated.scored.take(ours), other.scored.take(theirs)
        by_auc = len(scorer.classes or rival.classes or ()) == 2 and not first.alone
        test = compare_auc if by_auc else compare_squared_errors
        return {"model": rival.id, **test(first, replace(first, predicted=second.predicted)).described()}, warnings

    def _differing_options(
        self, scorer: Scorer, rival: Scorer, evaluated: EvaluatedRows, other: EvaluatedRows
    ) -> list[str]:
        """Dropped rows may set two models' partitions of a dataset apart, but the options that divide it may not."""
        our_folds, their_folds = (np.asarray(side.scored.folds) for side in (evaluated, other))
        if np.array_equal(evaluated.positions, other.positions) and np.array_equal(our_folds, their_folds):
            return []
        ours, theirs = (self.store.models.get(side.id)["request"] for side in (scorer, rival))
        options = ("holdout", "seed", "cv") if evaluated.on == "cv" else ("holdout", "seed")
        return [option for option in options if _given(ours[option]) != _given(theirs[option])]


def _unknown_overlap(model_id: str) -> Notice:
    message = (
        f"There is no telling whether model {model_id} was trained on some of these rows, since its training rows are "
        "too much alike or are not on this server. If it was, the comparison favours it. Use rows newer than its own."
    )
    return Notice(code="overlap_unknown", message=message)


def _dependent_rows(request: dict[str, Any]) -> list[Notice]:
    """The warning for a model whose request names a group, where the rows' groups are not known."""
    groups = (split.get("group") for split in (request["cv"], request["holdout"]) if split)
    if (group := next(filter(None, groups), None)) is None:
        return []
    message = (
        f"The comparison treats these rows as independent. If they come in groups by {quote(group)}, its interval "
        "may be far too narrow and its p-value too small. Use `by` to see whether the difference holds across them."
    )
    return [Notice(code="dependent_rows", message=message, columns=[group])]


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
    grouping: Grouping | None = None,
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
    }
    if costs:
        result["metrics"]["cost"] = _cost(result["confusion_matrix"], costs, scored)
        result["best_threshold"] = cheapest
    if grouping:
        result["groups"], of_groups = measure_groups(scored, grouping, partial(_of_group, outcome, threshold, costs))
        warnings = [*warnings, *of_groups]
    return result | {"warnings": [warning.model_dump() for warning in warnings]}


def _cost(cells: dict[str, Any], costs: Costs, scored: Scored) -> float:
    return (costs.fn * cells["fn"] + costs.fp * cells["fp"]) / scored.total


def _of_group(outcome: Outcome, threshold: float, costs: Costs | None, scored: Scored) -> dict[str, Any]:
    metrics = evaluation.metrics(scored, outcome, threshold)
    if costs:
        metrics["cost"] = _cost(Binary(scored, threshold, outcome.probabilities).confusion(), costs, scored)
    return metrics

"""POST /evaluate: find the rows and their predictions, then measure them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from betahat.errors import Conflict, Invalid, NotFound, Notice, listing, quote
from betahat.metrics import evaluation
from betahat.metrics.comparison import compare_auc, compare_squared_errors
from betahat.metrics.evaluation import DEFAULT_THRESHOLD, Outcome
from betahat.metrics.scored import Scored
from betahat.models.artifact import On, member_rows, stored_predictions
from betahat.models.scorer import Scorer, expectation
from betahat.models.variables import UNSEEN
from betahat.options import ColumnNames, Label, Options
from betahat.serving.cache import ModelCache
from betahat.serving.predict import JsonRows, ModelReference, check_threshold
from betahat.serving.rows import file_inputs, json_columns, typed_table
from betahat.store.datasets import StoredDataset
from betahat.tables.inputs import Expected
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import as_numbers
from betahat.workflows.bare_scores import LARGEST, with_predictions, with_scores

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


@dataclass(frozen=True)
class Judged:
    """A model's predictions beside the truth. `members` marks which of the source's rows they are."""

    on: str
    members: np.ndarray
    scored: Scored
    warnings: list[Notice]


class Evaluator:
    def __init__(self, models: ModelCache) -> None:
        self.store = models.store
        self.settings = models.settings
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
        return self.measure(scorer, self.judge(scorer, request), request)

    def measure(self, scorer: Scorer, judged: Judged, request: EvaluateRequest) -> dict[str, Any]:
        compared, warnings = {}, judged.warnings
        if request.compare is not None:
            comparison, on_fewer_rows = self._compare(scorer, judged, self.models.get(request.compare), request)
            compared, warnings = {"comparison": comparison}, [*warnings, *on_fewer_rows]
        result = _measure(judged.scored, scorer.outcome, scorer.constant, request, warnings)
        return {"model": scorer.id, "on": judged.on, **result, **compared}

    def judge(self, scorer: Scorer, request: EvaluateRequest) -> Judged:
        """The rows that the request names, with the model's predictions for them."""
        if request.dataset is not None:
            return self._on_dataset(scorer, self.store.datasets.get(request.dataset))
        if request.rows is not None:
            first = request.rows[0]
            expected = _expected(scorer, request.columns or (first if isinstance(first, dict) else ()))
            cells = json_columns(request.rows, request.columns, expected)
            return _on_table(scorer, typed_table(cells, len(request.rows), expected, scorer.read_as), "rows")
        artifact = self.store.models.artifact(scorer.id)
        if request.on == "train":
            return self._on_training_rows(scorer, member_rows(artifact, "train"))
        on = request.on or next(iter(artifact["validation"]), None)
        if on is None or on not in artifact["validation"]:
            lacking = {
                "holdout": "no holdout",
                "cv": "no cross-validation",
                None: "neither holdout nor folds",
            }[on]
            remedy = "Give a `dataset` or `rows`, set `on` to `train`, or train it again with one."
            raise Invalid("nothing_to_evaluate", f"The model was trained with {lacking}. {remedy}", "/on")
        return Judged(on, *stored_predictions(artifact, on), [])

    def training_dataset(self, scorer: Scorer) -> StoredDataset:
        try:
            return self.store.datasets.get(scorer.dataset)
        except NotFound:
            detail = f"This needs the model's training rows, but dataset {scorer.dataset} has been deleted."
            raise Conflict("dataset_deleted", detail) from None

    def _table(self, scorer: Scorer, dataset: StoredDataset) -> pa.Table:
        expected = _expected(scorer, [column.name for column in dataset.info.columns])
        return file_inputs(dataset, expected, [], ReadOptions(), scorer.read_as, self.settings).values

    def _on_dataset(self, scorer: Scorer, dataset: StoredDataset) -> Judged:
        judged = _on_table(scorer, self._table(scorer, dataset), "dataset")
        if dataset.id == scorer.dataset:
            message = "The model was trained on this dataset, so these figures are optimistic. Leave `dataset` out."
            judged.warnings.append(Notice(code="optimistic", message=message))
        return judged

    def _on_training_rows(self, scorer: Scorer, members: np.ndarray) -> Judged:
        table = self._table(scorer, self.training_dataset(scorer))
        return replace(_on_table(scorer, table, "train", members), warnings=[])

    def _compare(
        self, scorer: Scorer, judged: Judged, rival: Scorer, request: EvaluateRequest
    ) -> tuple[dict[str, Any], list[Notice]]:
        ours, theirs = (list(side.outcome.labels) for side in (scorer, rival))
        if scorer.target.name != rival.target.name or ours != theirs:
            detail = "Models are compared only on one target, with the same classes and the same positive class."
            raise Invalid("not_comparable", detail, "/compare")
        supplied = judged.on in ("dataset", "rows")
        other = self.judge(rival, request if supplied else request.model_copy(update={"on": judged.on}))
        if not supplied:
            self._check_partitions(scorer, rival, judged, other)
        common, warnings = judged.members & other.members, []
        if not common.any():
            raise Invalid("not_comparable", "No row has a prediction from both models. Give a `dataset`.", "/compare")
        if common.sum() < judged.members.sum():
            message = f"The comparison is on the {common.sum()} of these rows that the other model also has."
            warnings.append(Notice(code="fewer_rows", message=message))
        first, second = (side.scored.take(common[side.members]) for side in (judged, other))
        by_auc = len(scorer.classes or rival.classes or ()) == 2 and not first.alone
        test = compare_auc if by_auc else compare_squared_errors
        return {"model": rival.id, **test(first, replace(first, predicted=second.predicted))}, warnings

    def _check_partitions(self, scorer: Scorer, rival: Scorer, judged: Judged, other: Judged) -> None:
        """Dropped rows may set two models' partitions apart, but the options that divide the rows may not."""
        our_folds, their_folds = (np.asarray(side.scored.folds) for side in (judged, other))
        if scorer.dataset != rival.dataset:
            differing = ["dataset"]
        elif np.array_equal(judged.members, other.members) and np.array_equal(our_folds, their_folds):
            return
        else:
            ours, theirs = (self.store.models.get(side.id)["request"] for side in (scorer, rival))
            options = ("holdout", "seed", "cv") if judged.on == "cv" else ("holdout", "seed")
            differing = [option for option in options if ours[option] != theirs[option]]
        if differing:
            detail = f"The models' `{judged.on}` rows are not divided alike, as they differ in {listing(differing)}."
            remedy = "Train them alike, or give a `dataset` that neither has seen."
            raise Invalid("not_comparable", f"{detail} {remedy}", "/compare")


def _expected(scorer: Scorer, available: Any) -> dict[str, Expected]:
    expected = scorer.expected | {scorer.target.name: expectation(scorer.target)}
    if scorer.weights_column in available and scorer.weights_column is not None:
        expected.setdefault(scorer.weights_column, Expected("numeric"))
    return expected


def _on_table(scorer: Scorer, table: pa.Table, on: str, members: np.ndarray | None = None) -> Judged:
    target = scorer.target
    actual = np.concatenate([target.read(chunk) for chunk in table.column(target.name).chunks])
    known = ~np.isnan(actual) if target.levels is None else actual >= 0
    if members is None and target.levels and not known.all() and (strange := actual == UNSEEN).any():
        row = int(strange.argmax())
        value = quote(table.column(target.name)[row].as_py())
        detail = f"{quote(target.name)} is {value} in row {row}, but the classes are {listing(target.levels)}."
        raise Invalid("unknown_class", detail)
    scores = scorer.score(table, "average")
    warnings, weights = scores.warnings, None
    if not known.all():
        message = f"Left out {(~known).sum()} rows with no {quote(target.name)}."
        warnings.append(Notice(code="missing_target", message=message, columns=[target.name]))
    members = known if members is None else members
    if scorer.weights_column in table.column_names:
        weights = np.concatenate([as_numbers(chunk) for chunk in table.column(scorer.weights_column).chunks])
        if (wrong := members & ~(weights >= 0)).any():
            detail = f"Weights must be 0 or more, but {quote(scorer.weights_column)} is not in row {wrong.argmax()}."
            raise Invalid("invalid_weights", detail)
        members = members & (weights > 0)
    if not members.any():
        raise Invalid("nothing_to_evaluate", f"No row has both a {quote(target.name)} and a weight.")
    scored = Scored(actual, scores.predicted, weights)
    return Judged(on, members, scored if members.all() else scored.take(members), warnings)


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

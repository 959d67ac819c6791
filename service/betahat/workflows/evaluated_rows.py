"""The rows that a model is evaluated on, with its predictions beside the truth."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from betahat.charts.words import counted
from betahat.errors import Conflict, Invalid, NotFound, Notice, listing, quote
from betahat.formula.expressions import Evaluator
from betahat.metrics.fingerprints import fingerprints, share_seen
from betahat.metrics.scored import Scored
from betahat.models.artifact import load_row_results
from betahat.models.derived import as_numbers_of, derive
from betahat.models.fitted import FittedModel, On, RowResults
from betahat.models.inference import Influence, influence_of
from betahat.models.labels import find_label
from betahat.models.scorer import Scorer, expectation
from betahat.models.variables import MISSING, UNSEEN, Variable
from betahat.serving.cache import ModelCache
from betahat.serving.rows import file_inputs, json_columns, typed_table
from betahat.store.datasets import StoredDataset
from betahat.tables.inputs import Expected, Inputs
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import joined_numbers


@dataclass(frozen=True)
class EvaluatedRows:
    """`positions` says where the rows are in their source, which `on` names."""

    on: str
    positions: np.ndarray
    scored: Scored
    warnings: list[Notice]
    # Whether there is no telling if the model was trained on some of them.
    overlap_unknown: bool = False


class GivenRows(NamedTuple):
    """Rows in JSON: objects, or arrays that go with `columns`."""

    rows: list
    columns: list[str] | None


class GivenFile(NamedTuple):
    content: Path
    options: ReadOptions


RowSource = StoredDataset | GivenRows | GivenFile


class RowFinder:
    """Finds one model's rows and predictions: those that it stored, or those of a table."""

    def __init__(self, models: ModelCache, scorer: Scorer) -> None:
        self._store = models.store
        self._settings = models.settings
        self._scorer = scorer

    def _row_results(self) -> RowResults:
        models, model_id = self._store.models, self._scorer.id
        return load_row_results(models.rows(model_id) or models.artifact(model_id))

    def training_dataset(self) -> StoredDataset:
        dataset = self._scorer.model.dataset
        try:
            return self._store.datasets.get(dataset)
        except NotFound:
            detail = f"This needs the model's training rows, but dataset {dataset} has been deleted."
            raise Conflict("dataset_deleted", detail) from None

    def stored(self, on: On | None) -> EvaluatedRows:
        """The training rows, the holdout or the out-of-fold rows: by default the holdout, if there is one."""
        results = self._row_results()
        if not len(results.training_positions):
            detail = "This model was imported, and a bundle holds no rows. Give a `dataset` to judge it on."
            raise Conflict("imported_without_rows", detail)
        if on == "train":
            table = self._table(self.training_dataset())
            return replace(self._scored(table, on, results.training_positions, results.training_repeats), warnings=[])
        on = on or next(iter(results.validation), None)
        if on is None or on not in results.validation:
            lacking = {"holdout": "no holdout", "cv": "no cross-validation", None: "neither holdout nor folds"}[on]
            remedy = "Give a `dataset` or `rows`, set `on` to `train`, or train it again with one."
            raise Invalid("nothing_to_evaluate", f"The model was trained with {lacking}. {remedy}", "/on")
        predicted = results.validation[on]
        return EvaluatedRows(on, predicted.positions, predicted.scored, [])

    def has_stored(self, on: str) -> bool:
        return on == "train" or on in self._row_results().validation

    def of(self, source: RowSource) -> EvaluatedRows:
        if isinstance(source, GivenRows):
            return self._of_json(*source)
        return self._of_file(source) if isinstance(source, GivenFile) else self._of_dataset(source)

    def like(self, theirs: EvaluatedRows, dataset: StoredDataset) -> EvaluatedRows:
        """Another model's rows of its `dataset`, with this model's predictions."""
        evaluated = self._scored(self._table(dataset), theirs.on, theirs.positions, theirs.scored.weights)
        if dataset.id != self._scorer.model.dataset:
            return self._warned_if_seen(evaluated)
        return self._warned(evaluated, np.isin(theirs.positions, self._row_results().training_positions).mean())

    def _of_file(self, file: GivenFile) -> EvaluatedRows:
        def read(optional: list[str]) -> Inputs:
            expected = self._expected(optional)
            return file_inputs(file.content, expected, [], file.options, self._scorer.read_as, self._settings)

        weights = self._scorer.model.spec.weights
        try:
            inputs = read([] if weights is None else [weights])
        except Invalid as refusal:
            if weights is None or refusal.code != "missing_input":
                raise
            inputs = read([])
        evaluated = self._scored(inputs.values, "file")
        return self._warned_if_seen(replace(evaluated, warnings=[*inputs.warnings, *evaluated.warnings]))

    def _of_dataset(self, dataset: StoredDataset) -> EvaluatedRows:
        evaluated = self._scored(self._table(dataset), "dataset")
        if dataset.id != self._scorer.model.dataset:
            return self._warned_if_seen(evaluated)
        message = f"Model {self._scorer.id} was trained on this dataset, so its metrics are optimistic."
        warning = Notice(code="optimistic", message=f"{message} Leave `dataset` out.")
        return replace(evaluated, warnings=[*evaluated.warnings, warning])

    def _warned_if_seen(self, evaluated: EvaluatedRows) -> EvaluatedRows:
        """The rows may be those of the training file, uploaded again or among newer ones."""
        known = self._row_results().fingerprints
        if known is None:
            try:
                known = fingerprints(self.stored("train").scored)
            except Conflict:
                return replace(evaluated, overlap_unknown=True)
        share = share_seen(known, fingerprints(evaluated.scored))
        return replace(evaluated, overlap_unknown=True) if share is None else self._warned(evaluated, share)

    def _warned(self, evaluated: EvaluatedRows, share: float) -> EvaluatedRows:
        """`share` is that of the rows which the model was trained on."""
        if not share:
            return evaluated
        message = f"Model {self._scorer.id} was trained on {share:.0%} of these rows, so its metrics are optimistic."
        return replace(evaluated, warnings=[*evaluated.warnings, Notice(code="optimistic", message=message)])

    def influence(self, evaluated: EvaluatedRows, page: slice) -> Influence | None:
        """Of a page of the training rows."""
        table = self._table(self.training_dataset()).take(evaluated.positions[page])
        return influence_of(self._scorer, table, evaluated.scored.take(page)) if len(table) else None

    def _of_json(self, rows: list, columns: list[str] | None) -> EvaluatedRows:
        expected = self._expected(columns or (rows[0] if isinstance(rows[0], dict) else ()))
        cells = json_columns(rows, columns, expected)
        warnings: list[Notice] = []
        evaluated = self._scored(typed_table(cells, len(rows), expected, self._scorer.read_as, warnings), "rows")
        return self._warned_if_seen(replace(evaluated, warnings=[*warnings, *evaluated.warnings]))

    def _expected(self, available: Collection[str]) -> dict[str, Expected]:
        model = self._scorer.model
        target, weights = model.spec.target, model.spec.weights
        of_target = {v.name: expectation(v, model.zero_or_one) for v in model.spec.target_inputs or [target]}
        expected = of_target | self._scorer.expected
        if weights is not None and weights in available:
            expected.setdefault(weights, Expected("numeric"))
        return expected

    def _table(self, dataset: StoredDataset) -> pa.Table:
        expected = self._expected([column.name for column in dataset.info.columns])
        return file_inputs(dataset, expected, [], ReadOptions(), self._scorer.read_as, self._settings).values

    def _scored(
        self, table: pa.Table, on: str, positions: np.ndarray | None = None, repeats: np.ndarray | None = None
    ) -> EvaluatedRows:
        """The rows at `positions`, or else each row that has a target and a weight."""
        spec = self._scorer.model.spec
        if positions is not None and len(positions) < len(table):
            # The other rows may lie outside the domain of a formula's functions.
            taken = self._scored(table.take(positions), on, np.arange(len(positions)), repeats)
            return replace(taken, positions=positions)
        target = spec.target
        actual = _computed(target, spec.target_inputs, table) if spec.target_inputs else _read_target(target, table)
        usable = actual != MISSING if target.is_category else ~np.isnan(actual)
        scores = self._scorer.score(table, "average")
        warnings, weights = scores.warnings, None
        if not usable.all():
            message = f"Left out {counted((~usable).sum(), 'row')} with no {quote(target.name)}."
            warnings.append(Notice(code="missing_target", message=message, columns=[target.name]))
        if spec.weights in table.column_names:
            weights = joined_numbers(table.column(spec.weights).chunks)
            if positions is None and (wrong := usable & ~(weights >= 0)).any():
                detail = f"Weights must be 0 or more, but {quote(spec.weights)} is not in row {wrong.argmax()}."
                raise Invalid("invalid_weights", detail)
            usable &= weights > 0
        positions = np.flatnonzero(usable) if positions is None else positions
        if not len(positions):
            raise Invalid("nothing_to_evaluate", f"No row has both a {quote(target.name)} and a weight.")
        if target.levels and actual.min() <= UNSEEN and (strange := positions[actual[positions] == UNSEEN]).size:
            value = "another value" if spec.target_inputs else quote(table.column(target.name)[strange[0]].as_py())
            detail = (
                f"{quote(target.name)} is {value} in row {strange[0]}, but the classes are {listing(target.levels)}."
            )
            raise Invalid("unknown_class", detail)
        offsets = _offsets(self._scorer.model, table)
        scored = Scored(actual, scores.predicted, weights, counted=spec.weights_are == "frequency", offsets=offsets)
        if repeats is not None:
            return EvaluatedRows(on, positions, replace(scored.take(positions), weights=repeats), warnings)
        return EvaluatedRows(
            on, positions, scored if len(positions) == len(table) else scored.take(positions), warnings
        )


def _computed(variable: Variable, sources: list[Variable], table: pa.Table) -> np.ndarray:
    inputs = {source.name: source for source in sources}
    evaluator = Evaluator(lambda name: as_numbers_of(inputs[name], _read_target(inputs[name], table)), len(table))
    return derive(variable, evaluator)


def _offsets(model: FittedModel, table: pa.Table) -> np.ndarray | None:
    """Where the metrics need them. A missing one is the training mean, as in its row's prediction."""
    spec = model.spec
    if spec.offset is None or not model.family.is_judged_by_deviance:
        return None
    return np.nan_to_num(
        _computed(spec.variables[spec.offset], spec.inputs, table), nan=model.profile.means[spec.offset]
    )


def _read_target(target: Variable, table: pa.Table) -> np.ndarray:
    """Numbers, or the indices of classes. Text names a class if it can only mean that one."""
    column = table.column(target.name)
    actual = np.concatenate([target.read(chunk) for chunk in column.chunks])
    if target.kind == "categorical" and (strange := np.flatnonzero(actual == UNSEEN)).size:
        spellings = column.take(strange).cast(pa.string()).combine_chunks().dictionary_encode()
        # More spellings than this are not other names for the classes.
        if len(spellings.dictionary) <= 4 * target.width:
            found = [find_label(text, target.positions) for text in spellings.dictionary.to_pylist()]
            actual[strange] = np.array([target.positions.get(label, UNSEEN) for label in found])[spellings.indices]
    return actual

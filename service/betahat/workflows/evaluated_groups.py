"""The groups that `by` divides evaluated rows into: a column's levels, or the months of its dates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, did_you_mean, quote
from betahat.metrics.groups import Grouping
from betahat.models.labels import as_label
from betahat.models.scorer import Scorer
from betahat.serving.rows import file_inputs, json_columns
from betahat.settings import Settings
from betahat.store.datasets import StoredDataset
from betahat.tables.cells import as_text
from betahat.tables.inputs import Expected, Inputs, read_cells
from betahat.tables.kinds import choose_kind
from betahat.tables.schema import ReadOptions
from betahat.tables.survey import Survey
from betahat.workflows.evaluated_rows import GivenFile, GivenRows, RowSource


def grouping_by(name: str, source: RowSource, positions: np.ndarray, scorer: Scorer, settings: Settings) -> Grouping:
    """Of the rows at `positions` in the source. A column that the model reads is read in the same way here."""
    column: pa.Array | pa.ChunkedArray
    if isinstance(source, GivenRows):
        column = _of_json(name, source, scorer)
    elif isinstance(source, GivenFile):
        column = _of_file(name, source, scorer, settings)
    else:
        column = _of_dataset(name, source, scorer, settings)
    column = _as_levels(column.take(positions))
    levels = pc.unique(column).drop_null().sort()
    places = pc.index_in(column, levels).fill_null(len(levels)).to_numpy()
    values = [as_label(level) if isinstance(level, float) else level for level in levels.to_pylist()]
    return Grouping(name, places, values)


def _as_levels(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        return pc.strftime(column, "%Y-%m")
    if pa.types.is_floating(column.type):
        # Adding zero makes one level of 0 and -0.
        return pc.if_else(pc.is_finite(column), pc.add(column, 0.0), None)
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column


def _surveyed(texts: Sequence[pa.Array], missing: Sequence[str]) -> Expected:
    """The kind that an upload would give these cells."""
    return Expected(choose_kind(Survey.of(texts, missing)))


def _of_dataset(name: str, dataset: StoredDataset, scorer: Scorer, settings: Settings) -> pa.ChunkedArray:
    kinds = {column.name: column.kind for column in dataset.info.columns}
    if name not in kinds:
        hint = did_you_mean(name, list(kinds)[:2000])
        raise Invalid("unknown_column", f"The dataset has no column {quote(name)}.{hint}", "/by")
    expected = {name: scorer.expected.get(name) or Expected(kinds[name])}
    return file_inputs(dataset, expected, [], ReadOptions(), scorer.read_as, settings).values.column(name)


def _of_file(name: str, file: GivenFile, scorer: Scorer, settings: Settings) -> pa.ChunkedArray:
    def read(expected: dict[str, Expected], keep: list[str]) -> Inputs:
        # The model's inputs are among them because they help to find the header.
        return file_inputs(file.content, scorer.expected | expected, keep, file.options, scorer.read_as, settings)

    if name in scorer.expected:
        return read({}, []).values.column(name)
    try:
        written = read({}, [name]).kept.column(name)
    except Invalid as refusal:
        raise Invalid(refusal.code, refusal.detail.replace("`keep`", "`by`"), "/by") from None
    missing = [*file.options.missing, *(scorer.read_as.missing or ())]
    return read({name: _surveyed(list(map(as_text, written.chunks)), missing)}, []).values.column(name)


def _of_json(name: str, given: GivenRows, scorer: Scorer) -> pa.Array:
    cells = json_columns(given.rows, given.columns, {name: None})[name]
    if not (expected := scorer.expected.get(name)):
        texts = read_cells(name, cells, Expected("categorical"), scorer.read_as)
        expected = _surveyed([as_text(texts)], scorer.read_as.missing or [])
    return read_cells(name, cells, expected, scorer.read_as)

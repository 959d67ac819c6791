"""Where the rows of a request for predictions come from, and how each kind is read for a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from betahat import json_text
from betahat.cancellation import checkpoint
from betahat.errors import Invalid, Notice, TooLarge
from betahat.models.records import RecordReader
from betahat.models.scorer import Scorer
from betahat.models.variables import Values
from betahat.serving.predict import DEFAULT_OPTIONS, KeptColumns, PredictOptions
from betahat.serving.rows import file_inputs, json_columns, places_in, typed_table
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.datasets import StoredDataset
from betahat.tables.inputs import Expected
from betahat.tables.schema import ReadOptions

# For up to about this much JSON, Python adds faster than NumPy can be called.
MOST_BYTES_IN_PYTHON = 10_000

# Rows as a model's `RecordReader` has read them, and each one's linear predictor.
FewRows = tuple[list[Any], list[float]]


class Rows(NamedTuple):
    """Rows that are ready to be scored."""

    inputs: pa.Table | list[Values]
    length: int
    kept: KeptColumns
    warnings: Sequence[Notice] = ()


class Source(ABC):
    """The rows of one request, still unread, since their types depend on the model.

    Only `read` is needed. The other methods are shortcuts that give the same values, or None where they do not apply.
    """

    model: str
    options: PredictOptions

    @abstractmethod
    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        """Read the rows by the table reader's rules, or say what is wrong with them."""

    def read_if_small(self, scorer: Scorer, store: Store, settings: Settings) -> Rows | None:
        """Like `read`, unless a small request turns out to stand for many rows."""
        return self.read(scorer, store, settings)

    def read_typed(self, scorer: Scorer) -> Rows | None:
        """Read rows whose every value already has its input's type. This is as quick as decoding them."""
        return None

    def linear_predictors(self, scorer: Scorer) -> FewRows | None:
        """Score a few ordinary rows under the default options, without NumPy."""
        return None


class CellSource(Source):
    """Rows of Python's values: dictionaries, or lists that go with `columns`."""

    def __init__(self, options: PredictOptions, rows: Any, columns: list[str] | None) -> None:
        self.model, self.options = options.model, options
        self._rows, self._columns = rows, columns

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        if not isinstance(self._rows, list) or not self._rows:
            raise Invalid("invalid_rows", "Send the rows as an array of at least one row.", "/rows")
        keep, length = self.options.keep, len(self._rows)
        expected, weights = scorer.expected, self.options.optional_input(scorer)
        if weights is not None and weights in (self._columns or ()):
            expected = expected | {weights: Expected("numeric")}
        cells = json_columns(self._rows, self._columns, {**expected, **dict.fromkeys(keep)})
        if weights is not None and self._columns is None:
            expected = expected | {weights: Expected("numeric")}
            cells[weights] = [row.get(weights) for row in self._rows]
        kept = {name: cells[name] for name in keep}
        _refuse_nested(kept)
        warnings: list[Notice] = []
        return Rows(typed_table(cells, length, expected, scorer.read_as, warnings), length, kept, warnings)


def _refuse_nested(kept: Mapping[str, list[Any]]) -> None:
    for cells in kept.values():
        if not set(map(type, cells)).isdisjoint((list, dict)):
            raise Invalid("invalid_value", "A column to `keep` holds a list or an object. Send single values.", "/keep")


class RecordSource(Source):
    """The `rows` of a JSON request, which are objects."""

    def __init__(self, model: str, options: PredictOptions, rows: msgspec.Raw) -> None:
        self.model, self.options = model, options
        self._rows = rows

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        return CellSource(self.options, value_of(self._rows), None).read(scorer, store, settings)

    def read_typed(self, scorer: Scorer) -> Rows | None:
        if not (reader := _typed_reader(scorer, self.options)):
            return None
        pieces = json_text.array_pieces(self._rows, reader.read)
        return _joined(reader.values(records) if records else None for records in pieces)

    def linear_predictors(self, scorer: Scorer) -> FewRows | None:
        reader = scorer.records
        if reader and reader.sum and self.options is DEFAULT_OPTIONS and len(self._rows) <= MOST_BYTES_IN_PYTHON:
            return reader.sum.of_rows(self._rows)
        return None


class SplitSource(Source):
    """JSON rows that are arrays of any values, and go with `columns`."""

    def __init__(self, options: PredictOptions, rows: msgspec.Raw, columns: list[str]) -> None:
        self.model, self.options = options.model, options
        self._rows, self._columns = rows, columns

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        return CellSource(self.options, value_of(self._rows), self._columns).read(scorer, store, settings)

    def read_typed(self, scorer: Scorer) -> Rows | None:
        if memoryview(self._rows)[:1] != b"[":
            return None
        pieces = json_text.array_pieces(self._rows, msgspec.json.decode)
        runs = (json_columns(rows, self._columns, scorer.expected) if rows else {} for rows in pieces)
        try:
            return typed_rows(scorer, self.options, runs)
        except (Invalid, *json_text.DECODING_ERRORS):
            # `read` finds the fault again, and counts its row from the first piece.
            return None


def typed_rows(scorer: Scorer, options: PredictOptions, runs: Iterable[Mapping[str, list[Any]]]) -> Rows | None:
    """`Source.read_typed` from each column's cells, a run of rows at a time.

    Python's objects for the whole of a large request would outgrow the processor's cache, which slows every pass.
    """
    reader = _typed_reader(scorer, options)
    return _joined(map(reader.values_of_columns, runs)) if reader else None


def _typed_reader(scorer: Scorer, options: PredictOptions) -> RecordReader | None:
    """It reads the model's inputs alone, so it cannot serve options that need other columns."""
    return None if options.keep or options.optional_input(scorer) else scorer.records


def _joined(runs: Iterable[Values | None]) -> Rows | None:
    """None, as soon as one run could not be read."""
    read = []
    for values in runs:
        if values is None:
            return None
        read.append(values)
        checkpoint()
    return Rows(read, sum(values.rows for values in read), {})


def value_of(field: msgspec.Raw) -> Any:
    """A field's value. `json_text.decode` takes a long array a piece at a time, if it is a member of an object."""
    return json_text.decode(b"".join([b'{"value":', memoryview(field), b"}"]))["value"]


class MatrixSource(Source):
    """The `rows` of a JSON request as numbers of shape (rows, columns). `text` is the whole request."""

    def __init__(self, options: PredictOptions, matrix: np.ndarray, columns: list[str] | None, text: bytes) -> None:
        self.model, self.options = options.model, options
        self._matrix, self._columns, self._text = matrix, columns, text

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        # The matrix has lost the difference between 7 and 7.0, and the last digits of a long identifier.
        rows = json_text.decode(self._text)["rows"]
        return CellSource(self.options, rows, self._columns).read(scorer, store, settings)

    def read_typed(self, scorer: Scorer) -> Rows | None:
        columns, (length, width) = self._columns or [], self._matrix.shape
        if not scorer.takes_only_numbers or self.options.keep or len(columns) != width:
            return None
        if self.options.optional_input(scorer):
            return None
        places = list(places_in(columns, scorer.expected).values())
        run_length = max(1, json_text.MOST_SMALL_BYTES // (8 * width))
        runs = []
        for start in range(0, length, run_length):
            numbers = np.ascontiguousarray(self._matrix[start : start + run_length].T[places])
            runs.append(Values(numbers, np.empty((0, numbers.shape[1]), np.intp)))
        return Rows(runs, length, {})


class FileSource(Source):
    """A file in any format that can be uploaded."""

    def __init__(self, options: PredictOptions, file: Path | pa.Buffer | StoredDataset, reading: ReadOptions) -> None:
        self.model, self.options = options.model, options
        self._file, self._reading = file, reading

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        if weights := self.options.optional_input(scorer):
            try:
                return self._read(scorer.expected | {weights: Expected("numeric")}, scorer, settings)
            except Invalid as refusal:
                if refusal.code != "missing_input":
                    raise
        return self._read(scorer.expected, scorer, settings)

    def _read(self, expected: dict[str, Expected], scorer: Scorer, settings: Settings) -> Rows:
        inputs = file_inputs(self._file, expected, self.options.keep, self._reading, scorer.read_as, settings)
        kept = dict(zip(inputs.kept.column_names, inputs.kept.columns, strict=True))
        return Rows(inputs.values, inputs.values.num_rows, kept, inputs.warnings)

    def read_if_small(self, scorer: Scorer, store: Store, settings: Settings) -> Rows | None:
        # A compressed file can be a thousand times its size, which the reader finds out as it goes.
        limits = ("max_predict_bytes", "max_document_bytes")
        lowered = {name: min(getattr(settings, name), json_text.MOST_SMALL_BYTES) for name in limits}
        try:
            return self.read(scorer, store, settings.model_copy(update=lowered))
        except TooLarge:
            return None


class DatasetSource(Source):
    """A stored dataset, by its id or name."""

    def __init__(self, options: PredictOptions, dataset: str) -> None:
        self.model, self.options = options.model, options
        self._dataset = dataset

    def read(self, scorer: Scorer, store: Store, settings: Settings) -> Rows:
        return FileSource(self.options, store.datasets.get(self._dataset), ReadOptions()).read(scorer, store, settings)

    def read_if_small(self, scorer: Scorer, store: Store, settings: Settings) -> None:
        return None

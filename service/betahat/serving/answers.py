"""A prediction as JSON, CSV or Arrow, made a run of rows at a time so that a large answer can stream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, Notice, quote
from betahat.metrics.plain import to_json
from betahat.serving.outputs import Output, class_fields, few_rows_fields, outputs_of
from betahat.serving.predict import Prediction, PredictOptions
from betahat.serving.served import ServedModel
from betahat.tables.cells import text_of
from betahat.tables.write import arrow_chunks, csv_chunks, json_values

# Encoding this many cells holds the interpreter for about 10 ms.
RUN_CELLS = 1 << 17
# A run costs something for each column too, so even a very wide one has several rows.
FEWEST_RUN_ROWS = 8

_NO_ROWS = np.empty(0, int)


class Encoder(NamedTuple):
    """One format of answers."""

    # Refuses what it cannot write when it is called, and does the writing as its chunks are taken.
    any_rows: Callable[[ServedModel, Prediction], Iterator[bytes]]
    # A quicker way to the same answer under the default options, from each row's linear predictor.
    few_rows: Callable[[ServedModel, PredictOptions, list[float], Sequence[Notice]], bytes] | None = None


def runs_of(rows: int, columns: int) -> list[slice]:
    """Divide the rows of a table into runs of about `RUN_CELLS` cells."""
    length = max(FEWEST_RUN_ROWS, RUN_CELLS // columns)
    return [slice(start, min(start + length, rows)) for start in range(0, rows, length)]


def width_of(outputs: Iterable[Output]) -> int:
    return sum(len(output.columns) for output in outputs)


def _few_rows_json(
    scorer: ServedModel, options: PredictOptions, sums: list[float], warnings: Sequence[Notice]
) -> bytes:
    notices = [warning.model_dump() for warning in warnings] if warnings else ()
    return to_json({**scorer.naming, **few_rows_fields(scorer, options, sums), "warnings": notices})


def _json(scorer: ServedModel, prediction: Prediction) -> Iterator[bytes]:
    scores, outputs = prediction.scores, outputs_of(prediction)
    by_row = {output.field: partial(json_rows, output, skipped=scores.skipped) for output in outputs}
    fields = {
        **scorer.naming,
        "predictions": by_row.pop("predictions"),
        **class_fields(scorer, prediction.options),
        **by_row,
    }
    if scores.baselines is not None and scores.predicted.ndim == 1:
        # All rows share one baseline, unless each is explained for its own class.
        fields["baseline"] = scores.baselines[0]
    if prediction.kept:
        fields["kept"] = {name: partial(_kept_json, cells) for name, cells in prediction.kept.items()}
    fields["warnings"] = [warning.model_dump() for warning in prediction.warnings]
    return json_chunks(fields, runs_of(prediction.rows, width_of(outputs)))


def json_rows(output: Output, run: slice, skipped: np.ndarray = _NO_ROWS) -> list[Any]:
    """An output's JSON value for each row of a run. `skipped` are the rows, in order, that get null."""
    values = output.values(run)
    if output.labels is not None:
        values = np.array(output.labels, object)[values]
    rows = values.tolist()
    if output.keys is not None:
        rows = [dict(zip(output.keys, row, strict=True)) for row in rows]
    for row in _within(skipped, run):
        rows[row] = None
    return rows


def json_chunks(value: Any, runs: list[slice]) -> Iterator[bytes]:
    """A value's JSON. A function in it stands for an array, and gives that array's items for a run of rows.

    Functions are looked for in dicts and tuples, but not in lists.
    """
    if isinstance(value, tuple) and value:
        for place, member in enumerate(value):
            yield b"," if place else b"["
            yield from json_chunks(member, runs)
        yield b"]"
    elif isinstance(value, dict):
        opening = b"{"
        for key, member in value.items():
            yield opening + to_json(key) + b":"
            yield from json_chunks(member, runs)
            opening = b","
        yield b"}"
    elif callable(value):
        opening = b"["
        for run in runs:
            yield opening + to_json(value(run))[1:-1]
            opening = b","
        yield b"]" if runs else b"[]"
    else:
        yield to_json(value)


def _table(prediction: Prediction) -> tuple[Iterator[pa.RecordBatch], pa.Schema]:
    """The batches and schema of a table with the kept columns, then `prediction` and the other outputs."""
    outputs = outputs_of(prediction)
    names = [name for output in outputs for name in output.columns]
    if clashes := sorted(prediction.kept.keys() & names):
        detail = f"The answer has a column {quote(clashes[0])} of its own. Rename the one to `keep`, or ask for JSON."
        raise Invalid("invalid_option", detail, "/keep")
    kept = [_kept_array(cells) for cells in prediction.kept.values()]

    def batches_of(run: slice) -> list[pa.RecordBatch]:
        arrays = [array for output in outputs for array in _arrays(output, run, prediction.scores.skipped)]
        return pa.table([*(cells[run] for cells in kept), *arrays], [*prediction.kept, *names]).to_batches()

    batches = chain.from_iterable(map(batches_of, runs_of(prediction.rows, len(kept) + len(names))))
    first = next(batches)
    return chain([first], batches), first.schema


def _arrays(output: Output, run: slice, skipped: np.ndarray) -> list[pa.Array]:
    """An output's columns for a run of rows, with null for NaN."""
    length = run.stop - run.start
    mask = np.isin(np.arange(length), _within(skipped, run)) if len(skipped) else None
    columns = output.values(run).reshape(length, len(output.columns)).T
    arrays = [pa.array(column, mask=mask, from_pandas=True) for column in columns]
    return arrays if output.labels is None else [pa.array(output.labels).take(array) for array in arrays]


def _within(rows: np.ndarray, run: slice) -> np.ndarray:
    """Those of the sorted `rows` that lie in a run, counted from its start."""
    if not len(rows):
        return rows
    first, last = np.searchsorted(rows, [run.start, run.stop])
    return rows[first:last] - run.start


def _kept_json(cells: list[Any] | pa.ChunkedArray, run: slice) -> list[Any]:
    return cells[run] if isinstance(cells, list) else json_values(cells[run].combine_chunks())


def _kept_array(cells: list[Any] | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not isinstance(cells, list):
        return cells
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        # A JSON column can mix types, or hold an integer too large for Arrow.
        return pa.array([text_of(cell, ".") for cell in cells], pa.string())


AS_JSON = Encoder(_json, _few_rows_json)
AS_CSV = Encoder(lambda _, prediction: csv_chunks(*_table(prediction)))
AS_ARROW = Encoder(lambda _, prediction: arrow_chunks(*_table(prediction)))

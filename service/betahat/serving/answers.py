"""A prediction as JSON or as a table, a slice of rows at a time so that a large answer can stream."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, quote
from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.metrics.plain import label_text, to_json
from betahat.models.records import expit
from betahat.models.scorer import Scorer
from betahat.serving.predict import Prediction
from betahat.tables.cells import text_of
from betahat.tables.write import json_values

SLICE_VALUES = 1 << 17


def few_rows_json(scorer: Scorer, sums: list[float]) -> bytes:
    """What `json_chunks` gives under default options, from linear predictors."""
    classes = scorer.classes
    if classes is None:
        return to_json({"model": scorer.id, "predictions": sums, "warnings": []})
    probabilities = scorer.outcome.probabilities
    scores = list(map(expit, sums)) if probabilities else sums
    answer = {
        "model": scorer.id,
        "predictions": [classes[score >= DEFAULT_THRESHOLD] for score in scores],
        "classes": classes,
        "threshold": DEFAULT_THRESHOLD,
        "probabilities" if probabilities else "scores": [[1 - p, p] for p in scores] if probabilities else sums,
        "warnings": [],
    }
    return to_json(answer)


def class_indices(predicted: np.ndarray, threshold: float) -> np.ndarray:
    return (predicted >= threshold).view(np.int8) if predicted.ndim == 1 else predicted.argmax(axis=1)


def by_class(predicted: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted


def _slices(prediction: Prediction) -> list[slice]:
    width = len(prediction.scorer.layout.inputs) if prediction.options.explain else 1
    step = max(1, SLICE_VALUES // max(width, 1))
    return [slice(start, min(start + step, prediction.rows)) for start in range(0, prediction.rows, step)]


def is_small(prediction: Prediction) -> bool:
    return len(_slices(prediction)) == 1


def _json_fields(prediction: Prediction) -> dict[str, Any]:
    """Each field's value or, for those with an entry a row, a function of a slice."""
    scorer, scores = prediction.scorer, prediction.scores
    predicted, margins, contributions = scores.predicted, scores.margins, scores.contributions

    def each_row(values: Callable[[slice], Any]) -> Callable[[slice], list[Any]]:
        def listed(rows: slice) -> list[Any]:
            found = values(rows)
            found = found if isinstance(found, list) else found.tolist()
            for row in scores.skipped[slice(*np.searchsorted(scores.skipped, [rows.start, rows.stop]))]:
                found[row - rows.start] = None
            return found

        return listed

    def kept(cells: Any) -> Callable[[slice], list[Any]]:
        return lambda rows: cells[rows] if isinstance(cells, list) else json_values(cells[rows].combine_chunks())

    fields: dict[str, Any] = {"model": scorer.id, "predictions": each_row(lambda rows: predicted[rows])}
    if scorer.classes:
        labels = np.array(scorer.classes, object)
        fields["predictions"] = each_row(lambda rows: labels[class_indices(predicted[rows], prediction.threshold)])
        fields["classes"] = scorer.classes
        if len(labels) == 2:
            fields["threshold"] = prediction.threshold
        if prediction.options.probabilities and scorer.outcome.probabilities:
            fields["probabilities"] = each_row(lambda rows: by_class(predicted[rows]))
        elif prediction.options.probabilities:
            fields["scores"] = each_row(lambda rows: predicted[rows])
    if margins is not None:
        fields["lower"] = each_row(lambda rows: predicted[rows] - margins[rows])
        fields["upper"] = each_row(lambda rows: predicted[rows] + margins[rows])
    if contributions is not None and (baselines := scores.baselines) is not None:
        names = list(scorer.expected)
        fields["baseline"] = baselines[0] if predicted.ndim == 1 else each_row(lambda rows: baselines[rows])
        fields["contributions"] = each_row(
            lambda rows: [dict(zip(names, parts, strict=True)) for parts in contributions[:, rows].T.tolist()]
        )
    if prediction.kept:
        fields["kept"] = {name: kept(cells) for name, cells in prediction.kept.items()}
    return fields | {"warnings": [warning.model_dump() for warning in prediction.warnings]}


def json_chunks(prediction: Prediction) -> Iterator[bytes]:
    slices = _slices(prediction)

    def encode(value: Any) -> Iterator[bytes]:
        if isinstance(value, dict):
            for place, (key, member) in enumerate(value.items()):
                yield (b"," if place else b"{") + to_json(key) + b":"
                yield from encode(member)
            yield b"}"
        elif callable(value):
            for rows in slices:
                yield (b"," if rows.start else b"[") + to_json(value(rows))[1:-1]
            yield b"]"
        else:
            yield to_json(value)

    return encode(_json_fields(prediction))


def as_table(prediction: Prediction) -> pa.Table:
    """The kept columns, then `prediction` and whatever else was asked for."""
    scorer, scores = prediction.scorer, prediction.scores
    predicted = scores.predicted
    columns: dict[str, Any] = {"prediction": predicted}
    if scorer.classes:
        columns["prediction"] = class_indices(predicted, prediction.threshold)
        if prediction.options.probabilities and scorer.outcome.probabilities:
            for label, own in zip(scorer.classes, by_class(predicted).T, strict=True):
                columns[f"probability_{label_text(label)}"] = own
        elif prediction.options.probabilities:
            columns["score"] = predicted
    if scores.margins is not None:
        columns |= {"lower": predicted - scores.margins, "upper": predicted + scores.margins}
    if scores.contributions is not None:
        columns["baseline"] = scores.baselines
        columns |= {
            f"contribution_{name}": own for name, own in zip(scorer.expected, scores.contributions, strict=True)
        }
    skipped = np.isin(np.arange(prediction.rows), scores.skipped) if len(scores.skipped) else None
    arrays = {name: pa.array(values, mask=skipped) for name, values in columns.items()}
    if scorer.classes:
        arrays["prediction"] = pa.array(scorer.classes).take(arrays["prediction"])
    if clash := next((name for name in prediction.kept if name in arrays), None):
        detail = f"The answer has a column {quote(clash)} of its own. Rename the one to `keep`, or ask for JSON."
        raise Invalid("invalid_option", detail, "/keep")
    return pa.table({name: _as_array(cells) for name, cells in prediction.kept.items()} | arrays)


def _as_array(cells: list[Any] | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not isinstance(cells, list):
        return cells
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        # A JSON column can mix types, or hold an integer too large for Arrow.
        return pa.array([text_of(cell, ".") for cell in cells], pa.string())

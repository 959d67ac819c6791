"""A JSON request to /predict, from its text to a source of rows."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from betahat import json_text
from betahat.fail_fast import fail_fast
from betahat.json_text import DECODING_ERRORS, split_fields
from betahat.serving.matrix import read_matrix
from betahat.serving.predict import DEFAULT_OPTIONS, PredictOptions, PredictRequest
from betahat.serving.sources import CellSource, DatasetSource, MatrixSource, RecordSource, Source

_START_OF_ROWS = re.compile(rb'"rows"\s*:\s*\[\s*([\[{])?')
# The closing quote is optional, so that a string which is never closed is scanned only once.
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
# Each match costs a call into Python, so one takes in many strings. Its bound lets other threads have their turns.
_OTHER_TEXT_OR_NAN = re.compile(rb'((?:%b|[^"N]{1,100}){1,1000})|NaN' % _STRING)
_OPTION_NAMES = frozenset(PredictOptions.model_fields)
_REQUEST_NAMES = frozenset({*PredictRequest.model_fields, "data", "index"})

_decode = msgspec.json.Decoder().decode
_validate_options = fail_fast(PredictOptions)
_validate_request = fail_fast(PredictRequest)


def decode_request(text: bytes, overrides: Mapping[str, Any]) -> Source:
    """Choose the quickest decoder that suits the request. `overrides` take the place of its own options.

    A fault in the options raises pydantic's `ValidationError`.
    """
    start = _START_OF_ROWS.search(text)
    first_row = start[1] if start else None
    if first_row == b"{" and (records := _as_records(text, overrides)):
        return records
    if first_row == b"[" and (matrix := _as_matrix(text, overrides)):
        return matrix
    return _as_cells(text, overrides)


def is_request(text: bytes) -> bool:
    """Whether this JSON is a request with its rows inside, and not a table by itself."""
    try:
        fields = split_fields(text)
    except DECODING_ERRORS:
        return False
    return fields.keys() <= _REQUEST_NAMES and not fields.keys().isdisjoint(("rows", "data", "dataset"))


def with_plain_rows(fields: Any) -> Any:
    """A request's fields, with what pandas writes under `orient="split"` turned into `columns` and `rows`.

    The frame's `columns`, `index` and `data` may stand among the request's fields, or be its `rows`.
    """
    if not isinstance(fields, dict):
        return fields
    frame = fields.get("rows", fields)
    if not isinstance(frame, dict) or "columns" not in frame or "data" not in frame:
        return fields
    others = {name: value for name, value in fields.items() if name not in ("data", "index")}
    return others | {"columns": frame["columns"], "rows": frame["data"]}


def _as_records(text: bytes, overrides: Mapping[str, Any]) -> RecordSource | None:
    try:
        fields = split_fields(text)
        rows = fields.pop("rows")
        if len(fields) == 1 and not overrides and type(model := _decode(fields["model"])) is str:
            return RecordSource(model, DEFAULT_OPTIONS, rows)
        if not fields.keys() <= _OPTION_NAMES:
            return None
        options = {name: _decode(value) for name, value in fields.items()}
    except (*DECODING_ERRORS, KeyError):
        return None
    request = _without_its_rows(options, overrides)
    return RecordSource(request.model, request, rows)


def _as_matrix(text: bytes, overrides: Mapping[str, Any]) -> MatrixSource | None:
    if not (found := read_matrix(text)):
        return None
    fields, matrix = found
    request = _without_its_rows(fields, overrides)
    return MatrixSource(request, matrix, request.columns, text)


def _as_cells(text: bytes, overrides: Mapping[str, Any]) -> Source:
    fields = with_plain_rows(json_text.decode(text))
    if isinstance(fields, dict) and isinstance(rows := fields.get("rows"), list) and rows:
        request = _without_its_rows(fields, overrides)
        return CellSource(request, rows, request.columns)
    request = _validate_request({**fields, **overrides} if isinstance(fields, dict) else fields)
    return DatasetSource(request, request.dataset)


def _without_its_rows(fields: dict[str, Any], overrides: Mapping[str, Any]) -> PredictRequest:
    # Pydantic would copy every row. They are checked as they are read.
    return _validate_request({**fields, **overrides, "rows": [[]]})


def options_for(model: str, given: Mapping[str, Any]) -> PredictOptions:
    """The options that another protocol's parameters hold. A fault in them raises pydantic's `ValidationError`."""
    return _validate_options({**given, "model": model}) if given else DEFAULT_OPTIONS


def nan_as_null(text: bytes) -> bytes:
    """JSON in which each bare NaN, as Python's clients write a missing number, has become null."""
    if b"NaN" not in text:
        return text
    return _OTHER_TEXT_OR_NAN.sub(lambda found: found[1] or b"null", text)

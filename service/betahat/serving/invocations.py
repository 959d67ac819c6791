"""MLflow's scoring protocol: each of its JSON forms as a source of rows. The answer is that of /predict."""

import re
from itertools import chain
from typing import Any

import msgspec

from betahat import json_text
from betahat.errors import Invalid, listing, quote
from betahat.serving.arrays import Array, ArraySource
from betahat.serving.decoding import nan_as_null, options_for
from betahat.serving.predict import PredictOptions
from betahat.serving.sources import RecordSource, Source, SplitSource, value_of

FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")

_STARTS_WITH_A_RECORD = re.compile(rb"\[\s*\{")


def decode_invocation(model: str, text: bytes) -> Source:
    """A fault in `params`, which hold the options of /predict, raises pydantic's `ValidationError`."""
    fields = _fields_of(nan_as_null(text))
    forms = [form for form in FORMS if form in fields]
    if len(forms) != 1:
        detail = f"The body needs exactly one of {listing(FORMS)}, but has {listing(fields) or 'no field'}."
        raise Invalid("invalid_request", detail)
    params = value_of(fields["params"]) if "params" in fields else None
    if not isinstance(params, dict | None):
        raise Invalid("invalid_request", "`params` must be an object that holds options of /predict.")
    options = options_for(model, params or {})

    form, raw = forms[0], fields[forms[0]]
    if form == "dataframe_split":
        return _split(model, options, raw)
    if _STARTS_WITH_A_RECORD.match(memoryview(raw)):
        return RecordSource(model, options, raw)
    if memoryview(raw)[:1] != b"{":
        return ArraySource(model, options, [_array(form, value_of(raw))], are_named=False)
    columns = [_array(name, value_of(cells)) for name, cells in _fields_of(raw).items()]
    if not columns:
        raise Invalid("invalid_rows", f"{quote(form)} is empty. Send at least one row.")
    return ArraySource(model, options, columns)


def _split(model: str, options: PredictOptions, raw: msgspec.Raw) -> Source:
    frame = _fields_of(raw) if memoryview(raw)[:1] == b"{" else {}
    if "data" not in frame:
        raise Invalid("invalid_rows", "`dataframe_split` must be an object with `columns` and `data`.")
    if "columns" not in frame:
        return ArraySource(model, options, [_array("data", value_of(frame["data"]))], are_named=False)
    columns = value_of(frame["columns"])
    if not isinstance(columns, list) or not set(map(type, columns)) <= {str, int}:
        raise Invalid("invalid_rows", "`columns` must be an array of names.")
    return SplitSource(options.model_copy(update={"model": model}), frame["data"], list(map(str, columns)))


def _array(name: str, value: Any) -> Array:
    """A single value, an array of values, or an array of equally long arrays."""
    cells = value if isinstance(value, list) else [value]
    if not cells or cells[0] == []:
        raise Invalid("invalid_rows", f"{quote(name)} is empty. Send at least one row.")
    if not isinstance(cells[0], list):
        return Array(name, [len(cells)], cells)
    width = len(cells[0])
    for row, values in enumerate(cells):
        if not isinstance(values, list) or len(values) != width:
            raise Invalid(
                "invalid_rows", f"Row {row} of {quote(name)} must be an array of {width} values, as row 0 is."
            )
    return Array(name, [len(cells), width], list(chain.from_iterable(cells)))


def _fields_of(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw]:
    try:
        return json_text.split_fields(text)
    except json_text.DECODING_ERRORS as error:
        raise Invalid("invalid_json", f"The body is not a valid JSON object ({error}).") from None

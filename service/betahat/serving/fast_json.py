"""The quick ways through a JSON request to /predict, for well-typed rows.

Each gives None where it does not apply. The general way then gives the same answer, or names what is wrong.
"""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np

from betahat.models.scorer import Scorer
from betahat.models.values import Values
from betahat.serving.answers import few_rows_json
from betahat.serving.matrix import read_matrix
from betahat.serving.predict import Prediction, PredictOptions, PredictRequest, predict_values
from betahat.serving.rows import places_in

# Below this many values, Python adds faster than NumPy can be called.
MOST_VALUES_IN_PYTHON = 600

_START_OF_ROWS = re.compile(rb'"rows"\s*:\s*\[\s*(\[)?')
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode = msgspec.json.Decoder().decode
_DEFAULTS = PredictOptions(model="")


class Answered(NamedTuple):
    json: bytes
    rows: int


class Records(NamedTuple):
    """A request whose rows are objects, still unread, since their types depend on the model."""

    model: str
    options: PredictOptions
    rows: msgspec.Raw

    def predict(self, scorer: Scorer, as_json: bool) -> Answered | Prediction | None:
        reader, options = scorer.records, self.options
        if not reader or options.keep or not (records := reader.read(self.rows)):
            return None
        few = as_json and options is _DEFAULTS and len(records) * reader.width <= MOST_VALUES_IN_PYTHON
        if few and (sums := reader.sums(records)):
            return Answered(few_rows_json(scorer, sums), len(sums))
        values = reader.values(records)
        return None if values is None else predict_values(scorer, options, values)


class Matrix(NamedTuple):
    """A request whose rows are arrays of numbers."""

    model: str
    request: PredictRequest
    rows: np.ndarray

    def predict(self, scorer: Scorer, as_json: bool) -> Prediction | None:
        columns = self.request.columns or []
        if not scorer.takes_only_numbers or self.request.keep or len(columns) != self.rows.shape[1]:
            return None
        numbers = np.ascontiguousarray(self.rows.T[list(places_in(columns, scorer.expected).values())])
        return predict_values(scorer, self.request, Values(numbers, np.empty((0, len(self.rows)), np.intp)))


def parse(body: bytes) -> Records | Matrix | None:
    try:
        if (start := _START_OF_ROWS.search(body)) and start[1] and (found := read_matrix(body)):
            request = PredictRequest.model_validate({**found[0], "rows": [[]]})
            return Matrix(request.model, request, found[1])
        fields: dict[str, Any] = _split_fields(body)
        rows, model = fields.pop("rows"), _decode(fields["model"])
        if len(fields) == 1 and type(model) is str:
            return Records(model, _DEFAULTS, rows)
        options = PredictOptions.model_validate({key: _decode(value) for key, value in fields.items()})
        return Records(options.model, options, rows)
    except (msgspec.MsgspecError, KeyError, ValueError, RecursionError):
        return None

"""The Open Inference Protocol: a request's tensors as a source of rows, and a prediction as tensors."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from betahat.errors import Invalid, Notice, listing, quote
from betahat.metrics.plain import label_text, to_json
from betahat.serving.answers import Encoder, json_chunks, runs_of, width_of
from betahat.serving.arrays import ArraySource
from betahat.serving.decoding import nan_as_null, options_for
from betahat.serving.outputs import Output, few_rows_fields, outputs_of
from betahat.serving.predict import Prediction, PredictOptions
from betahat.serving.served import ServedModel
from betahat.serving.tensors import DTYPES, TEXT, Tensor, read_tensors, with_length

# The options of /predict that a request's `parameters` may hold. Clients add others, such as a priority.
OPTIONS = ("threshold", "interval", "explain", "on_unknown")

_INPUT_DATATYPES = {"numeric": "FP64", "boolean": "BOOL"}
_LABEL_DATATYPES: dict[frozenset[type], str] = {
    frozenset({bool}): "BOOL",
    frozenset({int}): "INT64",
    frozenset({float}): "FP64",
    frozenset({int, float}): "FP64",
}


class OutputParameters(msgspec.Struct):
    binary_data: bool | None = None


class RequestedOutput(msgspec.Struct):
    name: str
    parameters: OutputParameters | None = None


class InferenceRequest(msgspec.Struct):
    inputs: Annotated[list[Tensor], msgspec.Meta(min_length=1, max_length=100_000)]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: Annotated[list[RequestedOutput], msgspec.Meta(max_length=100)] | None = None


_decode_request = msgspec.json.Decoder(InferenceRequest).decode


def tensors_of(model: ServedModel) -> dict[str, list[dict[str, Any]]]:
    """The `inputs` and `outputs` of a model's metadata."""
    inputs = [(name, _INPUT_DATATYPES.get(expected.kind, TEXT), 1) for name, expected in model.expected.items()]
    outputs = [("prediction", _datatype(model.classes), 1)]
    if model.classes and model.outcome.probabilities:
        outputs.append(("probabilities", "FP64", len(model.classes)))
    elif model.classes:
        outputs.append(("scores", "FP64", 1))
    return {
        side: [{"name": name, "datatype": datatype, "shape": [-1, width]} for name, datatype, width in tensors]
        for side, tensors in (("inputs", inputs), ("outputs", outputs))
    }


class Inference:
    """One request and its answer, whose form the request chooses. Call `decode` before using `encoder`."""

    def __init__(self, model: str) -> None:
        self._model = model
        # Once an answer with binary tensors has been encoded, the length of the JSON before them.
        self.json_length: int | None = None

    @property
    def encoder(self) -> Encoder:
        return Encoder(self._any_rows, self._few_rows)

    def decode(self, text: bytes, binary: memoryview) -> ArraySource:
        """A fault in the options raises pydantic's `ValidationError`."""
        try:
            request = _decode_request(nan_as_null(text))
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise Invalid("invalid_request", f"The body is not an inference request: {error}.") from None
        parameters = request.parameters or {}
        self._id, self._requested = request.id, request.outputs
        self._all_binary = parameters.get("binary_data_output") is True
        options = options_for(self._model, {name: parameters[name] for name in OPTIONS if name in parameters})
        if options.on_unknown == "skip":
            raise Invalid("invalid_option", "A tensor cannot leave a row out. Use `on_unknown` 'average' or 'refuse'.")
        return ArraySource(self._model, options, read_tensors(request.inputs, binary))

    def _few_rows(
        self, model: ServedModel, options: PredictOptions, sums: list[float], warnings: Sequence[Notice]
    ) -> bytes:
        fields, rows = few_rows_fields(model, options, sums), len(sums)
        available = {"prediction": (_datatype(model.classes), fields["predictions"])}
        if "probabilities" in fields:
            available["probabilities"] = "FP64", list(chain.from_iterable(fields["probabilities"]))
        elif "scores" in fields:
            available["scores"] = "FP64", fields["scores"]
        tensors, binary = [], []
        for name, is_binary in self._chosen(list(available)):
            datatype, cells = available[name]
            tensor = {"name": name, "datatype": datatype, "shape": [rows, len(cells) // rows]}
            if is_binary:
                binary.append(_packed(cells, datatype))
                tensors.append(tensor | {"parameters": {"binary_data_size": len(binary[-1])}})
            else:
                tensors.append(tensor | {"data": cells})
        text = to_json(self._answer(model, warnings, tensors))
        self.json_length = len(text) if binary else None
        return b"".join([text, *binary])

    def _any_rows(self, model: ServedModel, prediction: Prediction) -> Iterator[bytes]:
        available = {_tensor_name(output): output for output in outputs_of(prediction)}
        runs = runs_of(prediction.rows, width_of(available.values()))
        tensors: list[dict[str, Any]] = []
        binary = []
        for name, is_binary in self._chosen(list(available)):
            output = available[name]
            shape = [prediction.rows, len(output.columns)]
            tensor = {"name": name, "datatype": _datatype(output.labels), "shape": shape}
            if is_binary:
                binary.append(output)
                tensors.append(tensor | {"parameters": {"binary_data_size": _binary_size(output, runs)}})
            else:
                tensors.append(tensor | {"data": partial(_flat_cells, output)})
        chunks = json_chunks(self._answer(model, prediction.warnings, tuple(tensors)), runs)
        if not binary:
            return chunks
        text = b"".join(chunks)
        self.json_length = len(text)
        return chain([text], (_packed_run(output, run) for output in binary for run in runs))

    def _chosen(self, available: list[str]) -> list[tuple[str, bool]]:
        """The name of each output to send, and whether it is to be binary."""
        if not self._requested:
            return [(name, self._all_binary) for name in available]
        chosen = {}
        for output in self._requested:
            if output.name not in available:
                detail = f"There is no output {quote(output.name)}. This model gives {listing(available)}."
                raise Invalid("invalid_option", detail)
            is_binary = output.parameters.binary_data if output.parameters else None
            chosen[output.name] = self._all_binary if is_binary is None else is_binary
        return list(chosen.items())

    def _answer(self, model: ServedModel, warnings: Sequence[Notice], tensors: Sequence[Any]) -> dict[str, Any]:
        model_id, name, version = model.identity
        answer: dict[str, Any] = {"model_name": name or model_id}
        if version is not None:
            answer["model_version"] = str(version)
        if self._id is not None:
            answer["id"] = self._id
        # A parameter is a single text, number or flag.
        answer["parameters"] = {"model": model_id}
        if warnings:
            answer["parameters"]["warnings"] = ",".join(dict.fromkeys(warning.code for warning in warnings))
        answer["outputs"] = tensors
        return answer


def _tensor_name(output: Output) -> str:
    return "prediction" if output.field == "predictions" else output.field


def _datatype(labels: Sequence[Any] | None) -> str:
    return "FP64" if labels is None else _LABEL_DATATYPES.get(frozenset(map(type, labels)), TEXT)


def _flat_cells(output: Output, run: slice) -> list[Any]:
    values = output.values(run).ravel()
    return (values if output.labels is None else np.array(output.labels, object)[values]).tolist()


def _packed(cells: list[Any] | np.ndarray, datatype: str) -> bytes:
    if datatype == TEXT:
        return b"".join(with_length(label_text(cell)) for cell in cells)
    return np.asarray(cells, DTYPES[datatype]).tobytes()


def _packed_labels(labels: list[Any]) -> list[bytes]:
    return [_packed([label], _datatype(labels)) for label in labels]


def _packed_run(output: Output, run: slice) -> bytes:
    if output.labels is None:
        return _packed(output.values(run), "FP64")
    return b"".join(map(_packed_labels(output.labels).__getitem__, output.values(run).tolist()))


def _binary_size(output: Output, runs: list[slice]) -> int:
    if output.labels is None:
        return runs[-1].stop * len(output.columns) * DTYPES["FP64"].itemsize
    sizes = np.array(list(map(len, _packed_labels(output.labels))))
    return sum(int(sizes[output.values(run)].sum()) for run in runs)

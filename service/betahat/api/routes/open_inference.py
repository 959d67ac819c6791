"""The Open Inference Protocol over REST, which KServe, Triton and MLServer speak."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Request
from fastapi.openapi.models import Example

from betahat.api.middleware.rules import RouteRules
from betahat.api.negotiation import BINARY
from betahat.api.openapi import answered_as
from betahat.api.protocol_errors import InferenceError, errors_as
from betahat.api.routes.infer_handler import infer, reference_in
from betahat.api.services import Services, ServicesDep
from betahat.metrics.schema import Described
from betahat.serving.open_inference import tensors_of
from betahat.serving.served import ServedModel

router = APIRouter(prefix="/v2", tags=["Other protocols"], responses=errors_as(InferenceError))

MODEL, VERSION = "/models/{name}", "/models/{name}/versions/{version}"
# The protocol names a platform by its project and its file format.
PLATFORM = "betahat_joblib"

ModelName = Annotated[
    str, Path(description="A model's name, `name@alias` or id.", openapi_examples={"mines": {"value": "mines"}})
]
Version = Annotated[str, Path(description="A version's number.", openapi_examples={"first": {"value": "1"}})]

_for_clients = RouteRules(for_predict_keys=True, is_quiet=True)
_inferring = RouteRules(handler=infer, for_predict_keys=True, is_quiet=True)


class ServerMetadata(Described):
    name: str
    version: str
    extensions: list[str]


class ServerLiveness(Described):
    live: bool


class ServerReadiness(ServerLiveness):
    ready: bool


class ModelReadiness(Described):
    name: str
    ready: bool


class TensorMetadata(Described):
    name: str
    datatype: str
    """Such as `FP64`, `FP32`, `INT64`, `BOOL`, or `BYTES` for text and dates."""
    shape: list[int]


class ModelMetadata(Described):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Tensor(TensorMetadata):
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None
    """Row after row. A binary tensor has the parameter `binary_data_size` in its place."""


class RequestedOutput(Described):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(Described):
    id: str | None = None
    parameters: dict[str, Any] | None = None
    """`threshold`, `interval`, `explain` and `on_unknown` as in /predict, and `binary_data_output`."""
    inputs: list[Tensor]
    """One tensor for each of the model's inputs, or one matrix of them in order."""
    outputs: list[RequestedOutput] | None = None


class InferenceResponse(Described):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str]
    """The `model`'s id, and the codes of any `warnings`."""
    outputs: list[Tensor]


_ONE_ECHO = {"inputs": [{"name": "echo", "shape": [1, 60], "datatype": "FP64", "data": [0.1] * 60}]}
InferenceBody = Annotated[
    InferenceRequest, Body(openapi_examples={"matrix": Example(summary="A sonar echo, as a matrix", value=_ONE_ECHO)})
]


@router.get("", summary="Server metadata")
@_for_clients
async def get_server_metadata(request: Request) -> ServerMetadata:
    """The server's name and version, and its extensions of the Open Inference Protocol."""
    return ServerMetadata(name="betahat", version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/health/live", summary="Server live")
@_for_clients
async def check_server_live() -> ServerLiveness:
    """Like /health/live. Needs no key."""
    return ServerLiveness(live=True)


@router.get("/health/ready", summary="Server ready")
@_for_clients
async def check_server_ready(services: ServicesDep) -> ServerReadiness:
    """Ready whenever /health/ready is. Needs no key."""
    await asyncio.to_thread(services.store.passing_faults)
    return ServerReadiness(live=True, ready=True)


@router.get(MODEL, summary="Model metadata")
@_for_clients
def get_model_metadata(services: ServicesDep, name: ModelName) -> ModelMetadata:
    """The tensors that a model takes and gives, and its name's versions."""
    return _metadata(services, services.models.get(name))


@router.get(VERSION, summary="A version's metadata")
@_for_clients
def get_version_metadata(services: ServicesDep, name: ModelName, version: Version) -> ModelMetadata:
    """The tensors that one version takes and gives."""
    return _metadata(services, services.models.get(reference_in({"name": name, "version": version})))


@router.get(f"{MODEL}/ready", summary="Model ready")
@_for_clients
def check_model_ready(services: ServicesDep, name: ModelName) -> ModelReadiness:
    """Loads the model if need be. One that cannot be loaded is an error."""
    services.models.get(name)
    return ModelReadiness(name=name, ready=True)


@router.get(f"{VERSION}/ready", summary="Version ready")
@_for_clients
def check_version_ready(services: ServicesDep, name: ModelName, version: Version) -> ModelReadiness:
    """Loads the version if need be."""
    services.models.get(reference_in({"name": name, "version": version}))
    return ModelReadiness(name=name, ready=True)


@router.post(f"{MODEL}/infer", summary="Infer", response_model=InferenceResponse, responses=answered_as(BINARY))
@_inferring
async def infer_model(name: ModelName, request: InferenceBody) -> None:
    """Gives `prediction` and, for classes, `probabilities`. Tensors may be binary, in either direction."""
    raise AssertionError("The middleware sends inferences to their handler; this route only describes them.")


@router.post(
    f"{VERSION}/infer", summary="Infer with a version", response_model=InferenceResponse, responses=answered_as(BINARY)
)
@_inferring
async def infer_version(name: ModelName, version: Version, request: InferenceBody) -> None:
    """The same, from one version of a name."""
    raise AssertionError("The middleware sends inferences to their handler; this route only describes them.")


def _metadata(services: Services, model: ServedModel) -> ModelMetadata:
    name = model.identity.name
    versions = [str(version) for version in sorted(services.store.models.versions(name))] if name else []
    fields = {"name": name or model.id, "versions": versions, "platform": PLATFORM}
    return ModelMetadata.model_validate(fields | tensors_of(model))

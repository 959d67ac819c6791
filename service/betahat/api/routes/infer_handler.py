"""The Open Inference Protocol's POST .../infer as plain ASGI, as /predict is."""

from functools import partial

from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from betahat import json_text
from betahat.api.heavy import HeavyWork
from betahat.api.negotiation import BINARY, JSON
from betahat.api.routes.predict_handler import read_json_body, send_answer
from betahat.api.services import Services
from betahat.api.validation import invalid_fields
from betahat.errors import Invalid
from betahat.serving.open_inference import Inference
from betahat.serving.predict import PredictOptions
from betahat.serving.serve import serve
from betahat.serving.sources import Source

JSON_LENGTH = "Inference-Header-Content-Length"

_JSON_LENGTH = JSON_LENGTH.lower().encode()
_NO_BYTES = memoryview(b"")


def reference_in(path: dict[str, str]) -> str:
    return f"{path['name']}:{path['version']}" if "version" in path else path["name"]


async def infer(services: Services, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
    inference, heavy = Inference(reference_in(scope["path_params"])), HeavyWork(services.heavy, receive)
    body = await read_json_body(services, headers, receive)
    decode = partial(_decode, inference, body, headers.get(_JSON_LENGTH), services.settings.max_json_bytes)
    answer = await serve(services.models, decode, json_text.is_small(body), inference.encoder, heavy.run)
    if inference.json_length is None:
        await send_answer(services, answer, JSON, heavy, scope, receive, send)
    else:
        length = {JSON_LENGTH: str(inference.json_length)}
        await send_answer(services, answer, BINARY, heavy, scope, receive, send, length)


def _decode(inference: Inference, body: bytes, json_length: bytes | None, limit: int) -> Source:
    if json_length is None:
        text, binary = json_text.plain_text(body, limit), _NO_BYTES
    else:
        # This only inflates a body that starts with JSON in UTF-8.
        body = json_text.plain_text(body, limit)
        if not (json_length.isdigit() and len(json_length) < 20 and int(json_length) <= len(body)):
            raise Invalid("invalid_request", f"{JSON_LENGTH} must be the length of the JSON that starts the body.")
        text, binary = body[: int(json_length)], memoryview(body)[int(json_length) :]
    try:
        return inference.decode(text, binary)
    except ValidationError as error:
        raise invalid_fields(error, PredictOptions) from None

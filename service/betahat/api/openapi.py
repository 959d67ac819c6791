"""What the OpenAPI document needs beyond what FastAPI writes."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from fastapi import FastAPI

from betahat.api.middleware.guard import is_open

Document = dict[str, Any]

# How a file is described under its media type: by itself, and as the part of a form.
A_FILE = {"schema": {"type": "string", "format": "binary"}}
A_FORM_WITH_A_FILE = {"schema": {"type": "object", "properties": {"file": A_FILE["schema"]}, "required": ["file"]}}


def answered_as(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """The `responses` entry of a route that can answer with a file of these types."""
    return {200: {"content": dict.fromkeys(media_types, A_FILE)}}


def amend_document(app: FastAPI, has_keys: bool) -> None:
    generate = app.openapi

    @cache
    def amended() -> Document:
        document = generate()
        _defaults_in_words(document)
        if has_keys:
            _describe_keys(document)
        return document

    app.openapi = amended  # type: ignore[method-assign]


def _defaults_in_words(document: Document) -> None:
    """Move the default of each field of a request into its description.

    openapi-typescript makes a field with a default a required one, and other generators send the default of the day
    on which they ran.
    """
    schemas = document["components"]["schemas"]
    bodies = [operation.get("requestBody") for path in document["paths"].values() for operation in path.values()]
    waiting, done = set(_references(bodies)), set()
    while waiting:
        done.add(name := waiting.pop())
        waiting |= set(_references(schemas[name])) - done
        for field in schemas[name].get("properties", {}).values():
            default = field.pop("default", None)
            if default not in (None, [], {}):
                field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()


def _references(node: Any) -> Iterator[str]:
    """The names of the schemas that a part of the document refers to."""
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for member in node:
            yield from _references(member)


def _describe_keys(document: Document) -> None:
    """Declare bearer keys, which gives Swagger UI its Authorize button."""
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if is_open(path) else [{"key": []}]

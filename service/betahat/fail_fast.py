"""Validation whose cost does not grow with the number of faults.

Pydantic builds an error for every wrong item of a list and for every unknown field. For a large body that takes
hundreds of times the body's size in memory, and only the first few errors are ever shown.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

MOST_FAULTS = 20

_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


def fail_fast(annotation: Any) -> Callable[[Any], Any]:
    """A function that validates as this type, but stops at the first wrong item of each collection."""
    schema = _stopping_early(TypeAdapter(annotation).core_schema)
    # Pydantic would otherwise reuse each model's own validator, and ignore what was changed inside it.
    return SchemaValidator(schema, _use_prebuilt=False).validate_python


def _stopping_early(node: Any) -> Any:
    """A changed copy of a part of one of pydantic's core schemas."""
    if type(node) in (list, tuple):
        return type(node)(map(_stopping_early, node))
    if not isinstance(node, dict):
        return node
    node = {key: value if key == "default" else _stopping_early(value) for key, value in node.items()}
    if node.get("type") in _COLLECTIONS:
        node["fail_fast"] = True
    elif node.get("type") == "model":
        known = {field.alias or name for name, field in node["cls"].model_fields.items()}
        node["schema"] = core_schema.no_info_before_validator_function(partial(_few_unknown, known), node["schema"])
    return node


def _few_unknown(known: set[str], fields: Any) -> Any:
    """The fields that a model knows, and only the first few others."""
    if not isinstance(fields, dict) or len(fields) <= len(known) + MOST_FAULTS:
        return fields
    unknown = islice((name for name in fields if name not in known), MOST_FAULTS)
    return {name: fields[name] for name in (*(known & fields.keys()), *unknown)}

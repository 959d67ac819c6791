"""Ids, and the names that users give to datasets, models and aliases."""

import re
import secrets
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

_ID = re.compile(r"(ds|mdl|job)_[0-9a-f]{16}")
_NAME = re.compile(r"[^:@/\x00-\x1f\x7f\ud800-\udfff]{1,100}")


def new_id(prefix: Literal["ds", "mdl", "job"]) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_name(text: str) -> bool:
    # Clients resolve "." and ".." in a URL, so nothing stored under them could be fetched.
    return _NAME.fullmatch(text) is not None and not is_id(text) and text not in (".", "..")


def _checked(text: str) -> str:
    if not is_name(text):
        raise ValueError("a name holds no ':', '@', '/' or control character, and is not an id, '.' or '..'")
    return text


Name = Annotated[
    str,
    Field(min_length=1, max_length=100, json_schema_extra={"pattern": "^[^:@/]+$"}),
    AfterValidator(_checked),
]

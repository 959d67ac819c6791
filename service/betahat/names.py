"""Ids, keys' fingerprints, and the names that users give to datasets, models, aliases and tags."""

import hashlib
import re
import secrets
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

_ID = re.compile(r"(ds|mdl|job)_[0-9a-f]{16}")
_NAME = re.compile(r"[^:@/\x00-\x1f\x7f\ud800-\udfff]{1,100}")
_TAG_NAME = re.compile(r"[^:=\x00-\x1f\x7f\ud800-\udfff]{1,100}")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def new_id(prefix: Literal["ds", "mdl", "job"]) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


@cache
def key_fingerprint(key: bytes) -> str:
    """A label that tells keys apart. The hash is a slow one, so that the label is little help in guessing a key."""
    return hashlib.pbkdf2_hmac("sha256", key, b"betahat key fingerprint", 200_000, dklen=6).hex()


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


def _storable(text: str) -> str:
    if _UNSTORABLE.search(text):
        raise ValueError("the text holds a NUL or half of a \\u character")
    return text


def _checked_tags(tags: dict[str, str]) -> dict[str, str]:
    if not all(map(_TAG_NAME.fullmatch, tags)):
        raise ValueError("a tag's name has 1 to 100 characters, and no ':', '=' or control character")
    return tags


# Text that both kinds of database can store and compare.
ShortText = Annotated[str, Field(max_length=1000), AfterValidator(_storable)]
Tags = Annotated[dict[str, ShortText], Field(max_length=50), AfterValidator(_checked_tags)]

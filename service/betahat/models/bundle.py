"""A bundle: a model as a zip file of JSON and NumPy arrays, to move it to another server.

| Member         | Holds                                                                     |
| -------------- | ------------------------------------------------------------------------- |
| bundle.json    | The `Manifest`                                                            |
| model.json     | The `FittedModel`, in which an array is its number, and trees are text    |
| arrays/<n>.npy | Each array, of floats, integers or booleans                               |
"""

import io
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from betahat.errors import Invalid, TooLarge, quote
from betahat.models import artifact
from betahat.models.distributions import Distributions
from betahat.models.fitted import FittedModel

FORMAT = 1
MANIFEST, MODEL = "bundle.json", "model.json"
MOST_MEMBERS = 200_000
# Python's objects for a JSON value take about this much, however short its text is.
BYTES_A_VALUE = 64

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError)


class _Formats(msgspec.Struct, frozen=True):
    format: int
    model_format: int


class Manifest(_Formats, frozen=True):
    # What GET /models/{ref} answered.
    description: dict[str, Any]
    distributions: Distributions | None


def bad_bundle(reason: str) -> Invalid:
    return Invalid(
        "bad_bundle", f"The bundle cannot be used: {reason}. Send what GET .../export/bundle gave, unchanged."
    )


def write_bundle(model: FittedModel, description: dict[str, Any], distributions: Distributions | None) -> bytes:
    stored, file = artifact.to_artifact(model), io.BytesIO()
    manifest = Manifest(FORMAT, stored["format"], description, distributions)
    members = {MANIFEST: msgspec.json.encode(manifest), MODEL: stored["json"]}
    for number, array in enumerate(stored["arrays"]):
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        members[f"arrays/{number}.npy"] = content.getvalue()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed time, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def read_bundle(file: Path, most_bytes: int) -> tuple[FittedModel, Manifest]:
    """Its parts have the right types, but may not agree with each other."""
    members = _unpack(file, most_bytes)
    texts = [_take(members, name) for name in (MANIFEST, MODEL)]
    _check_size(BYTES_A_VALUE * sum(text.count(mark) for text in texts for mark in b",[{"), most_bytes)

    def array(_: type, number: Any) -> np.ndarray:
        # Each is taken once, so that many references to one cannot multiply its size.
        name = f"arrays/{number}.npy"
        return _read_array(name, _take(members, name))

    try:
        formats = msgspec.json.decode(texts[0], type=_Formats)
        if formats.format > FORMAT or formats.model_format > artifact.FORMAT:
            raise Invalid("bundle_too_new", "The bundle is from a newer release. Upgrade this server.")
        manifest = msgspec.json.decode(texts[0], type=Manifest)
        return msgspec.json.decode(texts[1], type=FittedModel, dec_hook=array), manifest
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise bad_bundle(f"its JSON is not a model's ({str(error)[:200]})") from None


def _unpack(file: Path, most_bytes: int) -> dict[str, bytes]:
    with file.open("rb") as opened:
        # Listing a member takes far more memory than its entry in the file has bytes.
        entries = sum(chunk.count(b"PK\x01\x02") for chunk in iter(lambda: opened.read(1 << 24), b""))
        if entries > MOST_MEMBERS:
            raise bad_bundle(f"it has more than {MOST_MEMBERS:,} members")
        try:
            with zipfile.ZipFile(opened) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()), most_bytes)
                return {member.filename: _read_member(archive, member) for member in archive.infolist()}
        except _DAMAGE:
            raise bad_bundle("it is not a zip file, or is damaged or cut short") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than its stated size is inflated, which `zipfile` can promise only for these two methods."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise bad_bundle(f"{quote(member.filename)} is compressed by another method than deflate")
    with archive.open(member) as opened:
        return opened.read(member.file_size + 1)


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise TooLarge("too_large", f"The bundle unpacks to over {most_bytes:,} bytes (BETAHAT_MAX_DOCUMENT_BYTES).")


def _take(members: dict[str, bytes], name: str) -> bytes:
    if name not in members:
        raise bad_bundle(f"it lacks {quote(name)}")
    return members.pop(name)


def _read_array(name: str, content: bytes) -> np.ndarray:
    """The header is checked first, since NumPy would allocate whatever shape it claims."""
    file = io.BytesIO(content)
    try:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        is_plain = dtype.kind in "fib" and dtype.itemsize <= 8
        if is_plain and math.prod(shape) * dtype.itemsize == len(content) - file.tell():
            return np.load(io.BytesIO(content), allow_pickle=False)
    except Exception:
        # The header is a Python literal, whose parser has many ways to fail.
        pass
    raise bad_bundle(f"{quote(name)} is not an array of numbers of the shape that it states")

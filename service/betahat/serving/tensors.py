"""Tensors as the Open Inference Protocol carries them: in JSON, or in binary after it.

Binary tensors are little-endian, row after row. Each element of a BYTES tensor follows its length in four bytes.
"""

import math
import struct
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from betahat import json_text
from betahat.cancellation import checkpoint
from betahat.errors import Invalid, listing, quote
from betahat.serving.arrays import Array, Cells

TEXT = "BYTES"
DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}

_LENGTH = struct.Struct("<I")
_decode_cells = msgspec.json.Decoder(list[Any]).decode


class TensorParameters(msgspec.Struct):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Tensor(msgspec.Struct):
    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(min_length=1, max_length=2)]
    datatype: str
    parameters: TensorParameters | None = None
    data: msgspec.Raw = msgspec.Raw()


def read_tensors(tensors: list[Tensor], binary: memoryview) -> list[Array]:
    """`binary` is what follows the JSON: the binary tensors' bytes, in the tensors' order."""
    arrays, start = [], 0
    for tensor in tensors:
        if tensor.datatype not in DTYPES and tensor.datatype != TEXT:
            raise _bad(tensor, f"has the datatype {quote(tensor.datatype)}. Use one of {listing([*DTYPES, TEXT], 20)}")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            cells = _json_cells(tensor)
        elif start + size > len(binary):
            raise _bad(tensor, "ends past the body. Check `binary_data_size` and Inference-Header-Content-Length")
        else:
            cells = _binary_cells(tensor, binary[start : start + size])
            start += size
        if len(cells) != math.prod(tensor.shape):
            raise _bad(tensor, f"has {len(cells)} values, which do not fill the shape {listing([tensor.shape])}")
        arrays.append(Array(tensor.name, tensor.shape, cells))
    if start < len(binary):
        raise Invalid("invalid_tensor", f"{len(binary) - start} bytes after the JSON belong to no `binary_data_size`.")
    return arrays


def with_length(text: str) -> bytes:
    """An element of a binary BYTES tensor."""
    encoded = text.encode()
    return _LENGTH.pack(len(encoded)) + encoded


def _json_cells(tensor: Tensor) -> Cells:
    cells: list[Any] = []
    try:
        if len(tensor.data) <= json_text.PIECE_BYTES or memoryview(tensor.data)[:1] != b"[":
            cells = _decode_cells(tensor.data)
        else:
            for piece in json_text.array_pieces(tensor.data, _decode_cells):
                cells += piece
    except json_text.DECODING_ERRORS:
        raise _bad(tensor, "needs `data`, an array of finite numbers or text, or a `binary_data_size`") from None
    if not cells or type(cells[0]) is not list:
        return cells
    if not all(type(row) is list and len(row) == tensor.shape[-1] for row in cells):
        raise _bad(tensor, f"has nested `data` whose rows are not all arrays of {tensor.shape[-1]} values")
    return list(chain.from_iterable(cells))


def _binary_cells(tensor: Tensor, content: memoryview) -> Cells:
    if tensor.datatype == TEXT:
        return _texts(tensor, content)
    dtype = DTYPES[tensor.datatype]
    if len(content) % dtype.itemsize:
        raise _bad(tensor, f"has {len(content)} bytes, which is not a whole number of {tensor.datatype} values")
    return np.frombuffer(content, dtype)


def _texts(tensor: Tensor, content: memoryview) -> list[str]:
    texts, end = [], 0
    try:
        while end < len(content):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(content, end)[0]
            texts.append(str(content[start:end], "utf-8"))
            if len(texts) % 100_000 == 0:
                checkpoint()
    except (struct.error, UnicodeError):
        end = -1
    if end != len(content):
        raise _bad(tensor, "must hold texts in UTF-8, each after its length in four bytes")
    return texts


def _bad(tensor: Tensor, fault: str) -> Invalid:
    return Invalid("invalid_tensor", f"The tensor {quote(tensor.name)} {fault}.")

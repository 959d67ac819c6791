"""JSON rows that are arrays of numbers, read as one matrix.

simdjson makes no Python object for a number, which makes it three times as fast as msgspec here. Its binding has no
wheel for the newest Python, so it is installed only where it has one.
"""

from importlib.util import find_spec
from itertools import starmap
from struct import Struct
from struct import error as StructError
from typing import Any

import msgspec
import numpy as np

from betahat.json_text import DECODING_ERRORS, array_pieces, split_fields

# A request's other fields, and its rows as an array of shape (rows, columns).
FieldsAndMatrix = tuple[dict[str, Any], np.ndarray]

# A request has fewer fields than this, and looking each up takes simdjson a scan of them all.
MOST_FIELDS = 20

_decode_numbers = msgspec.json.Decoder(list[tuple[float, ...]]).decode


def with_simdjson(text: bytes) -> FieldsAndMatrix | None:
    """Read a request whose `rows` are equally long arrays of numbers. Any other request gives None."""
    import simdjson

    try:
        document: Any = simdjson.Parser().parse(text)
        if len(document) > MOST_FIELDS:
            return None
        rows = document["rows"]
        lengths = set(map(len, rows))
        flat = np.frombuffer(rows.as_buffer(of_type="d"))
        fields = {key: document[key] for key in document if key != "rows"}
        fields = {key: value.as_list() if isinstance(value, simdjson.Array) else value for key, value in fields.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        return None
    # simdjson flattens arrays at any depth, so count the brackets to be sure that no cell is one.
    lists = 1 + len(rows) + sum(isinstance(value, list) for value in fields.values())
    if len(lengths) != 1 or not len(flat) or np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) != lists:
        return None
    return fields, flat.reshape(len(rows), -1)


def with_msgspec(text: bytes) -> FieldsAndMatrix | None:
    """What `with_simdjson` gives, more slowly."""
    packed, width = bytearray(), 0
    try:
        fields = split_fields(text)
        for rows in array_pieces(fields.pop("rows"), _decode_numbers):
            width = width or len(rows[0])
            packed += b"".join(starmap(Struct(f"{width}d").pack, rows))
        options = {name: msgspec.json.decode(value) for name, value in fields.items()}
    except (*DECODING_ERRORS, LookupError, StructError):
        return None
    return (options, np.frombuffer(packed).reshape(-1, width)) if packed else None


read_matrix = with_simdjson if find_spec("simdjson") else with_msgspec

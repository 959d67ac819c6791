"""JSON rows that are arrays of numbers, read as one matrix."""

from typing import Any

import numpy as np
import simdjson


def read_matrix(body: bytes) -> tuple[dict[str, Any], np.ndarray] | None:
    """A request whose `rows` are equally long arrays of numbers: its other fields, and those rows."""
    try:
        document: Any = simdjson.Parser().parse(body)
        rows = document["rows"]
        lengths = set(map(len, rows))
        flat = np.frombuffer(rows.as_buffer(of_type="d"))
        fields = {key: document[key] for key in document if key != "rows"}
        fields = {key: value.as_list() if isinstance(value, simdjson.Array) else value for key, value in fields.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        return None
    # simdjson flattens arrays at any depth, so count the brackets to be sure that no cell is one.
    lists = 1 + len(rows) + sum(isinstance(value, list) for value in fields.values())
    if len(lengths) != 1 or not len(flat) or np.count_nonzero(np.frombuffer(body, np.uint8) == ord("[")) != lists:
        return None
    return fields, flat.reshape(len(rows), -1)

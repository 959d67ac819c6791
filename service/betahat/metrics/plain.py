"""Figures as strict JSON holds them."""

from typing import Any

import msgspec
import numpy as np


def _from_numpy(value: np.ndarray | np.generic) -> Any:
    return value.tolist()


# msgspec writes NaN and the infinities as null.
to_json = msgspec.json.Encoder(enc_hook=_from_numpy).encode


def plain(value: Any) -> Any:
    """`value` in Python's own types, with None for each undefined or infinite figure."""
    return msgspec.json.decode(to_json(value))


def label_text(label: Any) -> str:
    """A class or level as JSON spells it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)

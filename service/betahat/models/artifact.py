"""The stored form of a model: JSON text and NumPy arrays, so that no library's upgrade can break it."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from betahat.errors import Unavailable
from betahat.models.fitted import FittedModel, Record, RowResults
from betahat.models.upgrades import upgrade_format_1

R = TypeVar("R", bound=Record)

FORMAT = 2


def to_artifact(record: Record) -> dict[str, Any]:
    """In the JSON, each array is its index in the list of arrays, where one that is used twice stands once."""
    arrays: list[np.ndarray] = []
    index_of: dict[int, int] = {}

    def encode(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if id(value) not in index_of:
            index_of[id(value)] = len(arrays)
            arrays.append(value)
        return index_of[id(value)]

    return {"format": FORMAT, "json": msgspec.json.encode(record, enc_hook=encode), "arrays": arrays}


def _from_artifact(artifact: dict[str, Any], kind: type[R]) -> R:
    if artifact["format"] > FORMAT:
        detail = f"This model has format {artifact['format']}, from a newer release. Upgrade betahat."
        raise Unavailable("artifact_too_new", detail)
    return msgspec.json.decode(artifact["json"], type=kind, dec_hook=lambda _, index: artifact["arrays"][index])


def load_model(artifact: dict[str, Any]) -> FittedModel:
    return upgrade_format_1(artifact)[0] if artifact["format"] == 1 else _from_artifact(artifact, FittedModel)


def load_row_results(artifact: dict[str, Any]) -> RowResults:
    """From the model's second file or, where it has only one, from that."""
    return upgrade_format_1(artifact)[1] if artifact["format"] == 1 else _from_artifact(artifact, RowResults)

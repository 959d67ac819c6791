"""A model's two joblib files: writing them for a new model, and loading them if they match their checksums."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import msgspec

from betahat.errors import Unavailable
from betahat.names import new_id
from betahat.store.checksums import model_checksum, synced_checksum
from betahat.store.faults import disk_faults
from betahat.store.model_search import searched_columns


@dataclass(frozen=True)
class NewModel:
    """What training yields. `artifact` and `rows` hold only plain values and NumPy arrays.

    `artifact` is all that a prediction needs. `rows` has each training row's prediction, and is a file of its
    own so that loading a model takes the same time however many rows it was trained on.
    """

    name: str | None
    dataset: str
    summary: dict[str, Any]
    description: dict[str, Any]
    artifact: dict[str, Any]
    rows: dict[str, Any] | None = None
    tags: dict[str, str] = field(default_factory=dict)
    # How the inputs were distributed in training, as anything that msgspec can write as JSON.
    distributions: Any = None


@dataclass(frozen=True)
class StagedModel:
    """A new model with its files safely on disk, so that only its database row remains to be committed."""

    artifact_file: Path
    rows_file: Path | None
    row: dict[str, Any]
    tags: dict[str, str]


def stage(model: NewModel, workspace: Path) -> StagedModel:
    artifact_file, rows_file = workspace / "model.joblib", None if model.rows is None else workspace / "rows.joblib"
    # Each file mostly waits for the disk.
    with ThreadPoolExecutor(1) as pool:
        writing_rows = pool.submit(_write, model.rows or {}, rows_file) if rows_file else None
        checksum = _write(model.artifact, artifact_file)
    rows_checksum = writing_rows.result() if writing_rows else None
    # msgspec writes NaN and infinity as null; `tolist` turns NumPy's scalars and arrays into Python's.
    encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode
    model_id, summary = new_id("mdl"), encode(model.summary)
    row = {
        "id": model_id,
        "name": model.name,
        "dataset": model.dataset,
        "checksum": checksum,
        "rows_checksum": rows_checksum,
        "summary": summary.decode(),
        "description": encode(model.description).decode(),
        "distributions": None if model.distributions is None else encode(model.distributions).decode(),
        **searched_columns(model_id, model.name, msgspec.json.decode(summary), model.tags),
    }
    return StagedModel(artifact_file, rows_file, row, model.tags)


def _write(values: dict[str, Any], file: Path) -> str:
    """Write a joblib file through to the disk, and return its checksum."""
    with disk_faults():
        joblib.dump(values, file)
        return synced_checksum(file, model_checksum)


def read_file(file: Path) -> bytes:
    """A file's content, which is empty if the file is missing."""
    with disk_faults():
        try:
            return file.read_bytes()
        except FileNotFoundError:
            return b""


def load_checked(content: bytes, checksum: str, model_id: str) -> dict[str, Any]:
    if hashlib.sha256(content).hexdigest() != checksum:
        raise Unavailable(
            "artifact_damaged",
            f"A file of model {model_id} is missing or damaged. Train it again or restore a backup.",
        )
    return joblib.load(io.BytesIO(content))

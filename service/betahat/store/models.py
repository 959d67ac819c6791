"""Models: a database row, an artifact and a file of training-row predictions each, found by id, version or alias."""

import hashlib
import io
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import msgspec
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update

from betahat.errors import Conflict, NotFound, Unavailable, listing, quote
from betahat.names import is_id, is_name, new_id
from betahat.store.checksums import model_checksum
from betahat.store.database import Database
from betahat.store.faults import disk_faults
from betahat.store.home import Home, sync
from betahat.store.rows import Page, append_to, newest_first, suggest_name, timestamp, with_fields
from betahat.store.schema import aliases, model_names, models

# A server may go on using what a reference resolved to for this long. In return, a call that changes what a
# reference means waits this long after its commit, so workers and replicas need no messages.
NAME_TRUST_SECONDS = 0.02

_REFERENCE = re.compile(r"(?P<name>[^:@]+)(?::(?P<version>[0-9]{1,9})|@(?P<alias>.+))?")

_IDS_OF_NAME = select(models.c.id).where(models.c.name == bindparam("name"))
_NEWEST = _IDS_OF_NAME.order_by(models.c.version.desc()).limit(1)
_BY_VERSION = _IDS_OF_NAME.where(models.c.version == bindparam("version"))
_VERSIONS = select(models.c.version).where(models.c.name == bindparam("name")).order_by(models.c.version.desc())
_THE_ALIAS = (aliases.c.name == bindparam("name")) & (aliases.c.alias == bindparam("alias"))
_BY_ALIAS = select(aliases.c.model).where(_THE_ALIAS)
_BY_ALIAS_OR_NEWEST = select(func.coalesce(_BY_ALIAS.scalar_subquery(), _NEWEST.scalar_subquery()))
_BY_ID = select(models.c.id).where(models.c.id == bindparam("id"))
_IDENTITY = select(models.c.id, models.c.name, models.c.version, models.c.dataset, models.c.created_at)
_DESCRIBED = _IDENTITY.add_columns(models.c.description).where(models.c.id == bindparam("id"))
_CHECKSUMS = select(models.c.checksum, models.c.rows_checksum).where(models.c.id == bindparam("id"))
_ALIASES = select(aliases).where(aliases.c.model.in_(bindparam("ids"))).order_by(aliases.c.alias)
_APPEND = append_to(models)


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


@dataclass(frozen=True)
class StagedModel:
    """A new model with its files safely on disk, so that only its database row remains to be committed."""

    artifact_file: Path
    rows_file: Path | None
    row: dict[str, Any]


def stage(model: NewModel, workspace: Path) -> StagedModel:
    artifact_file = workspace / "model.joblib"
    checksum = _write(model.artifact, artifact_file)
    rows_file = rows_checksum = None
    if model.rows is not None:
        rows_file = workspace / "rows.joblib"
        rows_checksum = _write(model.rows, rows_file)
    # msgspec writes NaN and infinity as null; `tolist` turns NumPy's scalars and arrays into Python's.
    encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode
    row = {
        "id": new_id("mdl"),
        "name": model.name,
        "dataset": model.dataset,
        "checksum": checksum,
        "rows_checksum": rows_checksum,
        "summary": encode(model.summary).decode(),
        "description": encode(model.description).decode(),
    }
    return StagedModel(artifact_file, rows_file, row)


def _write(values: dict[str, Any], file: Path) -> str:
    """Write a joblib file through to the disk, and return its checksum."""
    with disk_faults():
        joblib.dump(values, file)
        sync(file)
        return model_checksum(file)


def _read(file: Path) -> bytes:
    """A file's content, which is empty if the file is missing."""
    with disk_faults():
        try:
            return file.read_bytes()
        except FileNotFoundError:
            return b""


def _load(content: bytes, checksum: str, model_id: str) -> dict[str, Any]:
    if hashlib.sha256(content).hexdigest() != checksum:
        raise Unavailable(
            "artifact_damaged",
            f"A file of model {model_id} is missing or damaged. Train it again or restore a backup.",
        )
    return joblib.load(io.BytesIO(content))


def can_move(ref: str) -> bool:
    """Whether a reference may come to mean another model. An id or a version never does."""
    return not is_id(ref) and ":" not in ref


class Models:
    def __init__(self, database: Database, home: Home) -> None:
        self._database = database
        self._home = home

    @contextmanager
    def adding(self, staged: StagedModel) -> Iterator[Connection]:
        """Store a model as its name's next version, in one transaction with whatever the block writes."""
        model_id = staged.row["id"]
        destinations = {staged.artifact_file: self._home.model_file(model_id)}
        if staged.rows_file:
            destinations[staged.rows_file] = self._home.model_rows_file(model_id)
        with self._home.publishing(destinations), self._database.write() as connection:
            version = _next_version(connection, staged.row["name"])
            connection.execute(_APPEND, staged.row | {"version": version, "created_at": timestamp()})
            yield connection

    def resolve(self, ref: str) -> str:
        """The id of the model that `id`, `name`, `name:3` or `name@alias` means now."""
        with self._database.read() as connection:
            return _resolve(connection, ref)

    def references(self, model_id: str) -> list[str]:
        """Every reference that means this model now: its id, and any version, aliases and bare name."""
        with self._database.read() as connection:
            row = connection.execute(_IDENTITY.where(models.c.id == model_id)).first()
            if row is None or row.name is None:
                return [model_id]
            references = [model_id, f"{row.name}:{row.version}"]
            references += [f"{row.name}@{held.alias}" for held in connection.execute(_ALIASES, {"ids": [model_id]})]
            if _look_up(connection, row.name) == model_id:
                references.append(row.name)
        return references

    def document(self, ref: str) -> bytes:
        """The model's identity and description, as JSON."""
        with self._database.read() as connection:
            model_id = ref if is_id(ref) else _resolve(connection, ref)
            if not (row := connection.execute(_DESCRIBED, {"id": model_id}).first()):
                raise _not_found(connection, ref)
            return with_fields(row.description, _identities(connection, [row])[0])

    def get(self, ref: str) -> dict[str, Any]:
        return msgspec.json.decode(self.document(ref))

    def newest(self, name: str) -> dict[str, Any] | None:
        with self._database.read() as connection:
            model_id = connection.scalar(_NEWEST, {"name": name})
        return self.get(model_id) if model_id else None

    def artifact(self, model_id: str) -> dict[str, Any]:
        content = _read(self._home.model_file(model_id))
        return _load(content, self._checksums(model_id).checksum, model_id)

    def rows(self, model_id: str) -> dict[str, Any] | None:
        """What `NewModel.rows` held, or None if the model was stored without it."""
        content = _read(self._home.model_rows_file(model_id))
        checksum = self._checksums(model_id).rows_checksum
        return None if checksum is None else _load(content, checksum, model_id)

    def page(self, limit: int, cursor: str | None = None, name: str | None = None) -> Page[dict[str, Any]]:
        query = _IDENTITY.add_columns(models.c.summary)
        if name is not None:
            query = query.where(models.c.name == name)
        with self._database.read() as connection:
            rows, following = newest_first(connection, models, query, limit, cursor)
            pairs = zip(rows, _identities(connection, rows), strict=True)
        return Page([msgspec.json.decode(with_fields(row.summary, identity)) for row, identity in pairs], following)

    def delete(self, ref: str) -> None:
        """Delete the one model that the reference means. A bare name must have only one version."""
        with self._moving_names() as connection:
            model_id = _resolve(connection, ref)
            _refuse_if_ambiguous(connection, ref)
            if held := connection.execute(_ALIASES, {"ids": [model_id]}).all():
                raise Conflict(
                    "model_has_alias",
                    f"Model {quote(ref)} has the alias {listing(row.alias for row in held)}. "
                    "Move or delete the alias first.",
                )
            connection.execute(delete(models).where(models.c.id == model_id))
        self._home.remove(self._home.model_file(model_id))
        self._home.remove(self._home.model_rows_file(model_id))

    def set_alias(self, name: str, alias: str, version: int) -> str:
        """Point `name@alias` at a version, and return that model's id."""
        with self._moving_names() as connection:
            model_id = _resolve(connection, f"{name}:{version}")
            connection.execute(delete(aliases).where(_THE_ALIAS), {"name": name, "alias": alias})
            connection.execute(insert(aliases), {"name": name, "alias": alias, "model": model_id})
        return model_id

    def delete_alias(self, name: str, alias: str) -> None:
        with self._moving_names() as connection:
            _resolve(connection, f"{name}@{alias}")
            connection.execute(delete(aliases).where(_THE_ALIAS), {"name": name, "alias": alias})

    def _checksums(self, model_id: str) -> Row:
        """Call this after reading a file, so that a model deleted meanwhile is not taken for a damaged one."""
        with self._database.read() as connection:
            if not (checksums := connection.execute(_CHECKSUMS, {"id": model_id}).first()):
                raise _not_found(connection, model_id)
        return checksums

    @contextmanager
    def _moving_names(self) -> Iterator[Connection]:
        with self._database.write() as connection:
            yield connection
        time.sleep(NAME_TRUST_SECONDS)


def _next_version(connection: Connection, name: str | None) -> int | None:
    if name is None:
        return None
    # Writers take turns, so this needs no RETURNING, which SQLite lacks before 3.35.
    this_name = model_names.c.name == name
    last_version = connection.scalar(select(model_names.c.last_version).where(this_name))
    if last_version is None:
        connection.execute(insert(model_names), {"name": name, "last_version": 1})
        return 1
    connection.execute(update(model_names).where(this_name).values(last_version=last_version + 1))
    return last_version + 1


def _refuse_if_ambiguous(connection: Connection, ref: str) -> None:
    """A delete that is sent twice must not take a second version."""
    versions = connection.scalars(_VERSIONS, {"name": ref}).all()
    if len(versions) > 1:
        raise Conflict(
            "ambiguous_name",
            f"Model {quote(ref)} has the versions {listing(versions)}. "
            f"Delete one by its id, or by its version, as in {quote(f'{ref}:{versions[0]}')}.",
        )


def _identities(connection: Connection, rows: Sequence[Row]) -> list[dict[str, Any]]:
    held = defaultdict(list)
    for alias in connection.execute(_ALIASES, {"ids": [row.id for row in rows]}):
        held[alias.model].append(alias.alias)
    return [
        {
            "id": row.id,
            "name": row.name,
            "version": row.version,
            "aliases": held[row.id],
            "dataset": row.dataset,
            "created_at": row.created_at,
        }
        for row in rows
    ]


def _resolve(connection: Connection, ref: str) -> str:
    if model_id := _look_up(connection, ref):
        return model_id
    raise _not_found(connection, ref)


def _look_up(connection: Connection, ref: str) -> str | None:
    if is_id(ref):
        return connection.scalar(_BY_ID, {"id": ref})
    parts = _REFERENCE.fullmatch(ref)
    if not parts or not is_name(name := parts["name"]):
        return None
    if parts["version"]:
        return connection.scalar(_BY_VERSION, {"name": name, "version": int(parts["version"])})
    if alias := parts["alias"]:
        return connection.scalar(_BY_ALIAS, {"name": name, "alias": alias}) if is_name(alias) else None
    return connection.scalar(_BY_ALIAS_OR_NEWEST, {"name": name, "alias": "live"})


def _not_found(connection: Connection, ref: str) -> NotFound:
    name = re.split("[:@]", ref, maxsplit=1)[0]
    if is_name(name) and (stored := connection.scalars(_VERSIONS, {"name": name}).all()):
        held = connection.scalars(select(aliases.c.alias).where(aliases.c.name == name)).all()
        hint = f" Versions of {quote(name)}: {listing(stored)}. Aliases: {listing(held) or 'none'}."
    else:
        hint = suggest_name(connection, models, name) or " GET /models lists them."
    return NotFound("model_not_found", f"There is no model {quote(ref)}.{hint}")

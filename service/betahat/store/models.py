"""Models: a database row, an artifact and a file of training-row predictions each, found by id, version or alias."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from betahat.errors import Conflict, listing, quote
from betahat.names import is_id
from betahat.store.database import Database
from betahat.store.history import Arrival, Event, record
from betahat.store.home import Home
from betahat.store.model_files import StagedModel, load_checked, read_file
from betahat.store.model_search import EVERY_MODEL, SORT_KEYS, ModelFilter
from betahat.store.paging import Order, Page, page_of
from betahat.store.references import NEWEST, THE_ALIAS, VERSIONS, look_up, model_not_found, resolve
from betahat.store.rows import append_to, timestamp, with_fields
from betahat.store.schema import aliases, model_names, models, tags, traffic

# A server may go on using what a reference resolved to for this long. In return, a call that changes what a
# reference means waits this long after its commit, so workers and replicas need no messages.
NAME_TRUST_SECONDS = 0.02

_IDENTITY = select(models.c.id, models.c.name, models.c.version, models.c.dataset, models.c.created_at)
_DESCRIBED = _IDENTITY.add_columns(models.c.description).where(models.c.id == bindparam("id"))
_CHECKSUMS = select(models.c.checksum, models.c.rows_checksum).where(models.c.id == bindparam("id"))
_ALIASES = select(aliases).where(aliases.c.model.in_(bindparam("ids"))).order_by(aliases.c.alias)
_TAGS = select(tags).where(tags.c.model.in_(bindparam("ids"))).order_by(tags.c.name)
_ALIASED_VERSION = select(models.c.version).join(aliases, aliases.c.model == models.c.id).where(THE_ALIAS)
_APPEND = append_to(models)


class ModelIdentity(NamedTuple):
    id: str
    name: str | None
    version: int | None


class Models:
    def __init__(self, database: Database, home: Home) -> None:
        self._database = database
        self._home = home

    @contextmanager
    def adding(self, staged: StagedModel, arrival: Arrival = "train", key: str | None = None) -> Iterator[Connection]:
        """Store a model as its name's next version, in one transaction with whatever the block writes.

        The name's history records how it arrived, and the fingerprint of the caller's `key`.
        """
        model_id, name = staged.row["id"], staged.row["name"]
        destinations = {staged.artifact_file: self._home.model_file(model_id)}
        if staged.rows_file:
            destinations[staged.rows_file] = self._home.model_rows_file(model_id)
        with self._home.publishing(destinations), self._database.write() as connection:
            version = _next_version(connection, name)
            connection.execute(_APPEND, staged.row | {"version": version, "created_at": timestamp()})
            for tag, value in staged.tags.items():
                connection.execute(insert(tags), {"model": model_id, "name": tag, "value": value})
            if name is not None:
                record(connection, Event(name, arrival, model_id, version, key))
            yield connection

    def resolve(self, ref: str) -> str:
        """The id of the model that `id`, `name`, `name:3` or `name@alias` means now."""
        with self._database.read() as connection:
            return resolve(connection, ref)

    def identity(self, model_id: str) -> ModelIdentity:
        with self._database.read() as connection:
            return _identity(connection, model_id)

    def references(self, model: ModelIdentity) -> list[str]:
        """Every reference that means this model now: its id, and any version, aliases and bare name."""
        if model.name is None:
            return [model.id]
        references = [model.id, f"{model.name}:{model.version}"]
        with self._database.read() as connection:
            references += [f"{model.name}@{held.alias}" for held in connection.execute(_ALIASES, {"ids": [model.id]})]
            if look_up(connection, model.name) == model.id:
                references.append(model.name)
        return references

    def versions(self, name: str) -> list[int]:
        """Newest first."""
        with self._database.read() as connection:
            return list(connection.scalars(VERSIONS, {"name": name}))

    def aliased_version(self, name: str, alias: str) -> int | None:
        with self._database.read() as connection:
            return connection.scalar(_ALIASED_VERSION, {"name": name, "alias": alias})

    def aliases_of(self, name: str) -> dict[str, int]:
        """The version that each of the name's aliases points at."""
        query = select(aliases.c.alias, models.c.version).join(models).where(aliases.c.name == name)
        with self._database.read() as connection:
            return dict(connection.execute(query.order_by(aliases.c.alias)).all())

    def document(self, ref: str) -> bytes:
        """The model's identity and description, as JSON."""
        with self._database.read() as connection:
            model_id = ref if is_id(ref) else resolve(connection, ref)
            if not (row := connection.execute(_DESCRIBED, {"id": model_id}).first()):
                raise model_not_found(connection, ref)
            return with_fields(row.description, _identities(connection, [row])[0])

    def get(self, ref: str) -> dict[str, Any]:
        return msgspec.json.decode(self.document(ref))

    def newest(self, name: str) -> dict[str, Any] | None:
        with self._database.read() as connection:
            model_id = connection.scalar(NEWEST, {"name": name})
        return self.get(model_id) if model_id else None

    def artifact(self, model_id: str) -> dict[str, Any]:
        content = read_file(self._home.model_file(model_id))
        return load_checked(content, self._checksums(model_id).checksum, model_id)

    def rows(self, model_id: str) -> dict[str, Any] | None:
        """What `NewModel.rows` held, or None if the model was stored without it."""
        content = read_file(self._home.model_rows_file(model_id))
        checksum = self._checksums(model_id).rows_checksum
        return None if checksum is None else load_checked(content, checksum, model_id)

    def page(
        self, limit: int, cursor: str | None = None, wanted: ModelFilter = EVERY_MODEL, sort: str = "-created_at"
    ) -> Page[dict[str, Any]]:
        query = _IDENTITY.add_columns(models.c.summary).where(*wanted.conditions())
        with self._database.read() as connection:
            rows, following = page_of(connection, models, query, limit, cursor, Order.named(sort, SORT_KEYS))
            pairs = zip(rows, _identities(connection, rows), strict=True)
        return Page([msgspec.json.decode(with_fields(row.summary, identity)) for row, identity in pairs], following)

    def delete(self, ref: str, key: str | None = None) -> None:
        """Delete the one model that the reference means. A bare name must have only one version."""
        with self._moving_names() as connection:
            model_id = resolve(connection, ref)
            _refuse_if_ambiguous(connection, ref)
            if held := connection.execute(_ALIASES, {"ids": [model_id]}).all():
                raise Conflict(
                    "model_has_alias",
                    f"Model {quote(ref)} has the alias {listing(row.alias for row in held)}. "
                    "Move or delete the alias first.",
                )
            _delete_rows(connection, _identity(connection, model_id), key)
        self._remove_files(model_id)

    def prune(self, name: str, keep: int, key: str | None = None) -> list[ModelIdentity]:
        """Delete all but the newest `keep` versions and those with an alias. Returns the deleted, oldest first."""
        with self._moving_names() as connection:
            resolve(connection, name)
            newest_first = connection.execute(_IDENTITY.where(models.c.name == name).order_by(models.c.version.desc()))
            older = [ModelIdentity(row.id, row.name, row.version) for row in newest_first][keep:]
            aliased = set(connection.scalars(select(aliases.c.model).where(aliases.c.name == name)))
            deleted = [model for model in reversed(older) if model.id not in aliased]
            for model in deleted:
                _delete_rows(connection, model, key)
        for model in deleted:
            self._remove_files(model.id)
        return deleted

    def move_alias(
        self, name: str, alias: str, previous: int | None, version: int, key: str | None = None, forced: bool = False
    ) -> bool:
        """Point `name@alias` at a version. Returns False, and changes nothing, unless it is now at `previous`."""
        with self._moving_names() as connection:
            model_id, the_alias = resolve(connection, f"{name}:{version}"), {"name": name, "alias": alias}
            if connection.scalar(_ALIASED_VERSION, the_alias) != previous:
                return False
            if version != previous:
                connection.execute(delete(aliases).where(THE_ALIAS), the_alias)
                connection.execute(insert(aliases), the_alias | {"model": model_id})
                record(connection, Event(name, "alias", model_id, version, key, alias, previous, forced))
        return True

    def delete_alias(self, name: str, alias: str, key: str | None = None) -> None:
        with self._moving_names() as connection:
            previous = _identity(connection, resolve(connection, f"{name}@{alias}")).version
            connection.execute(delete(aliases).where(THE_ALIAS), {"name": name, "alias": alias})
            record(connection, Event(name, "alias", None, None, key, alias, previous))

    def _remove_files(self, model_id: str) -> None:
        self._home.remove(self._home.model_file(model_id))
        self._home.remove(self._home.model_rows_file(model_id))

    def _checksums(self, model_id: str) -> Row:
        """Call this after reading a file, so that a model deleted meanwhile is not taken for a damaged one."""
        with self._database.read() as connection:
            if not (checksums := connection.execute(_CHECKSUMS, {"id": model_id}).first()):
                raise model_not_found(connection, model_id)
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
    versions = connection.scalars(VERSIONS, {"name": ref}).all()
    if len(versions) > 1:
        raise Conflict(
            "ambiguous_name",
            f"Model {quote(ref)} has the versions {listing(versions)}. "
            f"Delete one by its id, or by its version, as in {quote(f'{ref}:{versions[0]}')}.",
        )


def _delete_rows(connection: Connection, model: ModelIdentity, key: str | None) -> None:
    connection.execute(delete(tags).where(tags.c.model == model.id))
    connection.execute(delete(traffic).where(traffic.c.model == model.id))
    connection.execute(delete(models).where(models.c.id == model.id))
    if model.name is not None:
        record(connection, Event(model.name, "delete", model.id, model.version, key))


def _identity(connection: Connection, model_id: str) -> ModelIdentity:
    if not (row := connection.execute(_IDENTITY.where(models.c.id == model_id)).first()):
        raise model_not_found(connection, model_id)
    return ModelIdentity(row.id, row.name, row.version)


def _identities(connection: Connection, rows: Sequence[Row]) -> list[dict[str, Any]]:
    ids = {"ids": [row.id for row in rows]}
    held = defaultdict(list)
    for alias in connection.execute(_ALIASES, ids):
        held[alias.model].append(alias.alias)
    tagged: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for tag in connection.execute(_TAGS, ids):
        tagged[tag.model][tag.name] = tag.value
    return [
        {
            "id": row.id,
            "name": row.name,
            "version": row.version,
            "aliases": held[row.id],
            "tags": tagged[row.id],
            "dataset": row.dataset,
            "created_at": row.created_at,
        }
        for row in rows
    ]

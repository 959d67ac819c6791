"""Which model a reference means: `mdl_...`, `name`, `name:3` or `name@alias`."""

import re

from sqlalchemy import Connection, bindparam, func, select

from betahat.errors import NotFound, listing, quote
from betahat.names import is_id, is_name
from betahat.store.rows import suggest_name
from betahat.store.schema import aliases, models

_REFERENCE = re.compile(r"(?P<name>[^:@]+)(?::(?P<version>[0-9]{1,9})|@(?P<alias>.+))?")

_IDS_OF_NAME = select(models.c.id).where(models.c.name == bindparam("name"))
NEWEST = _IDS_OF_NAME.order_by(models.c.version.desc()).limit(1)
_BY_VERSION = _IDS_OF_NAME.where(models.c.version == bindparam("version"))
VERSIONS = select(models.c.version).where(models.c.name == bindparam("name")).order_by(models.c.version.desc())
THE_ALIAS = (aliases.c.name == bindparam("name")) & (aliases.c.alias == bindparam("alias"))
_BY_ALIAS = select(aliases.c.model).where(THE_ALIAS)
_BY_ALIAS_OR_NEWEST = select(func.coalesce(_BY_ALIAS.scalar_subquery(), NEWEST.scalar_subquery()))
_BY_ID = select(models.c.id).where(models.c.id == bindparam("id"))


def can_move(ref: str) -> bool:
    """Whether a reference may come to mean another model. An id or a version never does."""
    return not is_id(ref) and ":" not in ref


def resolve(connection: Connection, ref: str) -> str:
    if model_id := look_up(connection, ref):
        return model_id
    raise model_not_found(connection, ref)


def look_up(connection: Connection, ref: str) -> str | None:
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


def model_not_found(connection: Connection, ref: str) -> NotFound:
    name = re.split("[:@]", ref, maxsplit=1)[0]
    if is_name(name) and (stored := connection.scalars(VERSIONS, {"name": name}).all()):
        held = connection.scalars(select(aliases.c.alias).where(aliases.c.name == name)).all()
        hint = f" Versions of {quote(name)}: {listing(stored)}. Aliases: {listing(held) or 'none'}."
    else:
        hint = suggest_name(connection, models, name) or " GET /models lists them."
    return NotFound("model_not_found", f"There is no model {quote(ref)}.{hint}")

"""What datasets, models and jobs have in common: order, search, times and safe retries."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Insert, Table, func, insert, select

from betahat.errors import Invalid, did_you_mean, quote


class Retry(NamedTuple):
    """A caller's idempotency key, and a digest of the request that it came with."""

    key: str
    fingerprint: str


def timestamp(seconds_from_now: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds_from_now)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def append_to(table: Table) -> Insert:
    """An insert that gives the row the next position."""
    return insert(table).values(position=select(func.coalesce(func.max(table.c.position), 0) + 1).scalar_subquery())


def search_text(*words: str | None) -> str:
    """What `mentions` looks in. Case is folded here, since SQLite folds only ASCII."""
    return "\n".join(word or "" for word in words).casefold()


def mentions(table: Table, text: str) -> ColumnElement[bool]:
    return table.c.search_text.contains(text.casefold(), autoescape=True)


def suggest_name(connection: Connection, table: Table, name: str) -> str:
    # Only recent rows, so that a miss stays cheap however much is stored.
    recent = select(table.c.name).where(table.c.name.is_not(None)).order_by(table.c.position.desc()).limit(500)
    return did_you_mean(name, set(connection.scalars(recent)))


def retry_columns(retry: Retry | None) -> dict[str, Any]:
    return {"idempotency_key": retry.key, "fingerprint": retry.fingerprint} if retry else {}


def first_try(connection: Connection, table: Table, retry: Retry | None) -> str | None:
    """The id of what an earlier request with this key created, if there was one."""
    if retry is None:
        return None
    query = select(table.c.id, table.c.fingerprint).where(table.c.idempotency_key == retry.key)
    row = connection.execute(query).first()
    if row and row.fingerprint != retry.fingerprint:
        raise Invalid(
            "idempotency_key_reused",
            f"The Idempotency-Key {quote(retry.key)} came with a different request before. Use a new key.",
        )
    return row.id if row else None


def with_fields(document: str, fields: dict[str, Any]) -> bytes:
    """A stored JSON object with `fields` put first. Its own values are copied, not parsed."""
    stored = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
    return msgspec.json.encode(fields | stored | fields)

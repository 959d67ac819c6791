"""What has happened under each model name. It outlives the name's versions."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import Connection, select

from betahat.store.database import Database
from betahat.store.paging import Page, page_of
from betahat.store.references import model_not_found
from betahat.store.rows import append_to, timestamp
from betahat.store.schema import history, model_names

Arrival = Literal["train", "import"]
EventKind = Literal[Arrival, "alias", "delete"]

_APPEND = append_to(history)


@dataclass(frozen=True)
class Event:
    name: str
    event: EventKind
    # Both are None when an alias is deleted.
    model: str | None
    version: int | None
    # The fingerprint of the caller's key, if the server has keys.
    key: str | None
    alias: str | None = None
    previous: int | None = None
    forced: bool = False


def record(connection: Connection, event: Event) -> None:
    """Call this in the transaction that makes the change, so that neither is stored without the other."""
    connection.execute(_APPEND, asdict(event) | {"time": timestamp()})


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, name: str, limit: int, cursor: str | None = None) -> Page[dict[str, Any]]:
        with self._database.read() as connection:
            if not connection.scalar(select(model_names.c.name).where(model_names.c.name == name)):
                raise model_not_found(connection, name)
            rows, following = page_of(connection, history, select(history).where(history.c.name == name), limit, cursor)
        return Page([row._asdict() for row in rows], following)

    def last_left(self, name: str, alias: str) -> int | None:
        """The version that the alias pointed at before its last move."""
        moves = select(history.c.previous).where(history.c.name == name, history.c.alias == alias)
        with self._database.read() as connection:
            return connection.scalar(moves.order_by(history.c.position.desc()).limit(1))

    def has_served(self, name: str, alias: str, version: int) -> bool:
        """Whether the alias has ever pointed at that version."""
        # `previous` covers an alias that was set before there was a history.
        to_or_from = (history.c.version == version) | (history.c.previous == version)
        moves = select(history.c.position).where(history.c.name == name, history.c.alias == alias, to_or_from)
        with self._database.read() as connection:
            return connection.scalar(moves.limit(1)) is not None

"""Connections to SQLite or PostgreSQL that behave alike.

A read is one statement. Writes take turns under one lock, which is all that SQLite offers. They are short, so
PostgreSQL does the same, and no code that checks and then writes can race on either.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from betahat.errors import Invalid, Unavailable
from betahat.settings import Settings
from betahat.store.faults import disk_full

SQLITE_FILE = "betahat.db"

BEGIN_WRITE = {
    "sqlite": "BEGIN IMMEDIATE",
    # The timeouts keep a replica that froze while it held the lock from stopping the others.
    "postgresql": "BEGIN ISOLATION LEVEL READ COMMITTED;"
    "SET LOCAL idle_in_transaction_session_timeout = '15s';"
    "SET LOCAL lock_timeout = '30s';"
    "SELECT pg_advisory_xact_lock(hashtext('betahat'))",
}


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(url) if self._is_sqlite else _postgresql_engine(url)
        # SQLite waits for its lock by sleeping and retrying; this hands it from thread to thread at once.
        self._turn = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _outages(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits unless the block raises."""
        with self.read() as connection, self._turn:
            connection.exec_driver_sql(BEGIN_WRITE[self._engine.name])
            try:
                yield connection
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Several reads that see one moment, while writes go on."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self._is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def use_write_ahead_log(self) -> None:
        """Let SQLite read while it writes. The file remembers this."""
        if self._is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def disconnect(self) -> None:
        """Close idle connections. Compiled statements are kept, and the next use connects again."""
        self._engine.dispose()


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / SQLITE_FILE))
    try:
        url = make_url(settings.database_url)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (exc.ArgumentError, ValueError):
        pass
    raise Invalid(
        "bad_database_url",
        "Write BETAHAT_DATABASE_URL as postgresql://user:password@host/database or sqlite:////path/to/file.",
    )


def _sqlite_engine(url: URL) -> Engine:
    engine = _engine(url, connect_args={"timeout": 30}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    if find_spec("psycopg") is None:
        raise Invalid("bad_database_url", "PostgreSQL needs a driver: install betahat's `postgres` extra.")
    # A server that vanishes without closing its sockets must give an error, not a wait.
    timeouts = {"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"}
    return _engine(url.set(query=timeouts | dict(url.query)), pool_pre_ping=True)


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
        raise  # A fault in our statement, not in the database.
    except (exc.DBAPIError, exc.TimeoutError) as error:
        if getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise disk_full() from error
        raise Unavailable("database_unavailable", "The database cannot be used now. Try again shortly.") from error

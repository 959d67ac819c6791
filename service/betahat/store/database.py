"""Connections to SQLite or PostgreSQL that behave alike.

A read is one statement. Writes take turns under one lock, which is all that SQLite offers. They are short, so
PostgreSQL does the same, and no code that checks and then writes can race on either.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, select

from betahat.errors import Invalid
from betahat.settings import Settings
from betahat.store.faults import database_unavailable, disk_full
from betahat.store.schema import facts

SQLITE_FILE = "betahat.db"
# The second is what SQLite says when it has no room for the index of its log, which even a read needs.
SQLITE_OUT_OF_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
# During an outage, how long a caller waits to hear whether another's attempt to connect has worked.
RECONNECT_WAIT_SECONDS = 0.25
POOL_WAITS, POOL_WAIT_SECONDS = 30, 1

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
        self._is_unreachable = False
        self._reconnecting = threading.Lock()
        self.sqlite_file = Path(url.database) if self._is_sqlite and url.database else None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection for statements that each stand alone."""
        with _outages(), self._connect() as connection:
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

    def ping(self) -> None:
        """Raise `Unavailable` unless the database can be read."""
        with self.read() as connection:
            connection.execute(select(facts.c.key).limit(1)).all()

    def use_write_ahead_log(self) -> None:
        """Let SQLite read while it writes. The file remembers this."""
        if self._is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def disconnect(self) -> None:
        """Close idle connections. Compiled statements are kept, and the next use connects again."""
        self._engine.dispose()

    def _connect(self) -> Connection:
        """Wait for a free connection in short turns, as the pool does not wake its waiters when an outage begins."""
        for _ in range(POOL_WAITS):
            with suppress(exc.TimeoutError):
                return self._try_to_connect()
        raise database_unavailable()

    def _try_to_connect(self) -> Connection:
        """During an outage one caller at a time tries to connect, so that waiting for it cannot use up every thread."""
        with ExitStack() as turn:
            if self._is_unreachable:
                if not self._reconnecting.acquire(timeout=RECONNECT_WAIT_SECONDS):
                    raise database_unavailable()
                turn.callback(self._reconnecting.release)
            try:
                connection = self._engine.connect()
            except exc.DBAPIError:
                self._is_unreachable = True
                raise
            except exc.InvalidRequestError as error:
                # The pool's error for a server that accepts connections, but fails their pings.
                raise database_unavailable() from error
            self._is_unreachable = False
            return connection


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
        # On macOS only `fullfsync` empties the drive's own cache, and with it the files synced before the commit.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    if find_spec("psycopg") is None:
        raise Invalid("bad_database_url", "PostgreSQL needs a driver: install betahat's `postgres` extra.")
    # Imported here, since it needs the driver.
    from betahat.store.postgresql import TCP_TIMEOUTS, bound_waits

    engine = _engine(url.set(query=TCP_TIMEOUTS | dict(url.query)), pool_timeout=POOL_WAIT_SECONDS)
    bound_waits(engine)
    return engine


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
        raise  # A fault in our statement, not in the database.
    except exc.DBAPIError as error:
        if getattr(error.__cause__, "sqlite_errorcode", None) in SQLITE_OUT_OF_SPACE:
            raise disk_full() from error
        raise database_unavailable() from error

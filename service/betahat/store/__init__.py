"""Everything that outlives a process: rows in a database, and files under the home."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, insert, select, union_all

from betahat.errors import Conflict, NotFound, Unavailable
from betahat.logs import log
from betahat.names import new_id
from betahat.settings import Settings
from betahat.store import schema
from betahat.store.database import Database
from betahat.store.datasets import IDS_IN_TRAINING, Datasets
from betahat.store.faults import DiskFull, database_unavailable, disk_faults, disk_full
from betahat.store.history import History
from betahat.store.home import Home
from betahat.store.jobs import Jobs
from betahat.store.models import Models
from betahat.store.traffic import Traffic
from betahat.store.watch import DatabaseWatch

HOME_ID_FILE = "home-id"

_IDS_WITH_FILES = union_all(select(schema.datasets.c.id), select(schema.models.c.id), IDS_IN_TRAINING)


class Store:
    """Making one touches nothing. A server calls `prepare` once, before any of its processes uses it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.home = Home(settings.home)
        self.database = Database(settings)
        self.watch = DatabaseWatch(self.database)
        self.datasets = Datasets(self.database, self.home)
        self.models = Models(self.database, self.home)
        self.history = History(self.database)
        self.traffic = Traffic(self.database)
        self.jobs = Jobs(self.database, self.models, settings)

    def __reduce__(self) -> tuple[type["Store"], tuple[Settings]]:
        """A spawned process gets a store of its own on the same home and database."""
        return Store, (self._settings,)

    def prepare(self) -> None:
        """Create or upgrade the home and its database, and clear away what a crash left."""
        try:
            self._create_or_upgrade()
        except DiskFull:
            # What fills the disk may be an upload that a crash cut short.
            with suppress(Unavailable):
                self.home.remove_abandoned_workspaces()
            with self._naming_a_full_disk():
                self._create_or_upgrade()
        self.sweep()
        try:
            with self._naming_a_full_disk():
                self.home.check_writable()
        except DiskFull as error:
            log(logging.WARNING, error.code, detail=error.detail)

    def sweep(self) -> None:
        """Remove what interrupted work has left behind."""
        self.home.remove_abandoned_workspaces()
        self.home.remove_orphans(self._stored_ids)

    def passing_faults(self) -> list[Unavailable]:
        """What is out of order but lets predictions go on: a database that does not answer, and a full disk.

        Any other fault of the home is raised. This does not wait long for the database.
        """
        faults = [] if self.watch.database_answers() else [database_unavailable()]
        try:
            self.home.check_writable()
        except DiskFull as error:
            faults.append(error)
        return faults

    @contextmanager
    def _naming_a_full_disk(self) -> Iterator[None]:
        """Say which disk is full, which the operator needs to know and callers of the API are not told."""
        try:
            yield
        except DiskFull as error:
            in_home = isinstance(error.__cause__, OSError)
            raise disk_full(self.home.root if in_home else self.database.sqlite_file) from error

    def warm(self) -> None:
        """Pay the first-use costs of what a training reads, so that forked processes do not."""
        for look_up, ref in [(self.datasets.get, new_id("ds")), (self.models.get, new_id("mdl"))]:
            with suppress(NotFound):
                look_up(ref)
        self.models.newest("")

    def is_marked(self, key: str) -> bool:
        """Whether `mark` has recorded this key."""
        with self.database.read() as connection:
            return _fact(connection, key) is not None

    def mark(self, key: str) -> None:
        """Record for good that something has been done."""
        with self.database.write() as connection:
            connection.execute(insert(schema.facts), {"key": key, "value": "done"})

    def _create_or_upgrade(self) -> None:
        # Imported here, so that the processes that serve and train do without Alembic.
        from betahat.store.migrate import refuse_unless_ours, upgrade

        with disk_faults():
            self.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.database.snapshot() as connection:
            refuse_unless_ours(connection)
        self.home.create()
        with disk_faults(), self.home.starting():
            self.database.use_write_ahead_log()
            with self.database.write() as connection:
                upgrade(connection)
                self._pair_with_home(connection)

    def _stored_ids(self) -> set[str]:
        with self.database.read() as connection:
            # A database emptied or swapped under a running server must not make orphans of every file.
            self._check_pairing(_fact(connection, "home"))
            return set(connection.scalars(_IDS_WITH_FILES))

    def _pair_with_home(self, connection: Connection) -> None:
        home_id = _fact(connection, "home")
        if home_id is None and not self.home.files():
            home_id = secrets.token_hex(8)
            self.home.keep_private(HOME_ID_FILE, home_id)
            connection.execute(insert(schema.facts), {"key": "home", "value": home_id})
        self._check_pairing(home_id)

    def _check_pairing(self, home_id: str | None) -> None:
        file = self.home.root / HOME_ID_FILE
        if not file.exists() or file.read_text().strip() != home_id:
            raise Conflict(
                "wrong_database",
                f"The home {self.home.root} and this database do not belong together. Check BETAHAT_HOME and "
                "BETAHAT_DATABASE_URL. To move to another database, use `betahat backup` and `restore`.",
            )


def _fact(connection: Connection, key: str) -> str | None:
    return connection.scalar(select(schema.facts.c.value).where(schema.facts.c.key == key))

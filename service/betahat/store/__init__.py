"""Everything that outlives a process: rows in a database, and files under the home."""

import secrets
from contextlib import suppress

from sqlalchemy import Connection, insert, select

from betahat.errors import Conflict, NotFound
from betahat.names import new_id
from betahat.settings import Settings
from betahat.store import schema
from betahat.store.database import Database
from betahat.store.datasets import Datasets
from betahat.store.faults import disk_faults
from betahat.store.home import Home, sync
from betahat.store.jobs import Jobs
from betahat.store.models import Models

HOME_ID_FILE = "home-id"


class Store:
    """Making one touches nothing. A server calls `prepare` once, before any of its processes uses it."""

    def __init__(self, settings: Settings) -> None:
        self.home = Home(settings.home)
        self.database = Database(settings)
        self.datasets = Datasets(self.database, self.home)
        self.models = Models(self.database, self.home)
        self.jobs = Jobs(self.database, self.models, settings)

    def prepare(self) -> None:
        """Create or upgrade the home and its database, and clear away what a crash left."""
        # Imported here, so that the processes that serve and train do without Alembic.
        from betahat.store.migrate import refuse_if_newer, revision_of, upgrade

        with disk_faults():
            self.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.database.read() as connection:
            refuse_if_newer(revision_of(connection))
        self.home.create()
        with disk_faults(), self.home.starting():
            self.database.use_write_ahead_log()
            with self.database.write() as connection:
                upgrade(connection)
                self._pair_with_home(connection)
        self.sweep()

    def sweep(self) -> None:
        self.home.sweep(self._stored_ids)

    def check(self) -> None:
        """Raise `Unavailable` unless the database answers and the home takes a file."""
        self.is_marked("home")
        with self.home.workspace() as folder, disk_faults():
            (folder / "probe").write_bytes(b"ready")
            sync(folder / "probe")

    def warm(self) -> None:
        """Pay the first-use costs of what a training reads, so that forked processes do not."""
        for look_up, ref in [(self.datasets.get, new_id("ds")), (self.models.get, new_id("mdl"))]:
            with suppress(NotFound):
                look_up(ref)
        self.models.newest("")

    def is_marked(self, key: str) -> bool:
        with self.database.read() as connection:
            return _fact(connection, key) is not None

    def mark(self, key: str) -> None:
        """Record for good that something has been done."""
        with self.database.write() as connection:
            connection.execute(insert(schema.facts), {"key": key, "value": "done"})

    def _stored_ids(self) -> set[str]:
        with self.database.read() as connection:
            # A database emptied or swapped under a running server must not make orphans of every file.
            self._check_pairing(_fact(connection, "home"))
            return set(connection.scalars(select(schema.datasets.c.id).union_all(select(schema.models.c.id))))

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

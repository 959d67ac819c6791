"""Brings a database to the schema of this release."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from betahat.errors import Conflict
from betahat.resources import bundled


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def refuse_if_newer(revision: str | None) -> None:
    known = {script.revision for script in ScriptDirectory(bundled("migrations")).walk_revisions()}
    if revision is not None and revision not in known:
        raise Conflict(
            "newer_home",
            f"This data was written by a newer release of betahat (schema {revision}) and is untouched. "
            "Upgrade betahat to open it.",
        )


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)

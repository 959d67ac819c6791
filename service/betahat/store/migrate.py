"""Brings a database to the schema of this release."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from betahat.errors import Conflict, listing
from betahat.resources import bundled
from betahat.store import schema


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def refuse_unless_ours(connection: Connection) -> None:
    """Refuse a database from a newer release, or one in which another application has tables under our names."""
    revision = revision_of(connection)
    present = set(inspect(connection).get_table_names())
    if revision is None:
        taken = present & set(schema.metadata.tables)
    else:
        taken = set() if schema.facts.name in present else {"alembic_version"}
    if taken:
        raise Conflict(
            "wrong_database",
            f"Another application has tables in this database under names that betahat needs: "
            f"{listing(sorted(taken))}. Give betahat a database of its own.",
        )
    refuse_if_newer(revision)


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

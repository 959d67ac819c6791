"""Datasets, models, aliases and jobs."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def listed() -> list[Column]:
    return [
        Column("id", Text, primary_key=True),
        Column("position", BigInteger, nullable=False, unique=True),
        Column("name", Text),
        Column("created_at", Text, nullable=False),
    ]


def upgrade() -> None:
    op.create_table("facts", Column("key", Text, primary_key=True), Column("value", Text, nullable=False))
    op.create_table(
        "datasets",
        *listed(),
        Column("idempotency_key", Text, unique=True),
        Column("fingerprint", Text),
        Column("row_count", BigInteger, nullable=False),
        Column("column_count", Integer, nullable=False),
        Column("info", Text, nullable=False),
    )
    op.create_index("datasets_by_name", "datasets", ["name", "position"])
    op.create_table(
        "model_names", Column("name", Text, primary_key=True), Column("last_version", Integer, nullable=False)
    )
    op.create_table(
        "models",
        *listed(),
        Column("version", Integer),
        Column("dataset", Text, nullable=False),
        Column("checksum", Text, nullable=False),
        Column("summary", Text, nullable=False),
        Column("description", Text, nullable=False),
    )
    op.create_index("models_by_version", "models", ["name", "version"], unique=True)
    op.create_table(
        "aliases",
        Column("name", Text, primary_key=True),
        Column("alias", Text, primary_key=True),
        Column("model", Text, ForeignKey("models.id"), nullable=False),
    )
    op.create_index("aliases_by_model", "aliases", ["model"])
    op.create_table(
        "jobs",
        *listed(),
        Column("idempotency_key", Text, unique=True),
        Column("fingerprint", Text),
        Column("dataset", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("stage", Text),
        Column("progress", Double, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("lease", Text),
        Column("lease_ends_at", Text),
        Column("started_at", Text),
        Column("finished_at", Text),
        Column("model", Text),
        Column("error", Text),
        Column("payload", Text, nullable=False),
    )
    op.create_index("jobs_by_state", "jobs", ["state", "position"])

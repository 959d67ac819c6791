"""Checksums for a model's second file and for datasets, and the time of a job's trial. All start as null."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", Column("rows_checksum", Text))
    op.add_column("datasets", Column("checksum", Text))
    op.add_column("datasets", Column("verified_stamp", Text))
    op.add_column("jobs", Column("trial_at", Text))

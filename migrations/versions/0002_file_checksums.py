"""Checksums for a model's second file and for datasets. Rows stored before this have none."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", Column("rows_checksum", Text))
    op.add_column("datasets", Column("checksum", Text))
    op.add_column("datasets", Column("verified_stamp", Text))

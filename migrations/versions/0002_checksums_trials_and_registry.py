"""Checksums, the time of a job's trial, tags, history, drift, and the columns that lists are searched and sorted by."""

import hashlib
import json

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", Column("rows_checksum", Text))
    op.add_column("datasets", Column("checksum", Text))
    op.add_column("datasets", Column("verified_stamp", Text))
    op.add_column("jobs", Column("trial_at", Text))
    fingerprint_jobs_by_given_fields()
    make_models_searchable()
    make_datasets_searchable()
    op.create_table(
        "tags",
        Column("model", Text, ForeignKey("models.id"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
    start_history()
    op.add_column("models", Column("distributions", Text))
    op.create_table(
        "traffic",
        Column("model", Text, ForeignKey("models.id"), primary_key=True),
        Column("day", Text, primary_key=True),
        Column("counts", Text, nullable=False),
    )


def fingerprint_jobs_by_given_fields() -> None:
    """A fingerprint used to cover every default too, so no retry would match it now that there are more options."""
    connection = op.get_bind()
    fill = text("UPDATE jobs SET fingerprint = :fingerprint WHERE id = :id")
    for job in connection.execute(text("SELECT id, payload FROM jobs WHERE fingerprint IS NOT NULL")).all():
        request = json.dumps(json.loads(job.payload)["request"], sort_keys=True)
        connection.execute(fill, {"id": job.id, "fingerprint": hashlib.sha256(request.encode()).hexdigest()})


def make_models_searchable() -> None:
    for name, kind in [("algorithm", Text), ("target", Text), ("score", Double), ("search_text", Text)]:
        op.add_column("models", Column(name, kind))
    connection = op.get_bind()
    fill = text(
        "UPDATE models SET algorithm = :algorithm, target = :target, score = :score, search_text = :words "
        "WHERE id = :id"
    )
    for model in connection.execute(text("SELECT id, name, summary FROM models")).all():
        summary = json.loads(model.summary)
        algorithm, target = summary["algorithm"], summary["target"].replace("\0", "\ufffd")
        words = "\n".join([model.id, model.name or "", algorithm, target]).casefold()
        values = {"algorithm": algorithm, "target": target, "score": summary["headline"]["value"], "words": words}
        connection.execute(fill, {"id": model.id, **values})


def make_datasets_searchable() -> None:
    op.add_column("datasets", Column("search_text", Text))
    connection = op.get_bind()
    fill = text("UPDATE datasets SET search_text = :words WHERE id = :id")
    for dataset in connection.execute(text("SELECT id, name FROM datasets")).all():
        connection.execute(fill, {"id": dataset.id, "words": f"{dataset.id}\n{dataset.name or ''}".casefold()})


def start_history() -> None:
    """Each stored version gets the event of its training. Nothing recorded the earlier moves of aliases."""
    op.create_table(
        "history",
        Column("position", BigInteger, primary_key=True, autoincrement=False),
        Column("name", Text, nullable=False),
        Column("event", Text, nullable=False),
        Column("time", Text, nullable=False),
        Column("model", Text),
        Column("version", Integer),
        Column("alias", Text),
        Column("previous", Integer),
        Column("forced", Boolean, nullable=False),
        Column("key", Text),
    )
    op.create_index("history_by_name", "history", ["name", "position"])
    op.execute(
        "INSERT INTO history (position, name, event, time, model, version, forced) "
        "SELECT position, name, 'train', created_at, id, version, FALSE FROM models WHERE name IS NOT NULL"
    )

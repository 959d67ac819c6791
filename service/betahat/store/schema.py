"""The tables as the newest migration leaves them.

Times are ISO 8601 text in UTC, which sorts. JSON is text, passed on without being parsed. Long columns come
last, because SQLite reads a row from its start; only a column that a later migration added follows them.
"""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

metadata = MetaData()


def _listed() -> list[Column]:
    return [
        Column("id", Text, primary_key=True),
        Column("position", BigInteger, nullable=False, unique=True),
        Column("name", Text),
        Column("created_at", Text, nullable=False),
    ]


def _idempotent() -> list[Column]:
    return [Column("idempotency_key", Text, unique=True), Column("fingerprint", Text)]


facts = Table("facts", metadata, Column("key", Text, primary_key=True), Column("value", Text, nullable=False))

datasets = Table(
    "datasets",
    metadata,
    *_listed(),
    *_idempotent(),
    Column("row_count", BigInteger, nullable=False),
    Column("column_count", Integer, nullable=False),
    Column("info", Text, nullable=False),
    Column("checksum", Text),
    # The file's size and times when it last matched the checksum.
    Column("verified_stamp", Text),
    Column("search_text", Text),
    Index("datasets_by_name", "name", "position"),
)

# Outlives a name's models, so that a version number is never used twice.
model_names = Table(
    "model_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

models = Table(
    "models",
    metadata,
    *_listed(),
    Column("version", Integer),
    Column("dataset", Text, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("description", Text, nullable=False),
    # Null if the model has no file of training-row predictions.
    Column("rows_checksum", Text),
    # Copies of parts of the summary, for a list's filters and order. `score` is the headline figure.
    Column("algorithm", Text),
    Column("target", Text),
    Column("score", Double),
    Column("search_text", Text),
    # How the inputs were distributed in training. Mostly null until they are first needed.
    Column("distributions", Text),
    Index("models_by_version", "name", "version", unique=True),
)

# The rows that a model was sent on one day, counted in the bins of its distributions.
traffic = Table(
    "traffic",
    metadata,
    Column("model", Text, ForeignKey("models.id"), primary_key=True),
    Column("day", Text, primary_key=True),
    Column("counts", Text, nullable=False),
)

tags = Table(
    "tags",
    metadata,
    Column("model", Text, ForeignKey("models.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

history = Table(
    "history",
    metadata,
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
    Index("history_by_name", "name", "position"),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("model", Text, ForeignKey("models.id"), nullable=False),
    Index("aliases_by_model", "model"),
)

jobs = Table(
    "jobs",
    metadata,
    *_listed(),
    *_idempotent(),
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
    # When it was given its one brief run ahead of its turn, if it has been.
    Column("trial_at", Text),
    Index("jobs_by_state", "state", "position"),
)

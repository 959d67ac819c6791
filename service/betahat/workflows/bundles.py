"""Moving a model between servers, as a bundle."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from betahat.cancellation import checkpoint
from betahat.errors import Conflict
from betahat.models.artifact import to_artifact
from betahat.models.bundle import read_bundle, write_bundle
from betahat.models.consistency import check_distributions, check_model
from betahat.models.fitted import RowResults
from betahat.serving.cache import ModelCache
from betahat.serving.stored_counts import distributions_of
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.model_files import NewModel, stage
from betahat.workflows.imported_description import checked_description
from betahat.workflows.like import trained_features
from betahat.workflows.train import SUMMARY

# The fields of a description that the store supplies.
IDENTITY = ("id", "name", "version", "aliases", "tags", "dataset", "created_at")


def export_bundle(models: ModelCache, ref: str) -> bytes:
    store, scorer, distributions = models.store, models.get(ref), None
    description = store.models.get(scorer.id)
    # These two may come from the dataset, which will not be at hand where it is going.
    description["features"] = trained_features(store, models.settings, description)
    with suppress(Conflict):
        distributions = distributions_of(store, scorer)
    return write_bundle(scorer.model, description, distributions)


def import_bundle(store: Store, settings: Settings, file: Path, name: str, key: str | None) -> str:
    """Store a bundle as the name's next version, and return its id. `key` is the fingerprint of the caller's."""
    model, manifest = read_bundle(file, settings.max_document_bytes)
    fields = checked_description(manifest.description, model)
    check_model(model, settings.max_document_bytes)
    if manifest.distributions:
        check_distributions(manifest.distributions, model)
    imported = NewModel(
        name=name,
        dataset=model.dataset,
        summary={field: fields[field] for field in SUMMARY},
        description={field: value for field, value in fields.items() if field not in IDENTITY},
        artifact=to_artifact(model),
        rows=to_artifact(RowResults(np.empty(0, np.intp), {})),
        tags=fields.get("tags", {}),
        distributions=manifest.distributions,
    )
    staged = stage(imported, file.parent)
    checkpoint()
    with store.models.adding(staged, "import", key):
        return staged.row["id"]

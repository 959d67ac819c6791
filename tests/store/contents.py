"""Puts small datasets and models straight into a store."""

import numpy as np

from betahat.store.model_files import NewModel, stage
from betahat.tables.schema import ReadOptions
from betahat.workflows.ingest import ingest


def new_model(name=None, weight=1.0):
    return NewModel(
        name=name,
        dataset="ds_0000000000000000",
        summary={"algorithm": "ols", "target": "y", "headline": {"value": weight}},
        description={"algorithm": "ols", "weight": np.float64(weight)},
        artifact={"weights": np.full(3, weight)},
        rows={"fitted": np.full(5, weight)},
        tags={"weight": str(weight)},
    )


def add_model(store, name=None, weight=1.0):
    with store.home.workspace() as workspace:
        staged = stage(new_model(name, weight), workspace)
        with store.models.adding(staged):
            return staged.row["id"]


def set_alias(store, name, alias, version):
    assert store.models.move_alias(name, alias, store.models.aliased_version(name, alias), version)


def add_dataset(store, settings, name=None, text="x,y\n1,2\n3,5\n", key=None):
    with store.home.workspace() as workspace:
        (workspace / "upload").write_text(text)
        return ingest(store, settings, workspace / "upload", ReadOptions(), name, key)


def payload(**fields):
    return {"dataset": "ds_0000000000000000", "name": None} | fields

"""Training without a server, for tests that make many fits and to which HTTP would add nothing."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from betahat.metrics.plain import to_json
from betahat.settings import Settings
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import StoredTable
from betahat.training.train import Dataset
from betahat.workflows.rehearsal import train_here

SETTINGS = Settings(threads=1)


class Fitted(dict):
    """A model's description, with the `validation` rows and their predictions by `holdout` and `cv`."""

    def __init__(self, trained):
        super().__init__(json.loads(to_json(trained.description)))
        self.validation = trained.row_results.validation


def stored(table):
    """A dataset, from a file's bytes, a DataFrame or a dict of columns."""
    content = table if isinstance(table, bytes) else pd.DataFrame(table).to_csv(index=False).encode()
    with TemporaryDirectory() as folder:
        source, staged = Path(folder, "upload"), Path(folder, "table.arrow")
        source.write_bytes(content)
        # The table's memory map outlives its file.
        return Dataset("ds_test", read_table(source, staged, ReadOptions(), SETTINGS), StoredTable(staged))


def fit(table, algorithm, target="y", **options):
    dataset = table if isinstance(table, Dataset) else stored(table)
    return Fitted(train_here(dataset, SETTINGS, algorithm=algorithm, target=target, **options))


def column(model, field="estimate"):
    """A field of every coefficient, with NaN where there is none."""
    return np.array([row.get(field) for row in model["coefficients"]], float)

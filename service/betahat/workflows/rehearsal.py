"""Two tiny trainings whose models are thrown away.

Python and NumPy do much once only: they specialise code, fill caches and choose loops. What the process that forks
the jobs has done already, no job does again, which is a sixth of a small training's time.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from betahat.models.artifact import to_artifact
from betahat.processes import in_another_process
from betahat.settings import Settings
from betahat.store.model_files import NewModel, stage
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import StoredTable
from betahat.training.context import Context, Progress
from betahat.training.requests import REQUEST
from betahat.training.train import Dataset, Trained, train

# No thread may be left running in a process that forks.
ONE_THREAD = Settings.model_construct(threads=1)

_CSV = "x,g,y,z\n" + "".join(f"{row * 7 % 11 / 4},{'abc'[row % 3]},{row * 5 % 13 / 2},{row % 2}\n" for row in range(60))


def rehearse() -> None:
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.arrow")
        # No job reads a file, so the reader's memory should not stay with this process.
        with in_another_process(read_table, pa.py_buffer(_CSV.encode()), file, ReadOptions(), ONE_THREAD) as reading:
            dataset = Dataset("rehearsal", reading.result(), StoredTable(file))
        for algorithm, target in (("ols", "y"), ("logistic", "z")):
            model, row_results, description = train_here(dataset, ONE_THREAD, algorithm=algorithm, target=target)
            new_model = NewModel(None, "", description, description, to_artifact(model), to_artifact(row_results))
            stage(new_model, file.parent)


def train_here(dataset: Dataset, settings: Settings, **fields: Any) -> Trained:
    """Train in this process, with no job and no store. `fields` are those of a request to /train."""
    request = REQUEST.validate_python({"dataset": dataset.id, **fields})
    return train(dataset, request, None, Context(settings, Progress.silent()))

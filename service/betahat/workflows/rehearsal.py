"""Two tiny trainings whose models are thrown away.

Python and NumPy do much once only: they specialise code, fill caches and choose loops. What the process that forks
the jobs has done already, no job does again, which is a sixth of a small training's time.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from betahat.models.artifact import to_artifact
from betahat.settings import Settings
from betahat.store.model_files import NewModel, stage
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import StoredTable
from betahat.training.context import Context, Progress
from betahat.training.requests import REQUEST
from betahat.training.train import Dataset, train

ROWS = 60


def rehearse() -> None:
    # No thread may be left running in a process that forks.
    settings = Settings.model_construct(threads=1)
    rows, content = np.arange(ROWS), pa.BufferOutputStream()
    table = pa.table(
        {"x": rows * 7 % 11 / 4, "g": ["a", "b", "c"] * (ROWS // 3), "y": rows * 5 % 13 / 2, "z": rows % 2}
    )
    with pa.ipc.new_stream(content, table.schema) as writer:
        writer.write_table(table)
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.arrow")
        info = read_table(content.getvalue(), file, ReadOptions(), settings)
        dataset = Dataset("", info, StoredTable(file))
        for algorithm, target in (("ols", "y"), ("logistic", "z")):
            request = REQUEST.validate_python({"dataset": "rehearsal", "algorithm": algorithm, "target": target})
            model, row_results, description = train(dataset, request, None, Context(settings, Progress.silent()))
            stage(
                NewModel(None, "", description, description, to_artifact(model), to_artifact(row_results)), file.parent
            )

"""Imported once by the process that forks the jobs, so that no job waits for a library to load."""

from contextlib import suppress

import betahat.workflows.train  # noqa: F401
from betahat.errors import Unavailable
from betahat.models.trees import BoostingUnavailable, import_lightgbm
from betahat.tables.memory import release_free_memory
from betahat.workflows.rehearsal import rehearse

# It needs a temporary folder, and jobs are only slower without it.
with suppress(OSError, Unavailable):
    rehearse()

# Without an OpenMP runtime only boosting should fail.
with suppress(BoostingUnavailable):
    import_lightgbm()

release_free_memory()

"""Imported once by the process that forks the jobs, so that no job waits for a library to load."""

from contextlib import suppress

import pyarrow as pa

import betahat.workflows.train  # noqa: F401
from betahat.models.trees import BoostingUnavailable, import_lightgbm

# pyarrow imports pandas on its first conversion.
pa.array([0.0]).to_numpy()

# Without an OpenMP runtime only boosting should fail.
with suppress(BoostingUnavailable):
    import_lightgbm()

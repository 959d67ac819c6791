"""Imported once by the process that forks the jobs, so that no job waits for a library to load."""

import sys
from contextlib import suppress

import pyarrow as pa

import betahat.workflows.train  # noqa: F401

# pyarrow imports pandas on its first conversion.
pa.array([0.0]).to_numpy()

# LightGBM would import scikit-learn for wrappers that no job uses, which doubles this process's memory.
# It fails to load without an OpenMP runtime, and that must stop only boosting.
sys.modules["sklearn"] = None  # type: ignore[assignment]
with suppress(OSError):
    import lightgbm  # noqa: F401
del sys.modules["sklearn"]

"""Reference files that lie beside the repository, outside it."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def require(present, what):
    """Skip the test where `what` is absent, except in CI, which must have everything."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def shared(relative):
    require(SHARED.is_dir(), "the reference folder ../shared")
    return SHARED / relative

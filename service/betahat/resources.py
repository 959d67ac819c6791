"""Folders that lie at the top of the repository and ship inside the wheel."""

from pathlib import Path
from typing import Literal


def bundled(name: Literal["data", "migrations"]) -> Path:
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name

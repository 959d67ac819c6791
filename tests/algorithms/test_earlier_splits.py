"""Where no later rule applies, a seed gives the split that it gave in 0.1.0, so that old and new models compare."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.in_process import fit, stored

ROWS = np.arange(90)
# No random generator makes the table, so that only the product's own draws can move a row.
TABLE = {
    "x": np.sin(ROWS * 1.7).round(4),
    "z": np.cos(ROWS * 0.9).round(4),
    "y": np.where(ROWS % 17 == 3, np.nan, np.sin(ROWS * 2.3).round(4)),
    "flag": (ROWS * 7 % 10 < 3).astype(int),
    "answer": np.where(ROWS * 5 % 7 < 5, "stay", "leave"),
    "grade": np.array(["a", "b", "c", "a", "a", "b", "a"])[ROWS * 3 % 7],
    "shop": [f"shop {row * row % 23}" for row in ROWS],
    "day": ROWS * 11 % 40,
    "weight": ROWS % 9 / 4,
}
# Each request, with the split that release 0.1.0 answered: for each row its fold, `h` if held out, or else `-`.
SPLITS = json.loads(Path(__file__).with_name("splits-0.1.0.json").read_text())


@pytest.fixture(scope="module")
def table():
    return stored(TABLE)


@pytest.mark.parametrize("case", SPLITS)
def test_a_seed_gives_the_split_of_the_first_release(table, case):
    validation = fit(table, features=["x", "z"], **SPLITS[case]["request"]).validation
    marks = np.full(len(ROWS), "-")
    marks[validation["cv"].positions] = validation["cv"].scored.folds
    if "holdout" in validation:
        marks[validation["holdout"].positions] = "h"
    assert "".join(marks) == SPLITS[case]["split"]

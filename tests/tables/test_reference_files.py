import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from betahat.errors import Invalid
from tests.shared import shared

SAMPLES = Path(__file__).parents[2] / "data"


def check_column(column, values, expected):
    present = [value for value in values if value is not None]
    assert expected["name"] in (None, column.name)
    assert (column.kind, column.missing) == (expected["kind"], expected["missing"])
    if column.kind == "numeric":
        assert sum(present) == pytest.approx(expected["sum"])
    elif column.kind == "categorical":
        assert sorted(level.value for level in column.levels) == expected["levels"]
    elif column.kind == "boolean":
        assert sum(present) == expected["true"]
    else:
        assert (column.min, column.max) == (expected["min"], expected["max"])


def test_each_saved_file_gives_its_table_or_its_refusal(load, subtests):
    for name, expected in json.loads(shared("files/expected.json").read_text()).items():
        with subtests.test(name):
            try:
                loaded = load(shared(f"files/{name}"))
            except Invalid as refusal:
                assert re.search(expected["message_must_match"], refusal.detail)
                continue
            assert loaded.info.rows == expected["rows"]
            for column, wanted in zip(loaded.info.columns, expected["columns"], strict=True):
                check_column(column, loaded.values[column.name], wanted)


def test_csv_spectrum_cells_come_through(load):
    paths = list(shared("files/csv-spectrum").glob("*.csv"))
    assert paths
    for path in paths:
        rows = json.loads(path.with_suffix(".json").read_text())
        found = {name: [str(cell or "") for cell in cells] for name, cells in load(path).values.items()}
        assert found == {name: [row[name] for row in rows] for name in rows[0]}


def test_published_tables_load_as_pandas_reads_them_when_told_how(load, subtests):
    spaced = {"header": None, "sep": r"\s+"}
    told = {
        "abalone.data": {"header": None},
        "sonar.all-data": {"header": None},
        "breast-cancer-wisconsin.data": {"header": None},
        "auto-mpg.data": spaced,
        "ecoli.data": spaced,
        "boston.csv": {"skiprows": 1},
        "winequality-red.csv": {"sep": ";"},
        "prostate.csv": {"true_values": ["T"], "false_values": ["F"]},
    }
    folders = {"reference/data": "*", "reference/nist": "*.csv", "files/uci": "*"}
    for path in (path for folder, pattern in folders.items() for path in shared(folder).glob(pattern)):
        with subtests.test(path.name):
            frame = pd.read_csv(path, na_values="?", **told.get(path.name, {}))
            frame = frame.rename(columns=lambda name: f"V{name}" if isinstance(name, int) else name)
            assert load(path).values == frame.astype(object).replace({np.nan: None}).to_dict("list")


@pytest.mark.parametrize(
    ("sample", "published"),
    [
        ("sonar", "sonar.all-data"),
        ("abalone", "abalone.data"),
        ("wine", "winequality-red.csv"),
        ("penguins", "penguins.csv"),
    ],
)
def test_samples_equal_the_published_tables(load, sample, published):
    ours, theirs = load(SAMPLES / f"{sample}.csv"), load(shared(f"reference/data/{published}"))
    assert list(ours.values.values()) == list(theirs.values.values())
    assert ours.warnings == []

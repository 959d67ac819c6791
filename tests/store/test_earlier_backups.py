"""A backup that an earlier release wrote gives that release's answers, on either kind of database."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.calls import answer, by_term, train
from tests.server import eventually, run_betahat
from tests.store.backups.make import HOUSES

BACKUPS = sorted((Path(__file__).parent / "backups").glob("*.jsonl"))
WORDING = {"message", "detail"}


def assert_kept(old, new, where):
    """Every field of the old answer has its value still. New fields may be added, and messages reworded."""
    if isinstance(old, dict):
        for field in old.keys() - WORDING:
            assert_kept(old[field], new[field], f"{where} {field}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for old_item, new_item in zip(old, new, strict=True):
            assert_kept(old_item, new_item, where)
    else:
        assert new == (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old), where


def without_false_intervals(old):
    """0.1.0 gave too narrow an interval for a row whose missing input was averaged. Such a row now has none."""
    if not isinstance(old, dict) or "lower" not in old:
        return old
    averaged = HOUSES[["age", "town"]][: len(old["lower"])].isna().any(axis=1)
    bounds = {end: np.where(averaged, None, old[end]).tolist() for end in ("lower", "upper")}
    return old | bounds | {"warnings": [*old["warnings"], {"code": "no_interval"}]}


@pytest.mark.parametrize("answers", BACKUPS, ids=lambda file: file.stem)
def test_a_restored_backup_answers_as_before_and_runs_its_queue(answers, start_server, tmp_path, database_url):
    backup = answers.with_suffix(".tar.gz")
    restored = run_betahat("restore", backup, home=tmp_path / "home", database_url=database_url)
    assert restored.returncode == 0, restored.stderr
    client = start_server(samples=False).client
    for stored in map(json.loads, answers.read_text().splitlines()):
        response = client.request(**stored["call"])
        assert response.is_success, response.text
        assert_kept(without_false_intervals(stored["answer"]), response.json(), stored["call"]["url"])

    eventually(lambda: client.get("/models/queued").is_success, "the queued job's model")
    rows = HOUSES.dropna(subset="town")
    terms = np.column_stack([np.ones(len(rows)), rows.area, rows.town == "Bern", rows.town == "Cork"])
    estimates = by_term(answer(client.get("/models/queued"))).values()
    assert list(estimates) == pytest.approx(np.linalg.lstsq(terms, rows.y)[0])
    # Version 3 was deleted, and no number is used twice.
    assert train(client, "houses", "ols", features=["area"], name="price")["version"] == 4

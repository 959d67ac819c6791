"""Programs that follow 0.1.0's README and tutorial keep working, and get what those pages said."""

import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.calls import answer, warned

HERE = Path(__file__).parent
STOP_AT_AN_ERROR = 'set -e; curl() { command curl -sS --fail-with-body "$@"; }\n'


def test_the_first_manuals_requests_run_unchanged(start_server, tmp_path):
    server = start_server()
    script = STOP_AT_AN_ERROR + (HERE / "manual-0.1.0.sh").read_text().replace("localhost:8000", server.url)
    (tmp_path / "data").symlink_to(HERE.parents[1] / "data")
    environment = os.environ | {"NO_PROXY": "*"}
    run = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-500:] + run.stderr

    sonar, wine, curve = (answer(server.client.get(f"/models/{name}")) for name in ("sonar-ols", "wine", "curve"))
    assert [sonar["metrics"][on]["auc"] for on in ("train", "holdout")] == pytest.approx([0.980, 0.848], abs=5e-4)
    assert warned(sonar, "overfit") is not None
    assert wine["version"] == 1
    assert [step["feature"] for step in wine["steps"][:3]] == ["alcohol", "volatile acidity", "sulphates"]
    training_scores = [candidate["train_score"] for candidate in curve["tuning"]["candidates"]]
    assert training_scores == sorted(training_scores, reverse=True)
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert (list(scored), len(scored)) == (["prediction", "lower", "upper"], 1599)
    for picture in ("roc.png", "fit.png"):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")

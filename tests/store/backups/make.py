"""Stores a backup as a release writes it, with its answers: `python -m tests.store.backups.make 0.1.0`.

The `betahat` command must run that release. Never change or remove an earlier backup.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.calls import FEATURES, answer, houses, train, try_train, upload
from tests.server import Server, fresh_database, run_betahat

HOUSES = houses(48, gaps=True).assign(
    weight=[1, 2, 3] * 16, day=pd.date_range("2024-01-01", periods=48).strftime("%d/%m/%Y")
)
BY_TIME = {"features": ["area", "day"], "holdout": {"fraction": 0.2, "time": "day"}, "cv": {"folds": 3, "time": "day"}}
MODELS = {
    "weighted": {"algorithm": "ols", "weights": "weight", "holdout": {"fraction": 0.25}},
    "trend": {"algorithm": "ols", **BY_TIME},
    "curve": {"algorithm": "ridge", "features": ["area"], "alpha": 1, "degree": [1, 2], "cv": {"folds": "loo"}},
    "short": {"algorithm": "lasso", "alpha": [0.3, 0.03], "bootstrap": 10, "select": {"rule": "1se"}},
    "sold": {"algorithm": "logistic", "target": "sold", "C": 1, "positive_class": "no"},
    "grade": {"algorithm": "gradient_boosting", "target": "grade", "trees": 3},
}
QUEUED = {"dataset": "houses", "algorithm": "ols", "target": "y", "features": ["area", "town"], "name": "queued"}


def fill(client):
    """Store some of everything, and return the calls that read it back."""
    upload(client, HOUSES, name="houses")
    calls = [{"method": "GET", "url": url} for url in ("/datasets", "/datasets/houses", "/datasets/houses/summary")]
    for name, options in MODELS.items():
        request = {"dataset": "houses", "target": "y", "features": FEATURES, "name": name} | options
        training = {"method": "POST", "url": "/train", "json": request, "headers": {"Idempotency-Key": name}}
        answer(client.request(**training), 201)
        rows = json.loads(HOUSES.head(6).to_json(orient="records"))
        predicting = {"model": name, "rows": rows, "on_unknown": "average", "explain": True}
        calls += [
            training,
            {
                "method": "POST",
                "url": "/predict",
                "json": predicting | ({"interval": 0.9} if name == "weighted" else {}),
            },
            {"method": "POST", "url": "/evaluate", "json": {"model": name}},
            {"method": "GET", "url": f"/models/{name}/predictions?on=cv"},
        ]

    upload(client, HOUSES, name="deleted")
    for alpha in (1, 2, 3):
        train(client, "deleted", "ridge", features=["area"], alpha=alpha, name="price")
    client.put("/models/price/aliases/live", json={"version": 1}).raise_for_status()
    client.delete("/models/price:3").raise_for_status()
    client.delete("/datasets/deleted").raise_for_status()
    answer(
        try_train(client, "houses", "logistic", "garden", features=["area", "age", "noise"], degree=5, penalty="none"),
        422,
    )
    urls = [
        "/models/price",
        "/models?name=price",
        "/models/short/path",
        "/models/short/export/json",
        "/jobs?state=failed",
    ]
    return [*calls, *({"method": "GET", "url": url} for url in urls)]


def main(release):
    folder = Path(__file__).parent
    with TemporaryDirectory() as scratch, fresh_database() as url:
        settings = {"home": Path(scratch, "home"), "database_url": url}
        with Server(**settings, samples=False) as server:
            calls = [{"call": call, "answer": server.client.request(**call).json()} for call in fill(server.client)]
            server.stop()
        # A server that only answers requests leaves the job in the queue.
        with Server(**settings, samples=False, role="api") as server:
            answer(server.client.post("/train", json=QUEUED, headers={"Prefer": "respond-async"}), 202)
            run_betahat("backup", Path(scratch, "backup.tar"), **settings).check_returncode()
        (folder / f"{release}.tar.gz").write_bytes(gzip.compress(Path(scratch, "backup.tar").read_bytes()))
    (folder / f"{release}.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))


if __name__ == "__main__":
    main(sys.argv[1])

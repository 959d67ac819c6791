"""Stores a home as this release writes it, with its answers: `python -m tests.homes.make`.

Run it when a release changes a stored format. Never change or remove an earlier home.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

from betahat.training.requests import ALGORITHMS
from tests.calls import FEATURES, answer, houses, train, upload
from tests.server import Server

MODELS = {
    **{name: (name, {}) for name in ALGORITHMS},
    "logistic": ("logistic", {"target": "sold", "holdout": {"every": 4}}),
    "softmax": ("logistic", {"target": "grade", "C": 1}),
    "ridge": ("ridge", {"alpha": [1, 10], "degree": 2, "interactions": [["town", "age"]]}),
    "gradient_boosting": ("gradient_boosting", {"trees": 5}),
    "glm": ("glm", {"family": "negative_binomial", "target": "fold", "exposure": "area"}),
    "grouped": ("ols", {"cv": {"group": "fold", "folds": 2}, "errors": {"cluster": "town"}}),
    "formula": ("ols", {"target": None, "features": None, "formula": "log(y) ~ ns(age, 2) + I(town == 'Aix') * area"}),
}


def answers_of(client, name):
    """A model's predictions for the stored dataset, and its default evaluation."""
    request = {"model": name, "dataset": "houses", "on_unknown": "average"}
    predicted = answer(client.post("/predict", json=request))
    metrics = answer(client.post("/evaluate", json={"model": name}))["metrics"]
    figures = [row[-1] for row in predicted["probabilities"]] if "classes" in predicted else predicted["predictions"]
    return [*figures, metrics.get("mse") or metrics["log_loss"]]


def main():
    home = Path(__file__).parent.resolve() / version("betahat")
    home.mkdir()
    with Server(home, samples=False) as server:
        upload(server.client, houses(60, gaps=True), name="houses")
        for name, (algorithm, options) in MODELS.items():
            train(server.client, "houses", algorithm, name=name, **{"features": FEATURES} | options)
        server.client.put("/models/ols/aliases/live", json={"version": 1}).raise_for_status()
        answers = {name: answers_of(server.client, name) for name in MODELS}
        server.stop()
    for folder in ("locks", "work"):
        shutil.rmtree(home / folder)
    home.with_name(f"{home.name}.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()

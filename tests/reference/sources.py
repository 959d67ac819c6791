"""The reference tables and their expected figures: from the repository where it has them, else from `../shared`."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_diabetes, load_iris

from tests.shared import shared

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "data"


def _diabetes():
    diabetes = load_diabetes(scaled=False)
    return pd.DataFrame(diabetes.data, columns=diabetes.feature_names).assign(y=diabetes.target).to_csv(index=False)


def _iris():
    iris = load_iris()
    measures = pd.DataFrame(iris.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
    return measures.assign(species=iris.target_names[iris.target]).to_csv(index=False)


def _sample(name):
    return (SAMPLES / f"{name}.csv").read_text()


AT_HAND = {
    "abalone.data": partial(_sample, "abalone"),
    "penguins.csv": partial(_sample, "penguins"),
    "sonar.all-data": partial(_sample, "sonar"),
    "winequality-red.csv": partial(_sample, "wine"),
    "diabetes.csv": _diabetes,
    "iris.csv": _iris,
}


def table(file):
    """The bytes of a table, by the name of its published file."""
    return AT_HAND[file]().encode() if file in AT_HAND else shared(f"reference/data/{file}").read_bytes()


def reference(name):
    """R's answers for a table."""
    path = HERE / "r" / f"{name}.json"
    return json.loads((path if path.exists() else shared(f"reference/r/{name}.json")).read_text())


def example(name):
    """The figures of a worked example."""
    examples = json.loads((HERE / "worked_examples.json").read_text())
    if name not in examples:
        examples = json.loads(shared("reference/worked_examples.json").read_text())
    return examples[name]["expected"]

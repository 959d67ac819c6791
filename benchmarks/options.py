"""Each option and route that has no peer, on a small table, a large one, and ten times that."""

import numpy as np
import pandas as pd

from benchmarks.data import columns_of, with_fixed_effects
from benchmarks.harness import Row, duration

SIZES = [1000, 100_000, 1_000_000]
# Ten times the rows may take this many times as long. Below the floor, times are mostly noise.
MOST_GROWTH, FLOOR_SECONDS = 15, 0.05
FEATURES = {"features": ["x0", "x1", "x2", "x3", "x4", "x5", "g0", "g1"]}
CLASSES = {"target": "sold", **FEATURES}
TRAININGS = {
    "`ols`": ("ols", FEATURES),
    "`errors: hc3`": ("ols", FEATURES | {"errors": "hc3"}),
    "Sampling weights": ("ols", FEATURES | {"weights": "exposure", "weights_are": "sampling"}),
    "Frequency weights": ("ols", FEATURES | {"weights": "times", "weights_are": "frequency"}),
    "`cv.group`, with clustered errors": ("ols", FEATURES | {"cv": {"group": "firm"}}),
    "`holdout.refit`": ("ols", FEATURES | {"holdout": {"fraction": 0.2, "refit": True}}),
    "`limits` and `penalty_factors`": ("lasso", FEATURES | {"limits": {"x0": [0, None]}, "penalty_factors": {"x1": 0}}),
    "A formula and `where`": ("ols", {"formula": "log(amount) ~ ns(x0, 4) + poly(x1, 3) + x2 * g1", "where": "x3 < 2"}),
    "`logistic`": ("logistic", CLASSES),
    "Firth": ("logistic", CLASSES | {"penalty": "firth"}),
    "`class_weight` and `costs`": ("logistic", CLASSES | {"class_weight": "balanced", "costs": {"fn": 5, "fp": 1}}),
    "Probit": ("glm", CLASSES | {"family": "binomial", "link": "probit"}),
    "Poisson with exposure": ("glm", FEATURES | {"target": "claims", "family": "poisson", "exposure": "exposure"}),
    "Negative binomial": ("glm", FEATURES | {"target": "claims", "family": "negative_binomial"}),
    "Gamma": ("glm", FEATURES | {"target": "amount", "family": "gamma"}),
    "Tweedie, L2": ("glm", FEATURES | {"target": "claims", "family": "tweedie", "penalty": "l2"}),
    "`auto`": ("auto", FEATURES),
}
OF_A_MODEL = ["effects", "charts/effects.svg", "report", "covariance", "predictions?on=train", "export/onnx"]


def policies(rows):
    x, codes, signal = with_fixed_effects(rows, 6, [12, 4], seed=3)
    random = np.random.default_rng(4)
    exposure = random.uniform(0.1, 1, rows)
    others = {
        "y": signal + random.standard_normal(rows),
        "sold": (signal + random.logistic(size=rows) > 0).astype(int),
        "claims": random.poisson(exposure * np.exp(signal) * random.gamma(2, 0.5, rows)),
        "amount": random.gamma(2, np.exp(signal)),
        "times": random.integers(1, 4, rows),
        "firm": random.integers(0, rows // 20, rows),
    }
    return pd.DataFrame(columns_of(x, codes, exposure=exposure, **others))


def calls_on(bench, rows):
    """The name and the seconds of each."""
    frame = policies(rows)
    dataset, file = bench.upload(frame), frame.to_parquet()
    for name, (algorithm, options) in TRAININGS.items():
        yield name, bench.train(dataset, algorithm, 0.5, **options)[0]
    model, rival = (bench.train(dataset, "logistic", 1e-9, **CLASSES, **more)[1]["id"] for more in ({}, {"C": 1}))
    bundle = bench.server.client.get(f"/models/{model}/export/bundle").content
    batch = frame[FEATURES["features"]][: rows // 10]
    calls = {
        "`append_to`": (f"/datasets?append_to={dataset}", file),
        "`like`": ("/train", {"like": model, "dataset": dataset}),
        "/evaluate with `by`": ("/evaluate", {"model": model, "dataset": dataset, "by": "g0"}),
        "/evaluate with `compare`": ("/evaluate", {"model": model, "compare": [rival]}),
        "/evaluate of a file": (f"/evaluate?model={model}", file),
        "/predict with `interval`": ("/predict", {"model": model, "dataset": dataset, "interval": 0.95}),
        "/invocations, a tenth of the rows": (
            f"/models/{model}/invocations",
            {"dataframe_split": batch.to_dict("split", index=False)},
        ),
        "/drift of a dataset": (f"/models/{model}/drift?dataset={dataset}", None),
        **{f"/{end}": (f"/models/{model}/{end}", None) for end in [*OF_A_MODEL, "export/bundle"]},
        "Importing a bundle": ("/models?name=imported", bundle),
    }
    for name, (path, body) in calls.items():
        yield name, bench.time(path, body, patience=0.5)[0]


def options(bench):
    # The first training of a new server waits for it to load its libraries.
    bench.train("wine", "ols", 1e-9, target="quality")
    small, large, larger = (dict(calls_on(bench, rows)) for rows in SIZES)
    for name in small:
        times = ", ".join(duration(of_size[name]) for of_size in (small, large, larger))
        growth = larger[name] / max(large[name], FLOOR_SECONDS)
        yield Row(name, times, target=f"{MOST_GROWTH} times", missed=growth > MOST_GROWTH)


JOBS = {"options": options}

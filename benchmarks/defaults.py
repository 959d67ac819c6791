"""Default trainings on public tables and of boosting, against release 0.1.0 and against one another."""

import json
from functools import cache

from numpy.testing import assert_allclose, assert_equal

from benchmarks.data import columns_of, dense
from benchmarks.harness import Row, duration, race
from benchmarks.uploads import at_most
from tests.calls import try_train, upload
from tests.shared import SHARED

REAL = SHARED / "tables" / "real"
FOR_CLASSES = [("logistic", {}), ("logistic", {"penalty": "l2"}), ("logistic", {"penalty": "l1"})]
FOR_NUMBERS = [(algorithm, {}) for algorithm in ("ols", "ridge", "lasso", "elasticnet", "lars", "bayesian_ridge")]
QUICK = 0.3


@cache
def real_tables(bench):
    """By file name: the dataset, its target, and whether that holds classes."""
    return {
        name: (upload(bench.server.client, (REAL / name).read_bytes()), of["target"], of["algorithm"] == "logistic")
        for name, of in json.loads((REAL / "expected.json").read_text()).items()
    }


def stepwise_defaults(bench):
    tables = {"sonar": ("sonar", "V60")}
    if REAL.is_dir():
        tables |= {name: real_tables(bench)[name][:2] for name in ("adult.test", "ames_train.csv", "telco.csv")}
    for name, (dataset, target) in tables.items():
        ours, model = bench.train(dataset, "stepwise", target=target)
        # 0.1.0 cannot read some of these files, and has other defaults for columns and missing values.
        rows = bench.server.client.get(f"/datasets/{dataset}/rows?limit=100000", headers={"accept": "text/csv"})
        client = bench.first_release.client
        same = {"features": model["features"], "missing": "drop" if model["rows"]["dropped"] else "impute"}
        theirs, earlier = bench.train(upload(client, rows.content), "stepwise", 6, client, target=target, **same)
        assert_equal(*([step["feature"] for step in fit["steps"]] for fit in (model, earlier)))
        yield race(f"Default `stepwise` on {name}", ours, {"0.1.0": theirs}, 10)


def linear_defaults(bench):
    """Each must take no longer than default boosting on the same table, or `QUICK` seconds."""
    if not REAL.is_dir():
        yield Row("Default linear trainings on public tables", "skipped: ../shared is absent")
        return
    met = []
    for name, (dataset, target, has_classes) in real_tables(bench).items():
        boosting, _ = bench.train(dataset, "gradient_boosting", 1, target=target)
        for algorithm, options in FOR_CLASSES if has_classes else FOR_NUMBERS:
            if try_train(bench.server.client, dataset, algorithm, target, **options).is_success:
                ours, _ = bench.train(dataset, algorithm, 0.6, target=target, **options)
                if ours <= max(boosting, QUICK):
                    met.append(ours)
                    continue
                job = " ".join([f"Default `{algorithm}`", *map(str.upper, options.values()), f"on {name}"])
                yield Row(job, duration(ours), f"Boosting {duration(boosting)}", boosting / ours, "1x", missed=True)
    spread = f"{duration(min(met))} to {duration(max(met))}"
    yield Row(f"{len(met)} other default linear trainings on 24 public tables", spread, target="Boosting, or 300 ms")


def boosting(bench):
    x, y = dense(200_000, 50)
    columns, client = columns_of(x, y=y), bench.first_release.client
    dataset = bench.upload(columns)
    ours, model = bench.train(dataset, "gradient_boosting")
    theirs, earlier = bench.train(bench.upload(columns, client), "gradient_boosting", client=client)
    assert_allclose(model["metrics"]["cv"]["rmse"], earlier["metrics"]["cv"]["rmse"], rtol=2e-3)
    yield race("Default boosting, 200,000 x 50", ours, {"0.1.0": theirs}, 2)
    auto, best = bench.train(dataset, "auto")
    assert best["metrics"]["cv"]["rmse"] <= model["metrics"]["cv"]["rmse"]
    yield at_most("`auto` on the same table", auto, "Boosting", ours, 1.5)


JOBS = {job.__name__: job for job in (stepwise_defaults, linear_defaults, boosting)}

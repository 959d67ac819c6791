"""Everything else: the samples, other shapes of data, growth with rows, memory and start-up."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil

from benchmarks.data import columns_of, dense, with_categories
from benchmarks.harness import Row, duration
from tests.calls import train

SAMPLES = {"sonar": "V60", "abalone": "rings", "wine": "quality", "penguins": "body_mass_g"}
LINEAR = ["ols", "ridge", "lasso", "elasticnet", "lars", "bayesian_ridge", "stepwise", "best_subset"]
QUICK = 0.15


def samples(bench):
    """A default training must take 150 ms at most, or beat scikit-learn doing the same with five folds."""
    jobs = [(name, target, a) for name, target in SAMPLES.items() for a in (*LINEAR, "gradient_boosting")]
    jobs.remove(("sonar", "V60", "best_subset"))
    jobs += [
        ("sonar", "V60", "logistic"),
        ("penguins", "sex", "logistic"),
        ("penguins", "species", "logistic"),
    ]
    quick = []
    for name, target, algorithm in jobs:
        ours, _ = bench.train(name, algorithm, target=target)
        if ours <= QUICK:
            quick.append(ours)
            continue
        (bench.folder / "table.csv").write_bytes(
            bench.server.client.get(f"/datasets/{name}/rows?limit=10000", headers={"accept": "text/csv"}).content
        )
        theirs, _ = bench.peer(f"sample:{algorithm}:{target}")
        job = f"Default `{algorithm}` on {name}"
        yield Row(job, duration(ours), f"scikit-learn {duration(theirs)}", theirs / ours, "1x", theirs < ours)
    spread = f"{duration(min(quick))} to {duration(max(quick))}"
    yield Row(f"The other {len(quick)} default trainings on the samples", spread, target=duration(QUICK))


def shapes(bench):
    x, y = dense(200_000, 50)
    gapped = np.where(np.random.default_rng(1).random(x.shape) < 0.05, np.nan, x)
    close, close_y = dense(200_000, 50, correlation=0.999)
    few, codes, few_y = with_categories(200_000, 10, 5, 200)
    wide, wide_y = dense(300, 5000)
    tables = {
        "200,000 x 50": (columns_of(x, y=y), LINEAR[:-1]),
        "the same, 5% missing": (columns_of(gapped, y=y), ["ridge", "lasso"]),
        "the same, correlated 0.999": (columns_of(close, y=close_y), ["ols", "lasso", "stepwise"]),
        "the same, 0.5% positive": (columns_of(x, y=y > np.quantile(y, 0.995)), ["logistic"]),
        "the same, five classes": (columns_of(x, y=np.digitize(y, [-3, -1, 1, 3])), ["logistic"]),
        "200,000 x 20, two classes": (columns_of(x[:, :20], y=y > 0), ["stepwise"]),
        "200,000 rows, 1,000 levels": (
            columns_of(few, codes, y=few_y),
            ["ols", "ridge", "lasso", "logistic"],
        ),
        "300 x 5,000": (columns_of(wide, y=wide_y), ["ridge", "lasso", "lars", "stepwise"]),
        "300 x 5,000, two classes": (columns_of(wide, y=wide_y > 0), ["logistic"]),
        "1,000 x 30 of noise": (columns_of(x[:1000, :30], y=x[:1000, -1]), ["best_subset"]),
    }
    for shape, (columns, algorithms) in tables.items():
        dataset = bench.upload(columns)
        times = (f"`{a}` {duration(bench.train(dataset, a, patience=2)[0])}" for a in algorithms)
        yield Row(f"Defaults on {shape}", ", ".join(times))


def routes(bench):
    x, y = dense(1_000_000, 20, classes=True)
    dataset = bench.upload(columns_of(x, y=y))
    model = bench.train(dataset, "logistic", patience=1e-9)[1]["id"]
    kinds = {
        f"/datasets/{dataset}": ["histogram", "box", "qq", "scatter", "correlation", "parallel"],
        f"/models/{model}": ["coefficients", "roc", "precision_recall", "confusion", "calibration", "lift"],
    }
    slowest = max(bench.time(f"{base}/charts/{kind}.png", patience=3)[0] for base in kinds for kind in kinds[base])
    yield Row("The slowest of 12 charts, 1,000,000 x 20", duration(slowest), target="1 s", missed=slowest > 1)
    ends = (["summary", "correlations", "report"], ["report", "export/sklearn", "export/sql", "export/json"])
    for (base, noun), own in zip(zip(kinds, ("dataset", "model"), strict=True), ends, strict=True):
        yield Row(f"The same {noun}", ", ".join(f"`/{e}` {duration(bench.time(f'{base}/{e}')[0])}" for e in own))


def wide_charts(bench):
    x, _ = dense(1_000_000, 60)
    columns = columns_of(x)
    base = f"/datasets/{bench.upload(columns)}/charts"
    kinds = ("histogram", "box", "qq", "correlation", "parallel")
    times = {kind: bench.time(f"{base}/{kind}.svg?columns={','.join(columns)}", patience=4)[0] for kind in kinds}
    listed = ", ".join(f"`{kind}` {duration(seconds)}" for kind, seconds in times.items())
    yield Row("Charts of 60 named columns, 1,000,000 rows", listed, target="1 s", missed=max(times.values()) > 1)


def lists(bench):
    with bench.start("lists") as server, ThreadPoolExecutor(3) as pool:
        dataset = bench.upload({"x": [1, 2, 4], "y": [1, 3, 4]}, server.client)
        list(pool.map(lambda _: train(server.client, dataset, "ols", cv=None), range(10_000)))
        times = (server.client.get(path).elapsed.total_seconds() for path in ("/models", "/models", "/", "/"))
        _, listing, _, home = map(duration, times)
        yield Row("With 10,000 models", f"`/models` {listing}, `/` {home}")


def heap(processes):
    """Bytes of anonymous memory, which leaves out mapped files."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total


def growth(bench):
    times = []
    for rows in (500_000, 5_000_000):
        x, y = dense(rows, 100)
        dataset = bench.upload(columns_of(x, y=y))
        del x
        times.append(bench.train(dataset, "lasso")[0])
    ratio = times[1] / times[0]
    ours = f"{duration(times[0])} to {duration(times[1])}: {ratio:.1f} times"
    yield Row("Default lasso, from 500,000 x 100 to ten times the rows", ours, target="12 times", missed=ratio > 12)
    idle, peak = set(psutil.Process(bench.server.process.pid).children()), 0
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train, bench.server.client, dataset, "lasso")
        while not training.done():
            peak = max(peak, heap(set(bench.server.descendants()) - idle))
            time.sleep(0.005)
    ours = f"{peak / 1e6:.0f} MB"
    yield Row("Its process's memory beyond the mapped file", ours, target="500 MB", missed=peak > 500e6)


def start(bench):
    started = time.perf_counter()
    with bench.start("fresh") as server:
        seconds = time.perf_counter() - started
        yield Row("First start, to ready", duration(seconds), target="3 s", missed=seconds > 3)
        time.sleep(5)
        resident = sum(p.memory_info().rss for p in [psutil.Process(server.process.pid), *server.descendants()])
        yield Row(
            "Idle memory, summed over processes",
            f"{resident / 1e6:.0f} MB",
            target="400 MB",
            missed=resident > 400e6,
        )


JOBS = {job.__name__: job for job in (samples, shapes, routes, wide_charts, lists, growth, start)}

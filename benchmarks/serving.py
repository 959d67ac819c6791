"""/predict under wrk, with each server on one core and wrk on another."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
from formulaic import model_matrix
from numpy.testing import assert_allclose

from benchmarks.data import columns_of, dense, with_categories
from benchmarks.harness import PEERS, Row, as_arrow, environment
from betahat.serving.cache import ModelCache
from betahat.serving.traffic import SAVE_SECONDS
from betahat.settings import Settings
from betahat.store import Store
from tests.calls import answer, train
from tests.server import eventually

ARROW = "application/vnd.apache.arrow.stream"
ROUNDS = 3
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
wrk.headers["Content-Type"] = "{type}"
wrk.headers["Accept"] = "{type}"
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, e.status + e.read + e.timeout)
end
"""


@contextmanager
def on_core(index):
    """Processes started within inherit the core."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def peer_server(bench, command, port, ready, **variables):
    with on_core(0):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=bench.folder, env=os.environ | variables, **quiet)
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(url + ready, trust_env=False).is_success

    try:
        eventually(is_up, "the peer to start")
        yield url
    finally:
        process.terminate()
        process.wait()


def onnx_server(bench):
    port = free_port()
    return peer_server(bench, [environment("libraries") / "python", PEERS / "onnx_server.py", str(port)], port, "/docs")


def mlserver(bench):
    port = free_port()
    model = {
        "name": "numbers",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "numbers.joblib"},
    }
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (bench.folder / "model-settings.json").write_text(json.dumps(model))
    (bench.folder / "settings.json").write_text(json.dumps(server | {"parallel_workers": 0, "debug": False}))
    command = [environment("mlserver") / "mlserver", "start", "."]
    return peer_server(bench, command, port, "/v2/models/numbers/ready", OTEL_SDK_DISABLED="true")


class Call:
    def __init__(self, url, body):
        self.url, self.type = url, ARROW if isinstance(body, bytes) else "application/json"
        self.body = body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()

    def once(self):
        headers = {"content-type": self.type, "accept": self.type}
        response = httpx.post(self.url, content=self.body, headers=headers, trust_env=False).raise_for_status()
        return pa.ipc.open_stream(response.content).read_all() if self.type == ARROW else answer(response)

    def load(self, folder, connections, seconds=3):
        """Requests a second, and the 99th percentile in milliseconds."""
        (folder / "body").write_bytes(self.body)
        (folder / "post.lua").write_text(SCRIPT.format(type=self.type))
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}",
            "--timeout=30",
            "-s",
            "post.lua",
            self.url,
        ]
        with on_core(1):
            printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        rate, p99, errors = map(float, printed.splitlines()[-1].split())
        assert not errors, printed
        return rate, p99


def contest(bench, job, ours, peers, target, rows=1):
    """The best of a few rounds each, taken in turn."""
    calls = {"betahat": ours, **peers}
    rounds = [[call.load(bench.folder, 16 if rows == 1 else 2) for call in calls.values()] for _ in range(ROUNDS)]
    (rate, p99), *theirs = (max(own) for own in zip(*rounds, strict=True))
    ranked = sorted(zip((rate for rate, _ in theirs), peers, strict=True), reverse=True)
    unit, ratio = "req/s" if rows == 1 else "rows/s", rate / ranked[0][0]
    listed = "; ".join(f"{name} {peer_rate * rows:,.0f} {unit}" for peer_rate, name in ranked)
    if rows > 1:
        return Row(job, f"{rate * rows:,.0f} {unit}", listed, ratio, f"{target}x", ratio < target)
    return Row(
        job,
        f"{rate:,.0f} {unit}, p99 {p99:.2f} ms",
        listed,
        ratio,
        f"{target}x, 2 ms",
        ratio < target or p99 > 2,
    )


def predict(bench):
    x, y = dense(100_000, 60, classes=True)
    x = x.round(4)
    few, codes, few_y = with_categories(20_000, 5, 5, 8)
    numbers, mixed = pd.DataFrame(columns_of(x)), pd.DataFrame(columns_of(few.round(4), codes))
    numbers.assign(y=y)[:20_000].to_parquet(bench.folder / "numbers.parquet")
    mixed.assign(y=few_y).to_parquet(bench.folder / "mixed.parquet")
    amounts = numbers.iloc[:20_000, :10].assign(x0=lambda frame: np.exp(frame.x0).round(4))
    others = " + ".join(amounts.columns[2:])
    spline = "cr(x1, knots=(-1, 0, 1), constraints='center')"
    terms = pd.DataFrame(model_matrix(f"0 + np.log(x0) + {spline} + {others}", amounts))
    terms.assign(y=y[:20_000]).to_parquet(bench.folder / "terms.parquet")
    with on_core(0):
        server = bench.enter_context(bench.start("serving"))
    for name in ("numbers", "mixed"):
        dataset = answer(server.client.post("/datasets", content=(bench.folder / f"{name}.parquet").read_bytes()), 201)
        train(server.client, dataset["id"], "logistic", name=name, C=1, cv=None, standardize=False)
    formula = f"y ~ log(x0) + ns(x1, knots = c(-1, 0, 1)) + {others}"
    dataset = bench.upload(amounts.assign(y=y[:20_000]), server.client)
    bench.train(dataset, "logistic", 1e-9, server.client, name="curved", formula=formula, cv=None)
    url, onnx_name = f"{server.url}/predict", "FastAPI + ONNX Runtime"

    def agreeing(ours, theirs):
        assert_allclose(ours.once()["probabilities"], theirs.once()["probabilities"], atol=1e-4)
        return ours, {onnx_name: theirs}

    def records(count):
        rows = mixed[:count].to_dict("records")
        return agreeing(Call(url, {"model": "mixed", "rows": rows}), Call(f"{onnx}/mixed", {"rows": rows}))

    with onnx_server(bench) as onnx, mlserver(bench) as v2:
        # The peer gets a bare array, its quickest form; ours matches each value by name.
        ours = Call(url, {"model": "numbers", "rows": numbers[:1].to_dict("records")})
        pair = agreeing(ours, Call(f"{onnx}/arrays", {"rows": x[:1].tolist()}))
        yield contest(bench, "/predict, one row of 60 numbers", *pair, 3)
        yield contest(bench, "/predict, one row of 10 mixed values", *records(1), 3)

        # The peer is spared the formula: it gets the terms ready made.
        ours = Call(url, {"model": "curved", "rows": amounts[:1].to_dict("records")})
        pair = agreeing(ours, Call(f"{onnx}/terms", {"rows": terms[:1].to_numpy().tolist()}))
        yield contest(bench, "/predict, one row of 10 numbers, with a log and a spline", *pair, 2.5)

        tensor = {"name": "x", "shape": [1, 60], "datatype": "FP64", "data": x[0].tolist()}
        ours, theirs = (
            Call(f"{address}/v2/models/numbers/infer", {"inputs": [tensor], "outputs": [{"name": output}]})
            for address, output in ((server.url, "probabilities"), (v2, "predict_proba"))
        )
        assert_allclose(ours.once()["outputs"][0]["data"], theirs.once()["outputs"][0]["data"], atol=1e-4)
        yield contest(bench, "Open Inference, one row of 60 numbers", ours, {"MLServer": theirs}, 3)

        rows = x[:1000].tolist()
        body = {"model": "numbers", "columns": list(numbers), "rows": rows}
        ours, peers = agreeing(Call(url, body), Call(f"{onnx}/arrays", {"rows": rows}))
        tensor = {"name": "x", "shape": [1000, 60], "datatype": "FP64", "data": x[:1000].ravel().tolist()}
        peers["MLServer"] = Call(
            f"{v2}/v2/models/numbers/infer", {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}
        )
        assert_allclose(
            peers["MLServer"].once()["outputs"][0]["data"], np.ravel(ours.once()["probabilities"]), atol=1e-4
        )
        yield contest(bench, "/predict, 1,000 numeric rows as arrays", ours, peers, 2, 1000)
        yield contest(bench, "/predict, 1,000 mixed records", *records(1000), 3, 1000)

        body = as_arrow(columns_of(x.astype(np.float32))).to_pybytes()
        ours, theirs = Call(f"{url}?model=numbers&probabilities=false", body), Call(f"{onnx}/arrow", body)
        assert np.mean(ours.once()["prediction"].to_numpy() != theirs.once()["prediction"].to_numpy()) < 1e-4
        yield contest(
            bench,
            "/predict, 100,000 x 60 as float32 Arrow, labels only",
            ours,
            {onnx_name: theirs},
            2,
            len(x),
        )


def drift_counting(bench):
    """Two servers on one core, loaded in turn. The share is small beside the noise, so many short rounds are paired."""
    x, y = dense(20_000, 60, classes=True)
    columns, calls = columns_of(x.round(4)), []
    with ExitStack() as servers:
        for name, settings in (("counting", {}), ("not_counting", {"drift_days": 0})):
            with on_core(0):
                server = servers.enter_context(bench.start(name, **settings))
            train(server.client, bench.upload(columns | {"y": y}, server.client), "logistic", name="numbers", cv=None)
            row = {column: values[0] for column, values in columns.items()}
            calls.append(Call(f"{server.url}/predict", {"model": "numbers", "rows": [row]}))
        on, off = np.array([[call.load(bench.folder, 16, 1)[0] for call in calls] for _ in range(40)]).T
    costs = np.log(off / on)
    cost, error = np.expm1(costs.mean()), costs.std(ddof=1) / np.sqrt(len(costs))
    ours = f"{cost:.1%} more time, with a standard error of {error:.1%}"
    yield Row(
        "Counting for drift, one row of 60 numbers: servers with and without", ours, target="5%", missed=cost > 0.05
    )
    share = counting_seconds(bench.folder / "counting", row, int(on.max() * SAVE_SECONDS)) / SAVE_SECONDS
    yield Row("The same, by the counter's own time", f"{share:.1%} of a full core", target="5%", missed=share > 0.05)


def counting_seconds(home, row, requests):
    """The processor time of setting aside, binning and storing one interval's requests: the median of nine."""
    settings = Settings(home=home)
    models = ModelCache(Store(settings), settings)
    scorer, times = models.get("numbers"), []
    records = scorer.records.read(json.dumps([row]))
    for _ in range(9):
        started = time.process_time()
        for _ in range(requests):
            models.traffic.add_records(scorer, records)
        models.traffic.save()
        times.append(time.process_time() - started)
    return np.median(times)


JOBS = {job.__name__: job for job in (predict, drift_counting)}

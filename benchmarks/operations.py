"""The service under pressure and on a cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Event

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.breadth import heap
from benchmarks.data import columns_of, dense
from benchmarks.harness import Row, best_time, duration
from benchmarks.serving import Call
from benchmarks.uploads import send_file
from tests.calls import train
from tests.cluster.dask_cluster import running_dask


def write_csv(file, copies):
    """About 47 MB a copy."""
    x, y = dense(50_000, 100)
    table = pa.table(columns_of(x.round(6), y=y.round(6)))
    with pyarrow.csv.CSVWriter(file, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)


def send_and_delete(server, file):
    server.client.delete(f"/datasets/{send_file(server, file)['id']}").raise_for_status()


def one_row(server):
    for _ in range(2):
        train(server.client, "wine", "ols", "quality", features=["pH", "alcohol"], name="flipped")
    return Call(f"{server.url}/predict", {"model": "flipped", "rows": [{"pH": 3.2, "alcohol": 10}]})


def under_load(bench):
    x, y = dense(500_000, 100)
    server, dataset, stop = bench.server, bench.upload(columns_of(x, y=y)), Event()
    call, versions, file = one_row(server), cycle([1, 2]), bench.folder / "load.csv"
    write_csv(file, 2)
    chores = [
        lambda: train(server.client, dataset, "lasso"),
        lambda: send_and_delete(server, file),
        lambda: server.client.put("/models/flipped/aliases/live", json={"version": next(versions)}).raise_for_status(),
    ]

    def repeat(chore):
        while not stop.is_set():
            chore()

    with ThreadPoolExecutor(len(chores)) as pool:
        running = [pool.submit(repeat, chore) for chore in chores]
        try:
            rate, p99 = call.load(bench.folder, 16, seconds=15)
        finally:
            stop.set()
    for chore in running:
        chore.result()
    job = "One-row /predict while training, uploading and flipping its alias"
    yield Row(job, f"{rate:,.0f} req/s, p99 {p99:.1f} ms", target="25 ms", missed=p99 > 25)


def large_upload(bench):
    file = bench.folder / "large.csv"
    write_csv(file, 106)
    with bench.start("large") as server, ThreadPoolExecutor(1) as pool, httpx.Client(trust_env=False) as client:
        call, process, peak, waits = one_row(server), psutil.Process(server.process.pid), 0, []
        started, sending = time.perf_counter(), pool.submit(send_and_delete, server, file)
        while not sending.done():
            waits.append(client.post(call.url, content=call.body).raise_for_status().elapsed.total_seconds())
            peak = max(peak, heap([process]))
            time.sleep(0.01)
        sending.result()
        ours = f"{duration(time.perf_counter() - started)}, {peak / 1e6:.0f} MB of heap"
    ours += f", predictions' p99 {duration(np.quantile(waits, 0.99))}"
    yield Row(f"Upload of a {file.stat().st_size / 1e9:.1f} GB CSV", ours, target="1 GB", missed=peak > 1e9)
    file.unlink()


def on_dask(bench):
    """Bytes are all that crossed the loopback interface during one training."""
    x, y = dense(2_000_000, 100, classes=True)
    columns = columns_of(x, y=y)
    with running_dask(bench.folder) as cluster, bench.start("dask", dask_scheduler=cluster.address) as remote:
        here, there = bench.upload(columns), bench.upload(columns, remote.client)
        for algorithm, options in (("lasso", {}), ("logistic", {"C": 1})):
            local, _ = bench.train(here, algorithm, **options)
            seconds, _ = best_time(lambda: train(remote.client, there, algorithm, **options))  # noqa: B023
            before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            train(remote.client, there, algorithm, **options)
            moved = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
            ours = f"{duration(seconds)} (locally {duration(local)}), {moved / 1e6:.0f} MB moved"
            yield Row(f"`{algorithm}` with five folds on two Dask workers, 2,000,000 x 100 (1.6 GB)", ours)


JOBS = {job.__name__: job for job in (under_load, large_upload, on_dask)}

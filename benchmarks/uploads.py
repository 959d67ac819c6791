"""Uploads by curl. Earlier uploads are kept, so each is written to memory that the system has not used before."""

import json
import subprocess

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.testing import assert_allclose

from benchmarks.data import columns_of, dense, with_categories
from benchmarks.harness import Row, best_time, duration


def send_file(server, file):
    command = ["curl", "-sSf", "--noproxy", "*", "-X", "POST", "-T", file, f"{server.url}/datasets"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def means_of(dataset):
    return [column["mean"] for column in dataset["columns"] if column["kind"] == "numeric"]


def at_most(job, ours, name, theirs, times):
    """For a target that allows us so many `times` the other's time."""
    other = f"{name} {duration(theirs)}: {ours / theirs:.2g} times its time"
    return Row(job, duration(ours), other, target=f"{times} times", missed=ours > times * theirs)


def upload(bench):
    x, y = dense(500_000, 100)
    file = bench.folder / "table.csv"
    pyarrow.csv.write_csv(pa.table(columns_of(x.round(6), y=y.round(6))), file)
    ours, dataset = best_time(lambda: send_file(bench.server, file), patience=12)
    theirs, (means,) = bench.peer("read_csv")
    assert_allclose(means_of(dataset), means, atol=1e-12)
    job = f"Upload of a {file.stat().st_size / 1e6:.0f} MB CSV, typed and stored"
    yield at_most(job, ours, "`pandas.read_csv` alone", theirs, 1.5)


def json_upload(bench):
    x, codes, y = with_categories(300_000, 15, 5, 20)
    frame = pd.DataFrame(columns_of(x.round(6), codes, y=y))
    csv, records = bench.folder / "mixed.csv", bench.folder / "mixed.json"
    frame.to_csv(csv, index=False)
    frame.to_json(records, orient="records")
    as_csv, expected = best_time(lambda: send_file(bench.server, csv))
    ours, dataset = best_time(lambda: send_file(bench.server, records))
    assert_allclose(means_of(dataset), means_of(expected), atol=1e-12)
    job = f"Upload of 300,000 JSON records of 21 values, {records.stat().st_size / 1e6:.0f} MB"
    yield at_most(job, ours, "The same as CSV", as_csv, 3)


JOBS = {job.__name__: job for job in (upload, json_upload)}

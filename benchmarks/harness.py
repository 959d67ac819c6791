"""A server, the peers' environments, and the rows of the table."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from tests.calls import answer
from tests.server import Server

PEERS = Path(__file__).with_name("peers")
ENVIRONMENTS = Path(sys.prefix) / "peers"


@dataclass
class Row:
    job: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    target: str = ""
    missed: bool = False

    def __str__(self):
        ratio = "" if self.ratio is None else f"{self.ratio:.3g}x"
        return f"| {self.job} | {self.ours} | {self.peer} | {ratio} | {self.target}{' **missed**' * self.missed} |"


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.3g} s"


def race(job, ours, peers, target):
    """`ours` is in seconds, and so is each of `peers`, by name."""
    (name, best), *rest = sorted(peers.items(), key=lambda peer: peer[1])
    others = "".join(f" ({other} {duration(seconds)})" for other, seconds in rest)
    return Row(
        job,
        duration(ours),
        f"{name} {duration(best)}{others}",
        best / ours,
        f"{target}x",
        best / ours < target,
    )


def best_time(call, patience=6):
    """The best of up to five calls, stopping after `patience` seconds, and the last result."""
    times = []
    while len(times) < 5 and sum(times) < patience:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def environment(name):
    """The `bin` folder of a peer's own virtual environment, since their requirements conflict."""
    folder, requirements = ENVIRONMENTS / name, PEERS / f"{name}.txt"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def as_arrow(columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=1 << 17)
    return sink.getvalue()


class Bench(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, name, **settings):
        return Server(self.folder / name, log_level="info", **settings)

    @cached_property
    def server(self):
        return self.enter_context(self.start("home"))

    def upload(self, columns, client=None):
        body = memoryview(as_arrow(columns))
        pieces = (bytes(body[start : start + (1 << 22)]) for start in range(0, len(body), 1 << 22))
        return answer((client or self.server.client).post("/datasets", content=pieces), 201)["id"]

    def time(self, path, body=None, patience=6):
        """Seconds for the whole call, and its response."""
        client = self.server.client
        seconds, response = best_time(lambda: client.request("POST" if body else "GET", path, json=body), patience)
        assert response.is_success, response.text
        return seconds, response

    def train(self, dataset, algorithm, patience=6, **options):
        body = {"dataset": dataset, "target": "y", "algorithm": algorithm, **options}
        seconds, response = self.time("/train", body, patience)
        return seconds, response.json()

    def peer(self, name, within="libraries", **arrays):
        """Seconds and the answer of a function in peers/libraries.py, or with `within` R, in peers/fits.R."""
        for key, values in arrays.items():
            values.astype(float).T.tofile(self.folder / key)
        shapes = {key: values.shape for key, values in arrays.items()}
        if within == "R":
            command = ["Rscript", PEERS / "fits.R", name, str(len(arrays["y"]))]
        else:
            command = [environment(within) / "python", PEERS / "libraries.py", name, json.dumps(shapes)]
        printed = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, *figures = json.loads(printed.splitlines()[-1])
        return seconds, figures

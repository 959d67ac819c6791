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
# conda-forge's R is built on OpenBLAS. Debian's has the reference BLAS, which would flatter us.
R_PACKAGES = ["r-base=4.5", "r-fixest=0.14", "r-glmnet=5.0", "r-leaps=3.2"]
# The commit of release 0.1.0.
FIRST_RELEASE = "ca0cfa4"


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
        target = f"{self.target}, missed" if self.missed else self.target
        return f"| {self.job} | {self.ours} | {self.peer} | {ratio} | {target} |"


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


def _installed(name, commands):
    """The `bin` folder of an environment that `commands(folder)` make, the first time that it is needed."""
    folder = ENVIRONMENTS / name
    if not (folder / "installed").exists():
        for command in commands(folder):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        (folder / "installed").touch()
    return folder / "bin"


def _virtual_environment(folder, *requirements):
    return [[sys.executable, "-m", "venv", folder], [folder / "bin" / "python", "-m", "pip", "install", *requirements]]


def environment(name):
    """Each Python peer has its own, since their requirements conflict."""
    return _installed(name, lambda folder: _virtual_environment(folder, "-r", PEERS / f"{name}.txt"))


def r_environment():
    return _installed("R", lambda folder: [["micromamba", "create", "-yp", folder, "-c", "conda-forge", *R_PACKAGES]])


def first_release_environment():
    def commands(folder):
        source = folder / "source"
        yield ["git", "clone", "--quiet", "--no-checkout", PEERS.parents[1], source]
        yield ["git", "-C", source, "checkout", "--quiet", FIRST_RELEASE]
        yield from _virtual_environment(folder, "--constraint", source / "constraints.txt", source)

    return _installed("0.1.0", commands)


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

    @cached_property
    def first_release(self):
        """A server of release 0.1.0, for targets that are stated against it."""
        return self.enter_context(self.start("first", command=first_release_environment() / "betahat"))

    def upload(self, columns, client=None):
        body = memoryview(as_arrow(columns))
        pieces = (bytes(body[start : start + (1 << 22)]) for start in range(0, len(body), 1 << 22))
        return answer((client or self.server.client).post("/datasets", content=pieces), 201)["id"]

    def time(self, path, body=None, patience=6, client=None):
        """Seconds for the whole call, and its response. `body` is a JSON request or a file's bytes."""
        client, sent = client or self.server.client, {"content" if isinstance(body, bytes) else "json": body}
        seconds, response = best_time(lambda: client.request("POST" if body else "GET", path, **sent), patience)
        assert response.is_success, response.text
        return seconds, response

    def train(self, dataset, algorithm, patience=6, client=None, **options):
        target = {} if "formula" in options else {"target": "y"}
        body = {"dataset": dataset, "algorithm": algorithm, **target, **options}
        seconds, response = self.time("/train", body, patience, client)
        return seconds, response.json()

    def peer(self, name, within="libraries", **arrays):
        """Seconds and the answer of a function in peers/libraries.py, or with `within` R, in peers/fits.R."""
        for key, values in arrays.items():
            values.astype(float).T.tofile(self.folder / key)
        shapes = {key: values.shape for key, values in arrays.items()}
        if within == "R":
            command = [r_environment() / "Rscript", PEERS / "fits.R", name, str(len(arrays["y"]))]
        else:
            command = [environment(within) / "python", PEERS / "libraries.py", name, json.dumps(shapes)]
        printed = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, *figures = json.loads(printed.splitlines()[-1])
        return seconds, figures

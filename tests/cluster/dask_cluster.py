"""A real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from distributed import Client

from tests.server import eventually

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def running_dask(folder, memory_limit="1GB"):
    """Two workers of one thread each. Their nannies restart them if they die or pass the memory limit."""
    with ExitStack() as stack:

        def start(*arguments):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen([DASK, *arguments, *LOOPBACK], cwd=folder, **quiet))
            stack.callback(process.terminate)
            return process

        file = folder / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", file)
        eventually(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
        address = json.loads(file.read_text())["address"]
        limits = ["--nthreads", "1", "--memory-limit", memory_limit]
        workers = [start("worker", address, *limits, "--local-directory", folder) for _ in range(2)]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield SimpleNamespace(address=address, client=client, workers=workers)


def tasks_run(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def tasks_waiting(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

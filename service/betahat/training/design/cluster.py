"""Passes on a Dask cluster. Workers read blocks from the shared volume, and their results merge as a tree."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from copy import deepcopy
from functools import cache, reduce
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, KilledWorker
from threadpoolctl import ThreadpoolController

from betahat.errors import Unavailable
from betahat.models.derived import DerivingReader
from betahat.tables.stored import read_block
from betahat.training.context import Progress
from betahat.training.design.chunks import BlockRows, ChunkReader
from betahat.training.design.design import Design
from betahat.training.design.passes import Merge, add

T = TypeVar("T")

CONNECT_SECONDS = 3
# How long a training waits for a worker, at its start or after losing them all.
WORKER_SECONDS = 30
MERGE_WIDTH = 8


@cache
def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError) as error:
        detail = f"The Dask scheduler at {address} did not answer, or has no workers."
        raise Unavailable("cluster_unavailable", f"{detail} Check BETAHAT_DASK_SCHEDULER.") from error
    return client


class _Parcel:
    """Wraps a value so that Dask does not search it for keys and tasks."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


@cache
def _use_one_blas_thread() -> None:
    ThreadpoolController().limit(limits=1, user_api="blas")


def _run_block(recipe: _Parcel, rows: _Parcel, work: _Parcel) -> Any:
    _use_one_blas_thread()
    path, design = recipe.contents
    [block_rows] = rows.contents
    task, arguments, merge = work.contents
    # Mapped for this task alone, as Dask counts mapped pages against a worker's memory limit.
    values = DerivingReader(design.layout, read_block(path, block_rows.block))
    reader = ChunkReader(design, {block_rows.block: values}, block_rows)
    return reduce(merge, (task(reader.chunk(run), *arguments) for run in reader.runs))


def _merge(work: _Parcel, first: Any, *rest: Any) -> Any:
    # Dask may run a task again, so its inputs must stay as they are.
    return reduce(work.contents[2], rest, deepcopy(first))


class ClusterPasses:
    def __init__(self, address: str, path: Path, design: Design, blocks: list[BlockRows], progress: Progress) -> None:
        self.client = _connect(address)
        self.progress = progress
        # Sent once, and as tasks: the scheduler can repeat a task when a worker dies, but not a scatter.
        self.recipe = self.client.submit(_hold, _Parcel(path.resolve(), design), pure=False)
        self.blocks = [self.client.submit(_hold, _Parcel(rows), pure=False) for rows in blocks]

    def run(self, task: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
        name = f"{task.__name__}-{uuid4().hex}"
        work = TaskRef(name)
        graph: dict[Any, Any] = {name: DataNode(name, _Parcel(task, arguments, merge))}
        level = []
        for block in self.blocks:
            key = (name, len(graph))
            graph[key] = Task(key, _run_block, self.recipe, block, work)
            level.append(key)
        while len(level) > 1:
            groups = [level[start : start + MERGE_WIDTH] for start in range(0, len(level), MERGE_WIDTH)]
            level = [(name, len(graph) + offset) for offset in range(len(groups))]
            for key, group in zip(level, groups, strict=True):
                graph[key] = Task(key, _merge, work, *map(TaskRef, group))
        try:
            return self._result(self.client.get(graph, level[0], sync=False))
        except (OSError, KilledWorker, CancelledError) as error:
            detail = f"The Dask cluster could not finish a pass ({type(error).__name__})."
            remedy = "Check that it is up, and that its workers see the home at the same path."
            raise Unavailable("cluster_unavailable", f"{detail} {remedy}") from error

    def _result(self, future: Future) -> Any:
        """Dask itself would wait for ever on a cluster that has lost all its workers."""
        deadline = monotonic() + WORKER_SECONDS
        while monotonic() < deadline:
            self.progress.tick()
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if self.client.nthreads():
                    deadline = monotonic() + WORKER_SECONDS
        detail = f"The Dask cluster lost all its workers, and none came back in {WORKER_SECONDS} seconds."
        raise Unavailable("cluster_unavailable", f"{detail} Start some, and train again.")

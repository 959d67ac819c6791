"""How each of the service's processes is set up."""

import ctypes
import gc
import multiprocessing
import os
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")

# A forked process starts with its parent's libraries loaded. On macOS it can crash in the system's own, which NumPy's
# linear algebra and PostgreSQL's client call, so there a process starts afresh.
START_METHOD = "spawn" if sys.platform == "darwin" else "fork"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def end_with_parent() -> None:
    """Exit as soon as the process that started this one is gone, even if that was by SIGKILL."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def in_another_process(call: Callable[..., Result], *args: Any) -> Iterator[Future[Result]]:
    """Make a call while the block runs, in a process that takes the call's libraries and memory with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(START_METHOD), initializer=end_with_parent) as pool:
        yield pool.submit(call, *args)


def tune_memory(kept_free_bytes: int = 32 << 20) -> None:
    """Spend less time on giving memory back."""
    # An answer of many rows, or a table of many columns, makes as many objects, and none in a cycle.
    gc.set_threshold(50_000)
    # glibc returns each large buffer to the system, and faulting the pages in again can outlast the work in them.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, kept_free_bytes)

"""Giving back what reading a file has held, so that an idle server is small again."""

import ctypes
import platform
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa


def release_free_memory() -> None:
    """Return freed memory to the system. Both allocators would keep the many small pieces of a wide table."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Release what the enclosed calls held, whether they return or fail."""
    try:
        yield
    except Exception as error:
        # A traceback keeps its frames' variables, and with them the memory maps of files that are to be deleted.
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
    finally:
        release_free_memory()

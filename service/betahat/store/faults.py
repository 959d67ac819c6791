"""Failures of the disk and the database, in the caller's terms."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from betahat.errors import Unavailable


class DiskFull(Unavailable):
    """A write failed for lack of space, so it is certain not to have taken effect."""


def disk_full(path: Path | None = None) -> DiskFull:
    """Give the `path` only in an error for the operator: callers are not told where the server keeps its files."""
    if path is None:
        detail = "The server's disk is full. Delete datasets or models, or add space, then try again."
    else:
        detail = f"The disk that holds {path} is full. Free some space on it, then try again."
    return DiskFull("disk_full", detail)


def database_unavailable() -> Unavailable:
    return Unavailable("database_unavailable", "The database cannot be used now. Try again shortly.")


@contextmanager
def disk_faults(path: Path | None = None) -> Iterator[None]:
    """Turn the block's I/O errors into `Unavailable`. A full disk is named by `path`, as in `disk_full`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise disk_full(path) from error
        raise Unavailable(
            "storage_unavailable",
            f"The server cannot use its storage ({error.strerror or 'I/O error'}). "
            "Try again; if that fails, check the volume that holds its home.",
        ) from error

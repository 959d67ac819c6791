"""Failures of the disk, in the caller's terms."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from betahat.errors import Unavailable


def disk_full() -> Unavailable:
    return Unavailable(
        "disk_full", "The server's disk is full. Delete datasets or models, or add space, then try again."
    )


@contextmanager
def disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise disk_full() from error
        raise Unavailable(
            "storage_unavailable",
            f"The server cannot use its storage ({error.strerror or 'I/O error'}). "
            "Try again; if that fails, check the volume that holds its home.",
        ) from error

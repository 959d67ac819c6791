"""A file that one thread reads while another is still writing it."""

import math
import threading
from io import BufferedReader, FileIO
from pathlib import Path

# A reader holds a thread and some blocks of rows, which a sender who has stalled must not keep.
PATIENCE_SECONDS = 10


class Interrupted(Exception):
    """The file was abandoned, or has not grown for a long time."""


class ArrivingFile:
    """Its readers wait for the bytes that they ask for, so they see just what the finished file would give them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = 0
        self._complete = self._abandoned = False
        self._changed = threading.Condition()

    def grew(self, size: int, complete: bool = False) -> None:
        """Tell readers that the file on disk now has `size` bytes."""
        with self._changed:
            self._size, self._complete = size, complete
            self._changed.notify_all()

    def abandon(self) -> None:
        """Have every read from now on raise `Interrupted`."""
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()

    def wait(self, size: float = math.inf) -> None:
        """Return once the file has `size` bytes or is complete."""
        with self._changed:
            while not self._abandoned:
                if self._complete or self._size >= size:
                    return
                if not self._changed.wait(PATIENCE_SECONDS):
                    break
        raise Interrupted

    def open(self) -> BufferedReader:
        return _WaitingReader(self)


class _WaitingReader(BufferedReader):
    def __init__(self, file: ArrivingFile) -> None:
        super().__init__(FileIO(file.path))
        self._file = file

    def read(self, size: int | None = -1, /) -> bytes:
        self._file.wait(math.inf if size is None or size < 0 else self.tell() + size)
        return super().read(size)

"""Checksums that show whether a stored file still holds what was written."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from zlib_ng import zlib_ng

from betahat.settings import MIB
from betahat.store.home import sync


def model_checksum(file: Path) -> str:
    """SHA-256, because loading a joblib file can run code."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def dataset_checksum(file: Path) -> str:
    """CRC-32, which is several times quicker than SHA-256 and misses one random fault in four billion."""
    checksum = 0
    buffer = memoryview(bytearray(MIB))
    with file.open("rb", buffering=0) as content:
        while length := content.readinto(buffer):
            checksum = zlib_ng.crc32(buffer[:length], checksum)
    return f"{checksum:08x}"


def synced_checksum(file: Path, checksum_of: Callable[[Path], str]) -> str:
    """Write a file through to the disk, and compute its checksum while the disk is busy."""
    if file.stat().st_size < MIB:
        sync(file)
        return checksum_of(file)
    with ThreadPoolExecutor(1) as pool:
        checksum = pool.submit(checksum_of, file)
        sync(file)
        return checksum.result()


def stamp_of(file: Path) -> str:
    """A file's size and times. Writing to it, copying it or restoring it gives another stamp."""
    status = file.stat()
    # A copy can keep the modification time, but not the time of the last status change.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

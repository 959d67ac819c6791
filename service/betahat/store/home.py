"""The files under a home. Their names are ids, never anything that a caller chose.

A file is written in a workspace, synced, renamed into place, and only then given its row. A crash therefore
leaves at worst a workspace or a file without a row, which the sweep removes. Who is still at work is told by
file locks, which the system releases when their process dies.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from betahat.names import is_id
from betahat.store.faults import DiskFull, disk_faults


def owner_of(file: Path) -> str:
    """The id of the dataset or model that a stored file belongs to."""
    return file.name.partition(".")[0]


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, has reached the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a+b") as file:
        fcntl.flock(file, mode)
        try:
            yield
        finally:
            # Closing would not release a lock that a forked child has inherited.
            fcntl.flock(file, fcntl.LOCK_UN)


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.datasets = self.root / "datasets"
        self.models = self.root / "models"
        self._work = self.root / "work"
        self._locks = self.root / "locks"

    def create(self) -> None:
        with disk_faults():
            for folder in (self.root, self.datasets, self.models, self._work, self._locks):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def dataset_file(self, dataset_id: str) -> Path:
        return self.datasets / f"{dataset_id}.arrow"

    def model_file(self, model_id: str) -> Path:
        return self.models / f"{model_id}.joblib"

    def model_rows_file(self, model_id: str) -> Path:
        return self.models / f"{model_id}.rows.joblib"

    def files(self) -> list[Path]:
        found = [*self.datasets.glob("*.arrow"), *self.models.glob("*.joblib")]
        return [file for file in found if is_id(owner_of(file))]

    def starting(self) -> AbstractContextManager[None]:
        """Servers that start together take turns under this."""
        return _locked(self._locks / "start", fcntl.LOCK_EX)

    def keeping_files(self) -> AbstractContextManager[None]:
        """Nothing is removed while this is held."""
        return _locked(self._locks / "remove", fcntl.LOCK_EX)

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A private folder on the home's file system, removed afterwards."""
        with ExitStack() as stack:
            with disk_faults(), _locked(self._locks / "work", fcntl.LOCK_SH):
                folder = Path(tempfile.mkdtemp(dir=self._work))
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                stack.enter_context(_locked(folder / "lock", fcntl.LOCK_EX))
            yield folder

    @contextmanager
    def publishing(self, destinations: Mapping[Path, Path]) -> Iterator[None]:
        """Move each synced file to its destination, safe from the sweep while the block commits their row.

        If the block fails the files are left to the sweep, since a commit can take effect and still fail.
        One that fails for lack of space has not, and then the space is given back at once.
        """
        try:
            with disk_faults(), _locked(self._locks / "add", fcntl.LOCK_SH):
                for staged, destination in destinations.items():
                    staged.rename(destination)
                for folder in {destination.parent for destination in destinations.values()}:
                    sync(folder)
                yield
        except DiskFull:
            for destination in destinations.values():
                self.remove(destination)
            raise

    def remove(self, file: Path) -> None:
        """Remove a file that has no row. If that cannot be done now, a later sweep does it."""
        with suppress(OSError), _locked(self._locks / "remove", fcntl.LOCK_SH | fcntl.LOCK_NB):
            file.unlink()

    def remove_orphans(self, stored_ids: Callable[[], set[str]]) -> None:
        """Remove the files that have no row."""
        with disk_faults(), _locked(self._locks / "add", fcntl.LOCK_EX):
            stored = stored_ids()
            orphans = [file for file in self.files() if owner_of(file) not in stored]
        for file in orphans:
            self.remove(file)

    def remove_abandoned_workspaces(self) -> None:
        with disk_faults(), _locked(self._locks / "work", fcntl.LOCK_EX):
            workspaces = list(self._work.iterdir())
        for folder in workspaces:
            with suppress(OSError), _locked(folder / "lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)

    def check_writable(self) -> None:
        """Raise `Unavailable` unless a file can be written through to the disk."""
        with self.workspace() as folder, disk_faults():
            (folder / "probe").write_bytes(b"ready")
            sync(folder / "probe")

    def keep_private(self, name: str, text: str) -> None:
        """Write a small file, whole or not at all, that only its owner can read."""
        with self.workspace() as folder, disk_faults():
            staged = folder / name
            staged.touch(mode=0o600)
            staged.write_text(text)
            sync(staged)
            staged.rename(self.root / name)
            sync(self.root)

"""One attempt at a job, in a process that runs nothing else, so that cancelling it is a kill."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from betahat.errors import BetahatError, Unavailable
from betahat.logs import configure_logs, log
from betahat.processes import START_METHOD, end_with_parent, tune_memory
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.faults import disk_faults
from betahat.store.jobs import Claim
from betahat.store.model_files import NewModel, StagedModel, stage
from betahat.tables.memory import release_free_memory

Train = Callable[[Store, Settings, dict[str, Any], Callable[[str, float], None]], NewModel]
AttemptResult = StagedModel | BetahatError

NICENESS = 10
REPORT_SECONDS = 0.1
# A process is replaced after this many jobs, so that no library's leak can add up.
JOBS_A_PROCESS = 100
# Touching new pages is a third of a short training. So after one, freed memory is kept for a while.
KEPT_FREE_BYTES, KEEPING_SECONDS, SHORT_JOB_SECONDS = 256 << 20, 30, 1


class ProgressReport(NamedTuple):
    stage: str | None
    fraction: float


class JobProcess:
    """A process that runs one job after another. Starting it takes as long as a small training."""

    def __init__(self, store: Store, settings: Settings, train: Train) -> None:
        # A connection to Dask lasts as long as its process, and the next job may find the cluster restarted.
        self.jobs_left = 1 if settings.dask_scheduler else JOBS_A_PROCESS
        self.messages, far_end = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context(START_METHOD)
        self._process = context.Process(target=_run, args=(store, settings, train, far_end))
        # Neither SQLite nor PostgreSQL allows a connection to cross a fork.
        store.database.disconnect()
        with far_end:
            self._process.start()

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def exit_code(self) -> int | None:
        self._process.join(1)
        return self._process.exitcode

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.messages.close()


class Attempt:
    """It takes over the process, and ends it if it cannot start."""

    def __init__(self, store: Store, process: JobProcess, claim: Claim) -> None:
        self.claim = claim
        self.progress = ProgressReport(None, 0)
        self._started = time.monotonic()
        self._process, self._messages = process, process.messages
        self._has_succeeded = False
        self._cleanup = ExitStack()
        process.jobs_left -= 1
        try:
            workspace = self._cleanup.enter_context(store.home.workspace())
            # If the process has died, `receive` says so.
            with suppress(ConnectionError):
                self._messages.send((claim, workspace))
        except BaseException:
            self.end()
            raise

    @property
    def seconds(self) -> float:
        """How long it has been running."""
        return time.monotonic() - self._started

    def fileno(self) -> int:
        """Readable when `receive` has something to take."""
        return self._messages.fileno()

    def receive(self) -> AttemptResult | None:
        """Take one message from the process. Returns its result if it has ended, and otherwise None."""
        try:
            message = self._messages.recv()
        except (EOFError, OSError):
            return _crash(self._process.exit_code())
        if isinstance(message, ProgressReport):
            self.progress = message
            return None
        self._has_succeeded = isinstance(message, StagedModel)
        return message

    def end(self, wants_process: bool = False) -> JobProcess | None:
        """Gives back the process, if that is wanted and it can take another job. Otherwise it ends it."""
        # The workspace goes last, when the process can no longer write to it.
        with self._cleanup:
            if wants_process and self._has_succeeded and self._process.jobs_left > 0:
                return self._process
            self._process.end()
        return None


def _crash(exit_code: int | None) -> Unavailable:
    remedy = "Try again."
    if exit_code == -signal.SIGKILL:
        remedy = "That is usually a lack of memory: use fewer terms or a larger machine."
    return Unavailable("job_crashed", f"The training's process died with exit code {exit_code}. {remedy}")


class _Reporter:
    """Passes on each new stage, and progress within a stage now and then. Any thread may call it."""

    def __init__(self, sender: Connection) -> None:
        self._sender = sender
        self._lock = threading.Lock()
        self._stage: str | None = None
        self._due = 0.0

    def __call__(self, stage: str, fraction: float) -> None:
        now = time.monotonic()
        if stage != self._stage or now >= self._due:
            self._stage, self._due = stage, now + REPORT_SECONDS
            self.send(ProgressReport(stage, min(1.0, max(0.0, float(fraction)))))

    def send(self, message: ProgressReport | AttemptResult) -> None:
        with self._lock:
            self._sender.send(message)


def _run(store: Store, settings: Settings, train: Train, supervisor: Connection) -> None:
    end_with_parent()
    tune_memory(KEPT_FREE_BYTES)
    configure_logs(settings.log_level)
    os.nice(NICENESS)
    while True:
        claim, workspace = supervisor.recv()
        started = time.monotonic()
        _run_job(store, settings, train, claim, workspace, _Reporter(supervisor))
        was_short = time.monotonic() - started < SHORT_JOB_SECONDS
        store.database.disconnect()
        # A cycle could keep a dataset's file mapped, and so its space in use after it is deleted.
        gc.collect()
        if not (was_short and supervisor.poll(KEEPING_SECONDS)):
            release_free_memory()


def _run_job(
    store: Store, settings: Settings, train: Train, claim: Claim, workspace: Path, reporter: _Reporter
) -> None:
    try:
        with disk_faults():
            reporter.send(stage(train(store, settings, claim.payload, reporter), workspace))
    except BetahatError as error:
        reporter.send(error)
    except MemoryError:
        reporter.send(Unavailable("out_of_memory", "The training ran out of memory. Use fewer terms."))
    except Exception as error:
        log(logging.ERROR, "training_error", error, job=claim.job)
        detail = f"The training failed unexpectedly. The server's log has the cause under job {claim.job}."
        reporter.send(BetahatError("internal_error", detail))

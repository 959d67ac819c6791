"""One attempt at a job, in a process of its own: cancelling it is a kill, and its memory goes when it ends."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from betahat.errors import BetahatError, Unavailable
from betahat.logs import configure_logs, log
from betahat.processes import START_METHOD, end_with_parent, tune_memory
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.faults import disk_faults
from betahat.store.jobs import Claim
from betahat.store.model_files import NewModel, StagedModel, stage

Train = Callable[[Store, Settings, dict[str, Any], Callable[[str, float], None]], NewModel]
AttemptResult = StagedModel | BetahatError

NICENESS = 10
REPORT_SECONDS = 0.1


class ProgressReport(NamedTuple):
    stage: str | None
    fraction: float


class JobProcess:
    """A process that waits for one job. Starting it takes as long as a small training, so that can be done ahead."""

    def __init__(self, store: Store, settings: Settings, train: Train) -> None:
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
        with ExitStack() as cleanup:
            try:
                workspace = cleanup.enter_context(store.home.workspace())
            finally:
                # Last in, first out: the process must be gone before its workspace is.
                cleanup.callback(process.end)
            # If the process has died, `receive` says so.
            with suppress(ConnectionError):
                self._messages.send((claim, workspace))
            self._cleanup = cleanup.pop_all()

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
        return message

    def end(self) -> None:
        self._cleanup.close()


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
    tune_memory()
    configure_logs(settings.log_level)
    claim, workspace = supervisor.recv()
    os.nice(NICENESS)
    reporter = _Reporter(supervisor)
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

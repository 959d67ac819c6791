"""The supervisor: one process a server, which claims jobs, forks an attempt for each and records how it ends.

It imports the training code once and runs no threads of its own, so a fork is both cheap and safe.
"""

import gc
import logging
import multiprocessing
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

from betahat.errors import BetahatError, Unavailable
from betahat.jobs.attempt import Attempt, Outcome, Train
from betahat.jobs.bell import POLL_SECONDS, Bell
from betahat.logs import configure_logs, log
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.faults import disk_faults
from betahat.store.jobs import Claim, LeaseLost

HOUSEKEEPING_SECONDS = 60
RESTART_SECONDS = 1


@contextmanager
def supervising(settings: Settings, train: Train, preload: Sequence[str]) -> Iterator[Bell]:
    """Run jobs for the length of the block. A supervisor that dies is replaced."""
    bell = Bell()
    # The supervisor stops when this pipe closes, which it also does if this process is killed.
    lifeline, our_end = multiprocessing.Pipe(duplex=False)

    def keep_running() -> None:
        while True:
            process = multiprocessing.get_context("spawn").Process(
                target=_supervise, args=(settings, train, preload, bell, lifeline)
            )
            process.start()
            process.join()
            if lifeline.poll(RESTART_SECONDS):
                return
            log(logging.ERROR, "supervisor_restarted", exit_code=process.exitcode)

    keeper = threading.Thread(target=keep_running)
    keeper.start()
    try:
        yield bell
    finally:
        our_end.close()
        keeper.join()
        lifeline.close()
        bell.close()


def _supervise(settings: Settings, train: Train, preload: Sequence[str], bell: Bell, lifeline: Connection) -> None:
    # Terminals and service managers signal the whole group, but jobs must go on while requests drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    configure_logs(settings.log_level)
    for module in preload:
        import_module(module)
    Supervisor(settings, train, bell).run(lifeline)


class Supervisor:
    def __init__(self, settings: Settings, train: Train, bell: Bell) -> None:
        self._settings = settings
        self._train = train
        self._bell = bell
        self._store = Store(settings)
        self._attempts: list[Attempt] = []
        self._waiters: dict[socket.socket, str] = {}
        self._renewal_due = 0.0
        self._housekeeping_due = 0.0
        self._fault: str | None = None

    def run(self, lifeline: Connection) -> None:
        with self._surviving_faults():
            self._store.warm()
        # Collecting in a child would touch, and so copy, every page that it shares with this process.
        gc.freeze()
        while True:
            sources: list[Any] = [lifeline, self._bell, *self._attempts, *self._waiters]
            ready = wait(sources, max(0, self._renewal_due - time.monotonic()))
            if lifeline in ready:
                break
            with self._surviving_faults():
                self._step(ready)
                self._fault = None
        for attempt in self._attempts:
            attempt.end()
            with self._surviving_faults(), suppress(LeaseLost):
                self._store.jobs.release(attempt.claim)
        # SQLite folds its log into the database file when the last connection closes.
        self._store.database.disconnect()

    def _step(self, ready: list[Any]) -> None:
        # Progress alone is no reason to look at the queue.
        look = False
        for source in ready:
            if source is self._bell:
                job_id, waiters = self._bell.hear()
                self._waiters |= dict.fromkeys(waiters, job_id)
                look = True
            elif isinstance(source, Attempt):
                if outcome := source.receive():
                    self._finish(source, outcome)
                    look = True
            else:
                del self._waiters[source]
                source.close()
        if time.monotonic() >= self._renewal_due:
            self._renewal_due = time.monotonic() + POLL_SECONDS
            self._renew_leases()
            self._keep_house()
            look = True
        while look and len(self._attempts) < self._settings.max_running_jobs:
            if not (claim := self._store.jobs.claim()):
                break
            self._start(claim)

    def _start(self, claim: Claim) -> None:
        try:
            with disk_faults():
                self._attempts.append(Attempt(self._store, self._settings, self._train, claim))
        except Unavailable as error:
            self._record(claim, error)

    def _finish(self, attempt: Attempt, outcome: Outcome) -> None:
        try:
            self._record(attempt.claim, outcome)
        except Unavailable as error:
            # If this cannot be recorded either, the lease lapses and the job runs again.
            self._record(attempt.claim, error)
        finally:
            self._drop(attempt)

    def _record(self, claim: Claim, outcome: Outcome) -> None:
        with suppress(LeaseLost):
            if isinstance(outcome, BetahatError):
                self._store.jobs.fail(claim, outcome)
                log(logging.INFO, "job_failed", job=claim.job, code=outcome.code)
            else:
                self._store.jobs.succeed(claim, outcome)
                log(logging.INFO, "job_succeeded", job=claim.job, model=outcome.row["id"])
        for waiter, job_id in self._waiters.items():
            if job_id == claim.job:
                with suppress(OSError):
                    waiter.send(b".")

    def _drop(self, attempt: Attempt) -> None:
        self._attempts.remove(attempt)
        attempt.end()

    def _renew_leases(self) -> None:
        for attempt in list(self._attempts):
            try:
                self._store.jobs.renew(attempt.claim, *attempt.progress)
            except LeaseLost:
                self._drop(attempt)
                log(logging.INFO, "job_stopped", job=attempt.claim.job)

    def _keep_house(self) -> None:
        if time.monotonic() >= self._housekeeping_due:
            interval = min(HOUSEKEEPING_SECONDS, self._settings.job_expiry_seconds)
            self._housekeeping_due = time.monotonic() + interval
            self._store.jobs.expire()
            self._store.sweep()

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except BetahatError as error:
            if error.code != self._fault:
                log(logging.ERROR, "jobs_held_up", code=error.code, detail=error.detail)
            self._fault = error.code

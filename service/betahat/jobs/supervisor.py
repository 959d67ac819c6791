"""The supervisor: one process a server, which claims jobs, gives each to a forked process and records how it ends.

It imports the training code once and runs no threads of its own, so a fork is both cheap and safe.

Jobs take the server's `max_running_jobs` slots in the order in which they came. How long one will run cannot be
told beforehand, so short jobs are found by trying: while long jobs hold every slot, one more process gives each
waiting job a single trial of a few seconds. A short job ends within it. Any other returns to its place in the
queue, so no job in a slot is ever interrupted, and memory is bounded by one training more than the slots. Trials
go to the newest job first, which is why a backlog of long jobs does not delay a short one that comes after it.
"""

import gc
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from betahat.errors import BetahatError, Invalid, Unavailable
from betahat.jobs.attempt import Attempt, AttemptResult, JobProcess, Train
from betahat.jobs.notifier import POLL_SECONDS, JobNotifier
from betahat.logs import log
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.faults import disk_faults
from betahat.store.jobs import Claim, LeaseLost

HOUSEKEEPING_SECONDS = 60
# One training is usually followed by another, so for this long after each its process stands ready, or else a new one.
SPARE_SECONDS = 300
# While any slot holds a job younger than this, the queue is moving and needs no trials.
LONG_JOB_SECONDS = 1
TRIAL_SECONDS = 5
# Time for a replica with a free slot to claim the job instead.
WAIT_BEFORE_TRIAL_SECONDS = 2 * POLL_SECONDS


class Supervisor:
    def __init__(self, settings: Settings, train: Train, notifier: JobNotifier) -> None:
        self._settings = settings
        self._train = train
        self._notifier = notifier
        self._store = Store(settings)
        self._attempts: list[Attempt] = []
        # The one of `_attempts` that runs ahead of its turn, without a slot.
        self._trial: Attempt | None = None
        self._spare: JobProcess | None = None
        self._spare_wanted_until = 0.0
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
            sources: list[Any] = [lifeline, self._notifier, *self._attempts, *self._waiters]
            ready = wait(sources, max(0, self._renewal_due - time.monotonic()))
            if lifeline in ready:
                break
            with self._surviving_faults():
                self._handle(ready)
                self._fault = None
        if self._spare:
            self._spare.end()
        for attempt in self._attempts:
            attempt.end()
            with self._surviving_faults(), suppress(LeaseLost):
                self._store.jobs.release(attempt.claim)
        # SQLite folds its log into the database file when the last connection closes.
        self._store.database.disconnect()

    def _handle(self, ready: list[Any]) -> None:
        """Deal with whatever has become readable and whatever is due, then start the jobs that there is room for."""
        # A report of progress is no reason to look at the queue.
        check_queue = False
        for source in ready:
            if source is self._notifier:
                job_id, waiters = self._notifier.hear()
                self._waiters |= dict.fromkeys(waiters, job_id)
                check_queue = True
            elif isinstance(source, Attempt):
                if result := source.receive():
                    self._finish(source, result)
                    check_queue = True
            else:
                del self._waiters[source]
                source.close()
        if time.monotonic() >= self._renewal_due:
            self._renewal_due = time.monotonic() + POLL_SECONDS
            # These two come first, as their processes must end even while no lease can be renewed.
            self._stop_overdue_jobs()
            self._end_trial_if_due()
            self._keep_house()
            self._renew_leases()
            check_queue = True
        if check_queue:
            self._fill_slots()
            self._start_trial_if_held_up()
            self._keep_spare()

    def _keep_spare(self) -> None:
        is_wanted = time.monotonic() < self._spare_wanted_until
        if self._spare and not is_wanted:
            self._spare.end()
            self._spare = None
        elif is_wanted and not self._spare and not self._attempts:
            with suppress(OSError):
                self._spare = JobProcess(self._store, self._settings, self._train)

    def _take_process(self) -> JobProcess:
        spare, self._spare = self._spare, None
        if spare and spare.is_alive():
            return spare
        if spare:
            spare.end()
        return JobProcess(self._store, self._settings, self._train)

    def _has_free_slot(self) -> bool:
        in_slots = [attempt for attempt in self._attempts if attempt is not self._trial]
        return len(in_slots) < self._settings.max_running_jobs

    def _fill_slots(self) -> None:
        while self._has_free_slot() and (claim := self._store.jobs.claim()):
            self._start(claim)
        if self._has_free_slot():
            # Nothing else is waiting, so a job on trial takes the slot and runs to its end.
            self._trial = None

    def _start_trial_if_held_up(self) -> None:
        if self._trial or self._has_free_slot():
            return
        all_are_long = all(attempt.seconds >= LONG_JOB_SECONDS for attempt in self._attempts)
        if all_are_long and (claim := self._store.jobs.claim_for_trial(WAIT_BEFORE_TRIAL_SECONDS)):
            self._trial = self._start(claim)

    def _end_trial_if_due(self) -> None:
        trial = self._trial
        if trial is None or trial.seconds < TRIAL_SECONDS:
            return
        self._drop(trial)
        with suppress(LeaseLost):
            self._store.jobs.release(trial.claim)
            log(logging.INFO, "job_requeued", job=trial.claim.job)

    def _stop_overdue_jobs(self) -> None:
        limit = self._settings.max_job_seconds
        for attempt in list(self._attempts):
            if attempt.seconds > limit:
                detail = (
                    f"The training was stopped after {limit:g} seconds (BETAHAT_MAX_JOB_SECONDS). "
                    "Use fewer features, folds or values to tune, or raise the limit."
                )
                self._finish(attempt, Invalid("job_timed_out", detail))

    def _start(self, claim: Claim) -> Attempt | None:
        try:
            with disk_faults():
                attempt = Attempt(self._store, self._take_process(), claim)
        except Unavailable as error:
            self._record(claim, error)
            return None
        self._attempts.append(attempt)
        return attempt

    def _finish(self, attempt: Attempt, result: AttemptResult) -> None:
        try:
            self._record(attempt.claim, result)
        except Unavailable as error:
            # If this cannot be recorded either, the lease lapses and the job runs again.
            self._record(attempt.claim, error)
        finally:
            self._drop(attempt)

    def _record(self, claim: Claim, result: AttemptResult) -> None:
        with suppress(LeaseLost):
            if isinstance(result, BetahatError):
                self._store.jobs.fail(claim, result)
                log(logging.INFO, "job_failed", job=claim.job, code=result.code)
            else:
                self._store.jobs.succeed(claim, result)
                log(logging.INFO, "job_succeeded", job=claim.job, model=result.row["id"])
        for waiter, job_id in self._waiters.items():
            if job_id == claim.job:
                with suppress(OSError):
                    waiter.send(b".")

    def _drop(self, attempt: Attempt) -> None:
        self._attempts.remove(attempt)
        if attempt is self._trial:
            self._trial = None
        self._spare = attempt.end(wants_process=self._spare is None) or self._spare
        self._spare_wanted_until = time.monotonic() + SPARE_SECONDS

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
            # The sweep comes first, since it may free the space that a write needs.
            self._store.sweep()
            self._store.jobs.expire()

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except BetahatError as error:
            if error.code != self._fault:
                log(logging.ERROR, "jobs_held_up", code=error.code, detail=error.detail)
            self._fault = error.code

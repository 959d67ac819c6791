"""The queue of trainings. A job is claimed with a lease, and only the lease's holder can end it."""

import json
import secrets
import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, delete, func, select, update

from betahat import errors
from betahat.errors import BetahatError, Busy, Conflict, NotFound, Unavailable, quote
from betahat.names import is_id, new_id
from betahat.settings import Settings
from betahat.store.database import Database
from betahat.store.model_files import StagedModel
from betahat.store.models import NAME_TRUST_SECONDS, Models
from betahat.store.paging import Page, page_of
from betahat.store.rows import Retry, append_to, first_try, retry_columns, timestamp
from betahat.store.schema import jobs

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class Job:
    id: str
    state: State
    progress: float
    stage: str | None
    model: str | None
    error: BetahatError | None
    name: str | None
    dataset: str
    attempts: int
    created_at: str
    started_at: str | None
    finished_at: str | None


@dataclass(frozen=True)
class Claim:
    job: str
    lease: str
    payload: dict[str, Any]


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it over."""


_JOBS = select(*(jobs.c[name] for name in Job.__annotations__))
_BY_ID = _JOBS.where(jobs.c.id == bindparam("job"))
_QUEUE_LENGTH = select(func.count()).where(jobs.c.state == "queued")
_UNFINISHED = jobs.c.state.in_(["queued", "running"])
_CLAIMABLE = (
    select(jobs.c.id, jobs.c.attempts, jobs.c.payload)
    .where(_UNFINISHED, jobs.c.lease.is_(None) | (jobs.c.lease_ends_at < bindparam("now")))
    .order_by(jobs.c.position)
    .limit(1)
)
_DUE_A_TRIAL = (
    select(jobs.c.id, jobs.c.attempts, jobs.c.payload)
    .where(jobs.c.state == "queued", jobs.c.trial_at.is_(None), jobs.c.created_at <= bindparam("queued_by"))
    .order_by(jobs.c.position.desc())
    .limit(1)
)
_UPDATE = update(jobs).where(jobs.c.id == bindparam("job"))
_UPDATE_HELD = _UPDATE.where(jobs.c.lease == bindparam("held"))
_APPEND = append_to(jobs)


class Jobs:
    def __init__(self, database: Database, models: Models, settings: Settings) -> None:
        self._database = database
        self._models = models
        self._settings = settings

    def submit(self, payload: dict[str, Any], retry: Retry | None = None) -> str:
        """Queue a training, and return the job's id."""
        row = {
            "id": new_id("job"),
            "name": payload["name"],
            "dataset": payload["dataset"],
            "state": "queued",
            "progress": 0,
            "attempts": 0,
            "payload": json.dumps(payload),
            **retry_columns(retry),
        }
        with self._database.write() as connection:
            if earlier := first_try(connection, jobs, retry):
                return earlier
            if (waiting := connection.execute(_QUEUE_LENGTH).scalar_one()) >= self._settings.max_queued_jobs:
                raise Busy(
                    "queue_full",
                    f"The queue is full, with {waiting} waiting (BETAHAT_MAX_QUEUED_JOBS). Try again soon.",
                )
            connection.execute(_APPEND, row | {"created_at": timestamp()})
        return row["id"]

    def first_try(self, retry: Retry) -> str | None:
        with self._database.read() as connection:
            return first_try(connection, jobs, retry)

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            job = _get(connection, job_id)
        _wait_for_old_names_to_expire([job])
        return job

    def page(self, limit: int, cursor: str | None = None, state: State | None = None) -> Page[Job]:
        query = _JOBS if state is None else _JOBS.where(jobs.c.state == state)
        with self._database.read() as connection:
            rows, following = page_of(connection, jobs, query, limit, cursor)
        found = [_job(row) for row in rows]
        _wait_for_old_names_to_expire(found)
        return Page(found, following)

    def unfinished(self) -> dict[str, int]:
        """How many jobs are queued and how many running."""
        query = select(jobs.c.state, func.count()).where(_UNFINISHED).group_by(jobs.c.state)
        with self._database.read() as connection:
            return {"queued": 0, "running": 0} | dict(connection.execute(query).all())

    def cancel(self, job_id: str) -> Job:
        with self._database.write() as connection:
            job = _get(connection, job_id)
            if job.state in ("succeeded", "failed"):
                raise Conflict("job_finished", f"Job {job_id} has already {job.state}; it cannot be cancelled.")
            if job.state != "cancelled":
                connection.execute(_UPDATE, {"job": job_id, **_abandoned("cancelled")})
            return _get(connection, job_id)

    def expire(self) -> None:
        with self._database.write() as connection:
            cutoff = timestamp(-self._settings.job_expiry_seconds)
            connection.execute(delete(jobs).where(jobs.c.finished_at < cutoff))

    def claim(self) -> Claim | None:
        """Take the oldest job that is queued or whose lease has lapsed."""
        # Looking first spares an idle queue the write lock.
        with self._database.read() as connection:
            if not connection.execute(_CLAIMABLE, {"now": timestamp()}).first():
                return None
        with self._database.write() as connection:
            while row := connection.execute(_CLAIMABLE, {"now": timestamp()}).first():
                if row.attempts < self._settings.job_attempts:
                    return self._start(connection, row)
                error = Unavailable(
                    "job_abandoned",
                    f"The server stopped during each of this training's {row.attempts} attempts. "
                    "Check that it has enough memory, then train again.",
                )
                connection.execute(_UPDATE, {"job": row.id, **_failed(error)})
        return None

    def claim_for_trial(self, waited_seconds: float) -> Claim | None:
        """Take the newest job that has been queued this long and has not been tried ahead of its turn before.

        It keeps its place in the queue, and returns to it if it is released.
        """
        queued_by = {"queued_by": timestamp(-waited_seconds)}
        with self._database.read() as connection:
            if not connection.execute(_DUE_A_TRIAL, queued_by).first():
                return None
        with self._database.write() as connection:
            if not (row := connection.execute(_DUE_A_TRIAL, queued_by).first()):
                return None
            connection.execute(_UPDATE, {"job": row.id, "trial_at": timestamp()})
            return self._start(connection, row)

    def renew(self, claim: Claim, stage: str | None, progress: float) -> None:
        """Extend the lease and record the job's progress. Raises `LeaseLost` if the job is no longer ours."""
        with self._database.write() as connection:
            _update_held(connection, claim, self._leased(claim, stage, progress))

    def succeed(self, claim: Claim, staged: StagedModel) -> None:
        with self._models.adding(staged, "train", claim.payload.get("key")) as connection:
            done = {"model": staged.row["id"], "progress": 1, "stage": None}
            _update_held(connection, claim, _finished("succeeded") | done)

    def fail(self, claim: Claim, error: BetahatError) -> None:
        with self._database.write() as connection:
            _update_held(connection, claim, _failed(error))

    def release(self, claim: Claim) -> None:
        """Put a job back in the queue, without counting the attempt."""
        with self._database.write() as connection:
            queued = {"state": "queued", "lease": None, "stage": None, "progress": 0, "started_at": None}
            _update_held(connection, claim, queued | {"attempts": _get(connection, claim.job).attempts - 1})

    def _start(self, connection: Connection, row: Row) -> Claim:
        claim = Claim(row.id, secrets.token_hex(8), json.loads(row.payload))
        started = {"state": "running", "attempts": row.attempts + 1, "started_at": timestamp()}
        connection.execute(_UPDATE, {"job": row.id, **started, **self._leased(claim, None, 0)})
        return claim

    def _leased(self, claim: Claim, stage: str | None, progress: float) -> dict[str, Any]:
        ends_at = timestamp(self._settings.job_lease_seconds)
        return {"lease": claim.lease, "lease_ends_at": ends_at, "stage": stage, "progress": progress}


def _update_held(connection: Connection, claim: Claim, values: dict[str, Any]) -> None:
    if not connection.execute(_UPDATE_HELD, {"job": claim.job, "held": claim.lease, **values}).rowcount:
        raise LeaseLost


def _finished(state: State) -> dict[str, Any]:
    return {"state": state, "finished_at": timestamp(), "lease": None}


def _abandoned(state: State) -> dict[str, Any]:
    # Nothing was stored, so a retry under the same key should train afresh.
    return _finished(state) | {"idempotency_key": None}


def _failed(error: BetahatError) -> dict[str, Any]:
    kind = next(cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
    stored = {"kind": kind.__name__, "code": error.code, "detail": error.detail, "pointer": error.pointer}
    return _abandoned("failed") | {"error": json.dumps(stored)}


def _get(connection: Connection, job_id: str) -> Job:
    if is_id(job_id) and (row := connection.execute(_BY_ID, {"job": job_id}).first()):
        return _job(row)
    raise NotFound("job_not_found", f"There is no job {quote(job_id)}. Finished jobs expire; their models stay.")


def _job(row: Row) -> Job:
    values = {name: getattr(row, name) for name in Job.__annotations__}
    if row.error:
        stored = json.loads(row.error)
        values["error"] = getattr(errors, stored.pop("kind"))(**stored)
    return Job(**values)


def _wait_for_old_names_to_expire(found: list[Job]) -> None:
    """Hold back the news of a fresh version until no server can still be using the one before it."""
    recently = timestamp(-2)
    if any(job.name and job.model and (job.finished_at or "") > recently for job in found):
        time.sleep(NAME_TRUST_SECONDS)

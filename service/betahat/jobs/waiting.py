"""The API's side of a job: announce it, and wait for it."""

import asyncio
from contextlib import suppress

from betahat.errors import Conflict
from betahat.jobs.notifier import POLL_SECONDS, JobNotifier
from betahat.store import Store


def announce(notifier: JobNotifier | None, job_id: str) -> None:
    if notifier:
        notifier.ring(job_id).close()


async def model_of(store: Store, notifier: JobNotifier | None, job_id: str) -> str:
    """Announce a job and wait for it. Returns its model's id, or raises what the training raised."""
    woken = asyncio.Event()
    listener = asyncio.create_task(_listen(notifier, job_id, woken))
    try:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), POLL_SECONDS)
            woken.clear()
            job = await asyncio.to_thread(store.jobs.get, job_id)
            if job.model:
                return job.model
            if job.error:
                raise job.error
            if job.state == "cancelled":
                raise Conflict("job_cancelled", f"Job {job_id} was cancelled, so no model was stored.")
    finally:
        listener.cancel()


async def _listen(notifier: JobNotifier | None, job_id: str, woken: asyncio.Event) -> None:
    if notifier:
        with notifier.ring(job_id) as answer:
            await asyncio.get_running_loop().sock_recv(answer, 1)
        woken.set()

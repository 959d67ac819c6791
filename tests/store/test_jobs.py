from concurrent.futures import ThreadPoolExecutor

import pytest

from betahat.errors import Busy, Conflict, Invalid, NotFound
from betahat.store.home import owner_of
from betahat.store.jobs import Jobs, LeaseLost
from betahat.store.model_files import stage
from betahat.store.rows import Retry
from tests.store.contents import new_model, payload


@pytest.fixture
def jobs_with(store, settings):
    return lambda **changes: Jobs(store.database, store.models, settings.model_copy(update=changes))


def succeed(store, claim):
    with store.home.workspace() as workspace:
        store.jobs.succeed(claim, stage(new_model("m"), workspace))


def test_jobs_are_claimed_oldest_first_and_once_each(store):
    ids = [store.jobs.submit(payload()) for _ in range(10)]
    assert store.jobs.claim().job == ids[0]
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: store.jobs.claim(), range(16)))
    assert sorted(claim.job for claim in claims if claim) == sorted(ids[1:])


def test_each_waiting_job_gets_one_trial_newest_first_and_keeps_its_place(store):
    ids = [store.jobs.submit(payload()) for _ in range(3)]
    assert store.jobs.claim_for_trial(waited_seconds=60) is None
    tried = []
    while claim := store.jobs.claim_for_trial(waited_seconds=0):
        tried.append(claim.job)
        store.jobs.release(claim)
    assert tried == ids[::-1]
    assert [store.jobs.claim().job for _ in ids] == ids
    assert [store.jobs.get(job_id).attempts for job_id in ids] == [1, 1, 1]


def test_only_the_attempt_that_holds_the_lease_can_store_a_model(store, jobs_with):
    job_id = store.jobs.submit(payload())
    lapsed = jobs_with(job_lease_seconds=-1).claim()
    current = store.jobs.claim()
    with pytest.raises(LeaseLost):
        succeed(store, lapsed)
    succeed(store, current)
    store.sweep()
    job = store.jobs.get(job_id)
    assert (job.state, job.attempts, job.progress) == ("succeeded", 2, 1)
    assert [(model["id"], model["version"]) for model in store.models.page(10).items] == [(job.model, 1)]
    assert {owner_of(file) for file in store.home.files()} == {job.model}


def test_a_job_that_keeps_losing_its_server_fails_and_lets_the_next_run(store, jobs_with):
    doomed, following = store.jobs.submit(payload()), store.jobs.submit(payload())
    lapsing = jobs_with(job_lease_seconds=-1, job_attempts=2)
    assert [lapsing.claim().job for _ in range(3)] == [doomed, doomed, following]
    assert store.jobs.get(doomed).error.code == "job_abandoned"


def test_a_cancelled_job_stores_no_model(store):
    job_id = store.jobs.submit(payload())
    claim = store.jobs.claim()
    assert store.jobs.cancel(job_id).state == store.jobs.cancel(job_id).state == "cancelled"
    with pytest.raises(LeaseLost):
        succeed(store, claim)
    assert store.models.page(10).items == []


def test_a_finished_job_cannot_be_cancelled(store):
    job_id = store.jobs.submit(payload())
    succeed(store, store.jobs.claim())
    with pytest.raises(Conflict, match="succeeded"):
        store.jobs.cancel(job_id)


def test_a_full_queue_refuses_new_jobs_but_not_retries(jobs_with):
    jobs = jobs_with(max_queued_jobs=1)
    first = jobs.submit(payload(), Retry("key", "request"))
    with pytest.raises(Busy):
        jobs.submit(payload())
    assert jobs.submit(payload(), Retry("key", "request")) == first


def test_a_key_belongs_to_one_request_until_its_job_fails(store):
    first = store.jobs.submit(payload(), Retry("key", "request"))
    with pytest.raises(Invalid, match="different request"):
        store.jobs.submit(payload(), Retry("key", "another"))
    store.jobs.fail(store.jobs.claim(), Invalid("no_good", "No good."))
    assert store.jobs.submit(payload(), Retry("key", "request")) != first


def test_only_old_finished_jobs_expire(store, jobs_with):
    finished, queued = store.jobs.submit(payload()), store.jobs.submit(payload())
    succeed(store, store.jobs.claim())
    store.jobs.expire()
    model_id = store.jobs.get(finished).model
    jobs_with(job_expiry_seconds=0).expire()
    with pytest.raises(NotFound):
        store.jobs.get(finished)
    assert store.jobs.get(queued).state == "queued"
    assert store.models.resolve("m") == model_id

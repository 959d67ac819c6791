import asyncio
import os
import time

import psutil
import pytest

from betahat.errors import BetahatError, Conflict, Invalid, Unavailable
from betahat.jobs.launch import supervising
from betahat.jobs.notifier import POLL_SECONDS
from betahat.jobs.waiting import model_of
from betahat.settings import Settings
from betahat.store import Store
from tests.jobs.scripted import train
from tests.server import eventually, fresh_database, has_ended
from tests.store.contents import payload


class Queue:
    def __init__(self, store, bell):
        self.store, self.bell = store, bell

    def wait(self, job_id):
        return asyncio.run(model_of(self.store, self.bell, job_id))

    def run(self, **fields):
        return self.wait(self.store.jobs.submit(payload(**fields)))

    def hold(self, gate):
        """Start a job that runs until the file `gate` exists; its id and its process."""
        job_id = self.store.jobs.submit(payload(gate=str(gate)))
        stage = eventually(lambda: self.store.jobs.get(job_id).stage, "the job to start")
        return job_id, psutil.Process(int(stage.split()[-1]))


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    with fresh_database() as url:
        settings = Settings(home=tmp_path_factory.mktemp("home"), database_url=url, job_lease_seconds=1)
        store = Store(settings)
        store.prepare()
        with supervising(settings, train, []) as bell:
            yield Queue(store, bell)
        store.database.disconnect()


def test_a_job_stores_its_model_from_a_process_of_lower_priority(queue):
    model = queue.store.models.get(queue.run(name="m"))
    assert (model["name"], model["version"]) == ("m", 1)
    assert model["weight"] > os.nice(0)


@pytest.mark.parametrize(
    ("then", "kind", "code", "pointer", "words"),
    [
        ("refuse", Invalid, "one_class", "/target", "Every row is 'no'."),
        ("break", BetahatError, "internal_error", None, "log has the cause"),
        ("die", Unavailable, "job_crashed", None, "exit code 7"),
    ],
)
def test_a_failure_reaches_the_waiting_caller_and_stores_nothing(queue, then, kind, code, pointer, words):
    with pytest.raises(BetahatError, match=words) as failure:
        queue.run(name=then, then=then)
    assert (type(failure.value), failure.value.code, failure.value.pointer) == (kind, code, pointer)
    assert queue.store.models.newest(then) is None
    eventually(lambda: not any((queue.store.home.root / "work").iterdir()), "the workspace to go")


def test_a_short_job_passes_a_long_one_which_reports_progress(queue, tmp_path):
    job_id, _ = queue.hold(tmp_path / "gate")
    assert queue.run()
    job = queue.store.jobs.get(job_id)
    assert (job.state, job.progress) == ("running", 0.5)
    (tmp_path / "gate").touch()
    assert queue.wait(job_id)


def test_a_short_job_passes_any_number_of_long_ones_and_interrupts_none(queue, tmp_path):
    jobs, gate = queue.store.jobs, tmp_path / "gate"
    running = dict(queue.hold(gate) for _ in range(2))
    backlog = [jobs.submit(payload(gate=str(gate))) for _ in range(20)]
    assert queue.run()

    # The backlog's own trials follow, one at a time, and each job then returns to the queue.
    stage = eventually(lambda: jobs.get(backlog[-1]).stage or jobs.get(backlog[-2]).stage, "a trial to start")
    on_trial = psutil.Process(int(stage.split()[-1]))
    assert jobs.unfinished()["running"] <= 3
    eventually(lambda: has_ended(on_trial), "the trial to end")
    assert not any(map(has_ended, running.values()))

    gate.touch()
    eventually(lambda: not any(jobs.unfinished().values()), "the backlog to be worked off")
    assert {(job.state, job.attempts) for job in map(jobs.get, [*running, *backlog])} == {("succeeded", 1)}


def test_a_job_on_trial_takes_a_slot_that_falls_free(queue, tmp_path):
    (first, _), (second, _) = queue.hold(tmp_path / "first"), queue.hold(tmp_path / "rest")
    on_trial, process = queue.hold(tmp_path / "rest")
    (tmp_path / "first").touch()
    assert queue.wait(first)
    # Both slots are taken again, so the next job gets a trial, which ends after the first one's would have.
    time.sleep(POLL_SECONDS)
    following, next_process = queue.hold(tmp_path / "rest")
    eventually(lambda: has_ended(next_process), "the next trial to end")
    assert not has_ended(process)
    (tmp_path / "rest").touch()
    assert all(map(queue.wait, [second, on_trial, following]))


def test_a_job_past_the_time_limit_is_stopped_and_frees_its_slot(store, settings, tmp_path):
    with supervising(settings.model_copy(update={"max_job_seconds": 1, "max_running_jobs": 1}), train, []) as bell:
        queue = Queue(store, bell)
        job_id, process = queue.hold(tmp_path / "gate")
        with pytest.raises(Invalid, match="BETAHAT_MAX_JOB_SECONDS") as failure:
            queue.wait(job_id)
        assert failure.value.code == "job_timed_out"
        eventually(lambda: has_ended(process), "the process to end")
        assert queue.run()


def test_cancelling_ends_the_process(queue, tmp_path):
    job_id, process = queue.hold(tmp_path / "gate")
    queue.store.jobs.cancel(job_id)
    eventually(lambda: has_ended(process), "the process to end")
    with pytest.raises(Conflict, match="cancelled"):
        queue.wait(job_id)


def test_a_killed_supervisor_takes_its_children_along_and_is_replaced(queue, tmp_path):
    job_id, process = queue.hold(tmp_path / "gate")
    process.parent().kill()
    eventually(lambda: has_ended(process), "the orphan to end")
    (tmp_path / "gate").touch()
    assert queue.wait(job_id)
    assert queue.store.jobs.get(job_id).attempts == 2


def test_stopping_puts_a_running_job_back_in_the_queue(store, settings, tmp_path):
    with supervising(settings, train, []) as bell:
        job_id, process = Queue(store, bell).hold(tmp_path / "gate")
    job = store.jobs.get(job_id)
    assert (job.state, job.attempts, has_ended(process)) == ("queued", 0, True)


def test_the_next_job_takes_the_last_ones_process_unless_that_has_died_or_failed(queue, tmp_path):
    def process_of(gate):
        job_id, process = queue.hold(tmp_path / gate)
        (tmp_path / gate).touch()
        queue.wait(job_id)
        return process

    first = process_of("first")
    assert process_of("second") == first
    first.kill()
    eventually(lambda: has_ended(first), "the process to end")
    third = process_of("third")
    supervisor = third.parent()
    with pytest.raises(BetahatError):
        queue.run(then="refuse")
    [spare] = eventually(lambda: set(supervisor.children()) - {third}, "a process to stand ready")
    assert process_of("fourth") == spare
    assert len({first, third, spare}) == 3

"""Kill the server at random moments. BETAHAT_TEST_KILL_ROUNDS sets how often."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx

from betahat.store.home import owner_of
from tests.api.lines import ols, slope_of, submit, upload_line
from tests.server import eventually, has_ended

ROUNDS = int(os.environ.get("BETAHAT_TEST_KILL_ROUNDS", "3"))


class Ledger:
    """What the server has acknowledged. A dataset's slope is also the name of it and of its models."""

    def __init__(self):
        self.stored, self.deleted, self.jobs = set(), set(), set()
        self.slopes = count(1)
        self.trainings = 0

    def churn(self, client, seed):
        """Upload, train and delete until the server dies."""
        chance = random.Random(seed)
        with suppress(httpx.TransportError):
            for slope in self.slopes:
                dataset = upload_line(client, slope, name=slope)
                self.stored.add(f"/datasets/{dataset}")
                request = ols(dataset, name=str(slope))
                if chance.random() < 0.25:
                    self.jobs.add(submit(client, request).raise_for_status().json()["id"])
                    continue
                model = client.post("/train", json=request).raise_for_status().json()["id"]
                self.stored.add(f"/models/{model}")
                self.trainings += 1
                for path in (f"/datasets/{dataset}", f"/models/{model}"):
                    if chance.random() < 0.5:
                        self.stored.remove(path)
                        client.delete(path).raise_for_status()
                        self.deleted.add(path)


def listed(client, path):
    items, params = [], {"limit": 1000}
    while True:
        page = client.get(path, params=params).raise_for_status().json()
        items += page["items"]
        if not page["next"]:
            return items
        params["cursor"] = page["next"]


def check(server, ledger):
    client = server.client
    eventually(lambda: all(job["finished_at"] for job in listed(client, "/jobs")), "interrupted jobs to finish")
    jobs, datasets, models = (listed(client, path) for path in ("/jobs", "/datasets", "/models"))
    assert ledger.jobs <= {job["id"] for job in jobs}
    assert {job["state"] for job in jobs} <= {"succeeded"}
    paths = {f"/datasets/{item['id']}" for item in datasets} | {f"/models/{item['id']}" for item in models}
    assert ledger.stored <= paths
    assert {f"/models/{job['model']}" for job in jobs if job["id"] in ledger.jobs} <= paths
    assert not ledger.deleted & paths
    for model in models:
        assert (model["version"], slope_of(client, model["id"])) == (1, int(model["name"]))
    for dataset in datasets:
        assert client.get(f"/datasets/{dataset['id']}/rows?offset=11").json() == [
            {"x": 12, "y": 12 * int(dataset["name"])}
        ]
    files = [*server.home.glob("datasets/*"), *server.home.glob("models/*")]
    assert {f"/{file.parent.name}/{owner_of(file)}" for file in files} == paths
    eventually(lambda: not any(server.home.glob("work/*")), "workspaces to be cleared")


def test_kill_9_loses_nothing_acknowledged_and_leaves_nothing_behind(start_server):
    server = start_server(samples=False, job_lease_seconds=1)
    ledger, chance = Ledger(), random.Random(9)
    for round_ in range(ROUNDS):
        with (
            ThreadPoolExecutor(3) as pool,
            httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
        ):
            so_far = ledger.trainings
            churning = [pool.submit(ledger.churn, client, chance.random()) for _ in range(3)]
            try:
                eventually(lambda so_far=so_far: ledger.trainings > so_far, "the first training")
                time.sleep(chance.uniform(0, 0.3))
                tree = server.descendants()
                if round_ % 2:
                    # Only the first process: the rest must follow by themselves.
                    server.process.kill()
                    eventually(lambda tree=tree: all(map(has_ended, tree)), "the orphans to end")
            finally:
                server.kill()
            for thread in churning:
                thread.result()
        check(server.start(), ledger)

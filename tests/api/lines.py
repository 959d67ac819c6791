"""Tables that lie on a known line, so that a prediction shows which model made it."""

import random

import psutil

from tests.server import eventually


def line_csv(slope, rows=12):
    """y = slope * x exactly."""
    return "x,y\n" + "".join(f"{x},{slope * x}\n" for x in range(1, rows + 1))


def upload_line(client, slope, **params):
    return client.post("/datasets", content=line_csv(slope), params=params).raise_for_status().json()["id"]


def ols(dataset, **fields):
    return {"dataset": dataset, "target": "y", "algorithm": "ols"} | fields


def train_line(client, slope, **fields):
    return client.post("/train", json=ols(upload_line(client, slope), **fields)).raise_for_status().json()


def slope_of(client, model):
    answer = client.post("/predict", json={"model": model, "rows": [{"x": 1}]}).raise_for_status()
    return round(answer.json()["predictions"][0], 6)


def submit(client, request, **headers):
    return client.post("/train", json=request, headers={"prefer": "respond-async"} | headers)


def finished(client, job_id):
    def outcome():
        job = client.get(f"/jobs/{job_id}").json()
        return job if job["finished_at"] else None

    return eventually(outcome, "the job to end")


def slow_request(client, **fields):
    """A training that lasts long enough to be caught in the act."""
    noise = random.Random(0)
    table = "x,y\n" + "".join(f"{noise.random()},{noise.random()}\n" for _ in range(2000))
    dataset = client.post("/datasets", content=table).json()["id"]
    return ols(dataset, algorithm="gradient_boosting", trees=300) | fields


def freeze_training(server):
    """Suspend the process of the server's one running job, so that the job stays running, and return it."""

    def find():
        nice = psutil.Process(server.process.pid).nice()
        try:
            return next((process for process in server.descendants() if process.nice() > nice), None)
        except psutil.NoSuchProcess:
            return None

    # The process may still be standing ready after an earlier job.
    eventually(lambda: server.client.get("/jobs?state=running").json()["items"], "a job to run")
    process = eventually(find, "a training to start")
    process.suspend()
    return process

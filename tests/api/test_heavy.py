"""Heavy calls are bounded and stop with their caller, and large answers are streamed."""

import asyncio
import io
from threading import Event

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from betahat.api.heavy import HeavyPool, HeavyWork
from betahat.api.negotiation import ARROW, CSV
from betahat.cancellation import Cancelled, checkpoint
from betahat.errors import Busy
from betahat.serving.answers import RUN_CELLS
from betahat.settings import Settings
from tests.calls import answer, train

CLASSES, ROWS = 40, 4000


class Caller:
    """Stands for a connection, which stays open until `leave` is called."""

    def __init__(self, pool):
        self._left = asyncio.Event()
        self.leave = self._left.set
        self.heavy = HeavyWork(pool, self._receive)

    async def _receive(self):
        await self._left.wait()
        return {"type": "http.disconnect"}


def test_a_caller_who_leaves_the_queue_frees_its_place_and_its_work_never_runs():
    released, ran = Event(), []

    def hold():
        while not released.wait(0.001):
            checkpoint()
        return "done"

    async def scenario():
        pool = HeavyPool(Settings(max_running_calls=1, max_queued_calls=1))
        first, second, third = (Caller(pool) for _ in range(3))
        running = asyncio.create_task(first.heavy.run(hold))
        queued = asyncio.create_task(second.heavy.run(lambda: ran.append("second")))
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await third.heavy.run(hold)
        second.leave()
        with pytest.raises(Cancelled):
            await queued
        following = asyncio.create_task(third.heavy.run(hold))
        first.leave()
        with pytest.raises(Cancelled):
            await running
        released.set()
        assert (await following, ran, pool.calls) == ("done", [], 0)

    try:
        asyncio.run(scenario())
    finally:
        released.set()


@pytest.fixture(scope="module")
def many_classes(client):
    x = np.random.default_rng(0).normal(size=ROWS).round(3)
    frame = pd.DataFrame({"id": range(ROWS), "x": x, "y": [f"c{row % CLASSES}" for row in range(ROWS)]})
    assert ROWS < RUN_CELLS < ROWS * CLASSES
    return train(client, frame, "logistic", features=["x"], C=1, cv=None)


def test_an_answer_of_few_rows_and_many_classes_is_streamed_in_every_format(client, many_classes):
    rows = [{"id": row, "x": None if row % 1000 == 999 else row / ROWS} for row in range(ROWS)]
    request = {"model": many_classes["id"], "rows": rows, "keep": ["id"], "on_unknown": "skip"}
    responses = [client.post("/predict", json=request, headers={"accept": accept}) for accept in ("*/*", CSV, ARROW)]
    assert [response.headers.get("transfer-encoding") for response in responses] == ["chunked"] * 3
    as_json, as_csv = answer(responses[0]), pd.read_csv(io.StringIO(responses[1].text))
    batches = list(pa.ipc.open_stream(responses[2].content))
    assert max(batch.num_rows * batch.num_columns for batch in batches) <= RUN_CELLS
    as_arrow = pa.Table.from_batches(batches)
    assert as_arrow["id"].to_pylist() == as_json["kept"]["id"] == list(as_csv.id) == list(range(ROWS))
    assert as_arrow["prediction"].to_pylist() == as_json["predictions"]
    assert [row for row, label in enumerate(as_json["predictions"]) if label is None] == [999, 1999, 2999, 3999]
    expected = [row or [np.nan] * CLASSES for row in as_json["probabilities"]]
    for table in (as_csv, as_arrow.to_pandas()):
        np.testing.assert_allclose(table.iloc[:, 2:], expected)


def test_a_models_own_predictions_are_streamed_and_paged(client, many_classes):
    path = f"/models/{many_classes['id']}/predictions?on=train"
    response = client.get(path)
    assert "content-length" not in response.headers
    whole, page, beyond = answer(response), *(answer(client.get(f"{path}&offset={at}")) for at in (3990, ROWS))
    assert whole["actual"] == [f"c{row % CLASSES}" for row in range(ROWS)]
    for field in ("rows", "actual", "predictions", "probabilities"):
        assert (page[field], beyond[field]) == (whole[field][3990:], [])

"""A long fit shows its progress, and a large one keeps to the memory limit or is refused."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, refusal, try_train, upload
from tests.server import eventually

MIB = 2**20


def noise(rows, columns, classes=0):
    random = np.random.default_rng(0)
    y = [f"class {row % classes}" for row in range(rows)] if classes else random.normal(size=rows)
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x").assign(y=y)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((35, 28), {"algorithm": "best_subset", "cv": 25}),
        ((3000, 20, 30), {"algorithm": "logistic", "penalty": "l2"}),
    ],
    ids=["best subset", "many classes"],
)
def test_progress_moves_inside_a_long_fit(client, shape, options):
    request = {"dataset": upload(client, noise(*shape).to_parquet()), "target": "y"} | options
    job = answer(client.post("/train", json=request, headers={"prefer": "respond-async"}), 202)
    seen = {}

    def has_moved_within_a_stage():
        now = answer(client.get(f"/jobs/{job['id']}"))
        assert now["state"] in ("queued", "running"), seen
        seen.setdefault(now["stage"], []).append(now["progress"])
        return len(set(seen[now["stage"]])) >= 3

    try:
        eventually(has_moved_within_a_stage, "progress")
    finally:
        client.post(f"/jobs/{job['id']}/cancel")
    assert all(shares == sorted(shares) for shares in seen.values())


def test_many_folds_and_many_classes_count_towards_the_memory_limit(start_server):
    client = start_server(max_training_bytes=128 * MIB, samples=False).client
    # The cross-products of 100 folds take 100 * 8 * 300**2 bytes, which is past the limit alone.
    folded = upload(client, noise(600, 300).assign(many=np.arange(600) % 100, few=np.arange(600) % 2).to_parquet())
    options = {"alpha": 1, "exclude": ["many", "few"]}
    assert "100 folds" in refusal(
        try_train(client, folded, "ridge", cv={"column": "many"}, **options), "too_many_terms"
    )
    answer(try_train(client, folded, "ridge", cv={"column": "few"}, **options), 201)

    # So are the scores, gradients and Hessians of 100 classes, at 16 bytes for each row and class.
    frame = noise(50_000, 1, 100)
    for y in (frame.y, np.arange(len(frame)) % 100):
        classes = upload(client, frame.assign(y=y).to_parquet())
        refused = try_train(client, classes, "gradient_boosting", task="classification", trees=1)
        assert "100 classes" in refusal(refused, "too_many_terms")

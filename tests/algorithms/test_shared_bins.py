"""On a large table, all of boosting's fits take their rows from one binned table."""

import numpy as np
import pytest

from betahat.training import boosting
from tests.calls import houses
from tests.in_process import fit, stored

OPTIONS = {
    "numbers": {},
    "classes": {"target": "grade", "class_weight": "balanced"},
    "counted rows": {"weights": "times", "weights_are": "frequency", "holdout": 0.2},
    "weights and an exposure": {"family": "gamma", "weights": "times", "exposure": "years"},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_shared_bins_give_the_fits_that_each_folds_own_do(monkeypatch, case):
    # Every fold has every one of these few values, so all bins are the same.
    frame, random = houses(1500, gaps=True), np.random.default_rng(0)
    frame = frame.assign(area=frame.area.clip(80, 120) // 8, age=frame.age // 10)
    dataset = stored(frame.assign(times=random.integers(1, 4, 1500), years=random.uniform(1, 2, 1500)))
    options = {"features": ["area", "age", "town"], "missing": "impute", "leaves": 4} | OPTIONS[case]
    apart = fit(dataset, "gradient_boosting", **options)
    monkeypatch.setattr(boosting, "MOST_ROWS_TO_BIN_AGAIN", 0)
    shared = fit(dataset, "gradient_boosting", **options)
    assert shared["params"] == apart["params"]
    # Two splits can tie, and differ only for a held-out row.
    same = np.isclose(shared.validation["cv"].scored.predicted, apart.validation["cv"].scored.predicted, rtol=1e-5)
    assert same.mean() > 0.995

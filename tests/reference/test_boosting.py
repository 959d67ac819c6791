"""Boosted trees against scikit-learn's, which share no code with LightGBM's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tests.calls import numbers_of, predict, train

TREES, LEAVES, LEARNING_RATE = 12, 3, 0.2
# With few values and many rows of each, neither library's bins nor its least leaf can matter.
RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.integers(4, size=(2000, 2)), columns=["a", "b"])
SIGNAL = 0.2 * ROWS.a - 0.3 * (ROWS.b == 2) + 0.05 * ROWS.a * ROWS.b
CASES = {
    "numbers": (RANDOM.normal(SIGNAL), {}, HistGradientBoostingRegressor()),
    "counts": (RANDOM.poisson(np.exp(SIGNAL)), {"family": "poisson"}, HistGradientBoostingRegressor("poisson")),
    "two classes": (RANDOM.logistic(SIGNAL) > 0.5, {}, HistGradientBoostingClassifier()),
}


@pytest.mark.parametrize("kind", CASES)
def test_the_predictions_are_scikit_learns(client, kind):
    y, options, theirs = CASES[kind]
    theirs.set_params(max_iter=TREES, max_leaf_nodes=LEAVES, learning_rate=LEARNING_RATE).fit(ROWS, y)
    growth = {"trees": TREES, "leaves": LEAVES, "learning_rate": LEARNING_RATE}
    ours = train(client, ROWS.assign(y=y), "gradient_boosting", cv=None, **growth, **options)
    rows = ROWS.drop_duplicates()
    expected = theirs.predict_proba(rows) if kind == "two classes" else theirs.predict(rows)
    # Both keep gradients in single precision.
    assert_allclose(numbers_of(predict(client, ours, rows)), expected, atol=1e-5)

"""A table with uneven noise and clusters, and its terms as R would build them."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

from tests.calls import houses

FEATURES = ["area", "age", "town"]

_random = np.random.default_rng(3)
FRAME = houses(300).assign(
    street=_random.integers(0, 25, 300),
    share=_random.uniform(0.3, 3, 300).round(3),
    count=_random.integers(1, 4, 300),
    # So many levels are counted as codes, and not multiplied as dummies.
    agent=[f"agent {number:02}" for number in _random.permutation(300) % 40],
)
FRAME["y"] += (_random.normal(size=25)[FRAME.street] + _random.normal(size=300) * FRAME.age / 25).round(4)
SOLD = (FRAME.sold == "yes").astype(float)


def terms_of(frame=FRAME, features=FEATURES):
    return sm.add_constant(pd.get_dummies(frame[features], prefix_sep="=", drop_first=True, dtype=float))


def written_out(frame=FRAME):
    return frame.loc[frame.index.repeat(frame["count"])].reset_index(drop=True)


def logit(frame=FRAME, **options):
    return sm.GLM((frame.sold == "yes").astype(float), terms_of(frame), sm.families.Binomial(), **options)

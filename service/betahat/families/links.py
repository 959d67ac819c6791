"""Inverse links: from linear predictors to means."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

LinkName = Literal["identity", "logit", "softmax"]

# exp() overflows a little past this.
LARGEST_EXPONENT = 700.0


class Link(NamedTuple):
    name: LinkName
    # Both take and give arrays of shape (..., outputs, rows).
    inverse: Callable[[np.ndarray], np.ndarray]
    forward: Callable[[np.ndarray], np.ndarray]
    # `inverse` of a single number, to the same last bit. Calling NumPy would take longer than a whole prediction.
    inverse_of_one: Callable[[float], float]
    # What the exponential of a coefficient multiplies, if the link is a logarithm.
    ratio_of: Literal["odds", "mean"] | None = None


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _expit(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds)) if log_odds > -709 else 0.0


def _softmax(linear: np.ndarray) -> np.ndarray:
    return special.softmax(linear, axis=-2)


IDENTITY = Link("identity", _unchanged, _unchanged, float)
LOGIT = Link("logit", special.expit, special.logit, _expit, "odds")
SOFTMAX = Link("softmax", _softmax, np.log, lambda _: 1.0, "odds")

"""Inverse links: from linear predictors to means."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

LinkName = Literal["identity", "logit", "softmax", "log", "log1p", "probit", "cloglog"]

# exp() overflows a little past this.
LARGEST_EXPONENT = 700.0


class Link(NamedTuple):
    name: LinkName
    # Both take and give arrays of shape (..., outputs, rows).
    inverse: Callable[[np.ndarray], np.ndarray]
    forward: Callable[[np.ndarray], np.ndarray]
    # `inverse` of a single number, to the same last bit. Arrays would take longer than a whole prediction.
    inverse_of_one: Callable[[float], float]
    # What the exponential of a coefficient multiplies, if the link is a logarithm.
    ratio_of: Literal["odds", "mean"] | None = None

    def ratios(self, estimates: np.ndarray) -> dict[str, np.ndarray]:
        """The exponentials of coefficients, under each name that they have in a table of coefficients."""
        names = {None: (), "mean": ("ratio",), "odds": ("ratio", "odds_ratio")}[self.ratio_of]
        with np.errstate(over="ignore"):
            return {name: np.exp(estimates) for name in names}


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _expit(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds)) if log_odds > -709 else 0.0


def _softmax(linear: np.ndarray) -> np.ndarray:
    return special.softmax(linear, axis=-2)


def _by_numpy(name: LinkName, inverse: Callable, forward: Callable, ratio_of: Literal["mean"] | None = None) -> Link:
    def inverse_of_one(linear: float) -> float:
        return float(inverse(linear)) if linear < LARGEST_EXPONENT else math.inf

    return Link(name, inverse, forward, inverse_of_one, ratio_of)


IDENTITY = Link("identity", _unchanged, _unchanged, float)
LOGIT = Link("logit", special.expit, special.logit, _expit, "odds")
SOFTMAX = Link("softmax", _softmax, np.log, lambda _: 1.0, "odds")
LOG = _by_numpy("log", np.exp, np.log, "mean")
PROBIT = _by_numpy("probit", special.ndtr, special.ndtri)
CLOGLOG = _by_numpy("cloglog", lambda linear: -np.expm1(-np.exp(linear)), lambda mean: np.log(-np.log1p(-mean)))


def from_logarithm(name: Literal["log", "log1p"], smearing: float) -> Link:
    """From a fit of a target's logarithm back to the target. `smearing` takes its median to its mean (Duan, 1983)."""
    added = 1.0 if name == "log1p" else 0.0
    return _by_numpy(name, lambda linear: smearing * np.exp(linear) - added, lambda y: np.log((y + added) / smearing))

"""Inverse links in ONNX, from operators that ONNX Runtime has in float64. Small means keep their digits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from betahat.models.exports.onnx_graph import Tensor
from betahat.models.fitted import FittedModel

TAIL_DEGREE = 24


def _probit(linear: Tensor) -> Tensor:
    """ONNX Runtime's Erf is float32 only. With t = 2 / (2 + z), log(erfc(z) / t) + z^2 is nearly a polynomial in t."""

    def smooth_part(centred: Any) -> Any:
        t = (centred + 1) / 2
        return np.log(special.erfcx(2 / t - 2) / t)

    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth_part, TAIL_DEGREE))[::-1].tolist()
    z = abs(linear) / math.sqrt(2)
    t = 2 / (z + 2)
    tail = t * ((t * 2 - 1).polynomial(coefficients) - z * z).exp() / 2
    return (linear < 0).choose(tail, 1 - tail)


def _cloglog(linear: Tensor) -> Tensor:
    rate = linear.exp()
    return (rate < 1e-4).choose(rate * rate.polynomial([1 / 6, -1 / 2, 1]), 1 - (-rate).exp())


INVERSE_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda linear: linear,
    "logit": lambda linear: 1 / ((-linear).exp() + 1),
    "softmax": lambda linear: linear.apply("Softmax", axis=1),
    "log": lambda linear: linear.exp(),
    "log1p": lambda linear: linear.exp() - 1,
    "probit": _probit,
    "cloglog": _cloglog,
}


def means_of(model: FittedModel, linear: Tensor) -> Tensor:
    """In the target's own units."""
    return INVERSE_LINKS[model.link.name](linear + math.log(model.smearing) if model.spec.logarithm else linear)

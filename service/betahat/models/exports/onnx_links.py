"""Inverse links in ONNX, from operators that ONNX Runtime has in float64. Small means keep their digits."""

import math
from collections.abc import Callable

from betahat.models.exports.normal_tail import tail_coefficients
from betahat.models.exports.onnx_graph import Tensor
from betahat.models.fitted import FittedModel


def _probit(linear: Tensor) -> Tensor:
    z = abs(linear) / math.sqrt(2)
    t = 2 / (z + 2)
    tail = t * ((t * 2 - 1).polynomial(tail_coefficients()) - z * z).exp() / 2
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

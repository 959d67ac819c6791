"""The normal distribution's tail from arithmetic and `exp` alone, for the probit link.

SQLite and DuckDB have no error function, and ONNX Runtime's is float32 only. With z = |x| / sqrt(2) and
t = 2 / (z + 2), the smooth function log(erfc(z) / t) + z^2 is nearly a polynomial P in 2t - 1. The chance of a value
below -|x| is then t exp(P(2t - 1) - z^2) / 2, to eleven digits however small it is.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

DEGREE = 24


def _smooth_part(centred: Any) -> Any:
    t = (centred + 1) / 2
    return np.log(special.erfcx(2 / t - 2) / t)


def tail_coefficients() -> list[float]:
    """Those of P, highest power first."""
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(_smooth_part, DEGREE))[::-1].tolist()

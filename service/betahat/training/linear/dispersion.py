"""Pearson's estimate of how much more the rows vary than their family's variance says."""

import numpy as np
from scipy import special

from betahat.errors import Notice
from betahat.families import Family, Poisson
from betahat.metrics.scored import ratio
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem

# Poisson counts are overdispersed past this, unless chance gives as much this often.
OVERDISPERSED, BY_CHANCE = 1.25, 0.001


def _pearson(chunk: Chunk, family: Family, segments: tuple[int, ...], coefficients: np.ndarray) -> np.ndarray:
    rows = chunk.within(segments)
    linear = rows.linear_predictors(coefficients)
    information = np.maximum(family.information(linear, rows.y)[0], np.finfo(float).tiny)
    slopes = family.losses_and_slopes(linear[None], rows.y)[1][0, 0]
    return np.array(rows.weigh(slopes**2 / information).sum())


def dispersion_of(problem: TrainingProblem, coefficients: np.ndarray, df: float) -> tuple[float, list[Notice]]:
    """The dispersion behind the standard errors of the fit with these raw coefficients, and any warning."""
    family = problem.family
    # Robust errors allow for any overdispersion.
    relies_on_poisson = isinstance(family, Poisson) and problem.rows.errors == "classical"
    if not family.estimates_dispersion and not relies_on_poisson:
        return 1.0, []
    pearson = float(problem.passes.run(_pearson, family, problem.full_fit.split.train, coefficients))
    dispersion = ratio(pearson, df)
    if family.estimates_dispersion:
        return dispersion, []
    if not (dispersion > OVERDISPERSED and special.chdtrc(df, pearson) < BY_CHANCE):
        return 1.0, []
    message = (
        f"The counts vary {dispersion:.3g} times as much as Poisson counts do, so classical standard errors are too "
        "small. Use the `family` `negative_binomial` or `quasipoisson`, or robust `errors`."
    )
    return 1.0, [Notice(code="overdispersion", message=message)]

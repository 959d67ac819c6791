"""Ridge regression at any penalty from one eigendecomposition, and the penalty of greatest evidence."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

# The shape and rate of both precisions' Gamma priors, as in scikit-learn.
VAGUE = 1e-6
STRIDE = 0.5


class Spectrum(NamedTuple):
    """X'X as its eigenvalues and eigenvectors (columns), with X'y along each of those.

    The vectors also make the penalty diagonal, with `penalties` on that diagonal.
    """

    values: np.ndarray
    vectors: np.ndarray
    xy: np.ndarray
    penalties: np.ndarray | float = 1.0

    def shrinkage(self, alphas: np.ndarray) -> np.ndarray:
        """The eigenvalues of the inverse of X'X + alpha I: shape (alphas, directions)."""
        return 1 / (self.values + alphas[:, None] * self.penalties)

    def ridge(self, alphas: np.ndarray) -> np.ndarray:
        """The minimisers of RSS + alpha |w|^2: shape (alphas, terms)."""
        return (self.shrinkage(alphas) * self.xy) @ self.vectors.T

    def degrees_of_freedom(self, alphas: np.ndarray) -> np.ndarray:
        """The trace of the hat matrix."""
        return self.shrinkage(alphas) @ self.values


def weighted_spectrum(gram: np.ndarray, xy: np.ndarray, factors: np.ndarray) -> Spectrum:
    """For the penalty sum(factors * w^2), in which a factor may be 0.

    With D the diagonal of the factors, the generalised eigenvectors of X'X and X'X + s D make both X'X and D diagonal.
    """
    scale = gram.diagonal().mean() / (factors.mean() or 1)
    # The slight ridge keeps the matrix definite when unpenalised terms are collinear.
    steadied = scale * factors + 1e-12 * gram.diagonal()
    values, vectors = eigh(gram, gram + np.diag(steadied))
    penalties = np.einsum("ij,i,ij->j", vectors, factors, vectors)
    values = np.maximum(values, 1e-12)
    return Spectrum(values, vectors, xy @ vectors, penalties)


def row_spectrum(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero eigenvalues, and their vectors, of the rows' inner products. `columns` is (terms, rows)."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    real = values > values[-1] * len(values) * np.finfo(float).eps
    return values[real], vectors[:, real]


class Precisions(NamedTuple):
    noise: float
    weight: float


def greatest_evidence(spectrum: Spectrum, yy: float, rows: float) -> Precisions:
    """The precisions of the noise and of the coefficients that maximise the evidence (MacKay, 1992)."""
    values, xy = spectrum.values, spectrum.xy
    # In small units a prior of a fixed rate would be anything but vague.
    rate = VAGUE * min(1.0, yy / rows) or VAGUE

    def updated(log_alpha: float) -> Precisions:
        shrinkage = 1 / (values + np.exp(log_alpha))
        w, df = shrinkage * xy, shrinkage @ values
        rss = max(yy - w @ (2 * xy - values * w), 0.0)
        noise = (max(rows - df, 0) + 2 * VAGUE) / (rss + 2 * rate)
        return Precisions(float(noise), float((df + 2 * VAGUE) / (w @ w + 2 * rate)))

    def rises(log_alpha: float) -> bool:
        noise, weight = updated(log_alpha)
        return bool(np.log(weight) - np.log(noise) > log_alpha)

    # MacKay's update depends only on alpha, the ratio of the precisions, and can creep for ever. So walk
    # the way it points, until it turns; the priors ensure that it does. Then bisect. The start is a light penalty, as
    # a heavy one lies near a second maximum, at which the prior alone holds every coefficient at zero.
    near = float(np.log(values.sum() / rows / max(len(values), 1) or 1.0))
    upward = rises(near)
    step = STRIDE if upward else -STRIDE
    while abs(step) > 1e-13:
        if rises(near + step) == upward:
            near += step
        else:
            step /= 2
    return updated(near)

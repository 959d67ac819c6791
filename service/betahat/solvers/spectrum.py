"""Ridge regression at any penalty from one eigendecomposition, and the penalty of greatest evidence."""

from typing import NamedTuple

import numpy as np

# The shape and rate of both precisions' Gamma priors, as in scikit-learn.
VAGUE = 1e-6
STRIDE = 0.5


class Spectrum(NamedTuple):
    """X'X as its eigenvalues and eigenvectors (columns), with X'y along each of those."""

    values: np.ndarray
    vectors: np.ndarray
    xy: np.ndarray

    def shrinkage(self, alphas: np.ndarray) -> np.ndarray:
        """The eigenvalues of the inverse of X'X + alpha I: shape (alphas, directions)."""
        return 1 / (self.values + alphas[:, None])

    def ridge(self, alphas: np.ndarray) -> np.ndarray:
        """The minimisers of RSS + alpha |w|^2: shape (alphas, terms)."""
        return (self.shrinkage(alphas) * self.xy) @ self.vectors.T

    def degrees_of_freedom(self, alphas: np.ndarray) -> np.ndarray:
        """The trace of the hat matrix."""
        return self.shrinkage(alphas) @ self.values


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
    values, _, xy = spectrum

    def updated(log_alpha: float) -> Precisions:
        shrinkage = 1 / (values + np.exp(log_alpha))
        w, df = shrinkage * xy, shrinkage @ values
        rss = max(yy - w @ (2 * xy - values * w), 0.0)
        noise = (max(rows - df, 0) + 2 * VAGUE) / (rss + 2 * VAGUE)
        return Precisions(float(noise), float((df + 2 * VAGUE) / (w @ w + 2 * VAGUE)))

    def rises(log_alpha: float) -> bool:
        noise, weight = updated(log_alpha)
        return bool(np.log(weight) - np.log(noise) > log_alpha)

    # MacKay's update depends only on alpha, the ratio of the precisions, and can creep for ever. So walk
    # from scikit-learn's start the way it points, until it turns; the priors ensure that it does. Then bisect.
    near = np.log(yy / rows + np.finfo(float).eps)
    upward = rises(near)
    step = STRIDE if upward else -STRIDE
    while abs(step) > 1e-13:
        if rises(near + step) == upward:
            near += step
        else:
            step /= 2
    return updated(near)

"""Firth's (1993) correction of logistic regression: the likelihood times the root of the information's determinant.

Its maximum is finite even where the classes are separated, and is less biased in small samples. With h the rows'
leverages and p their probabilities, the correction adds sum(h (p - 1/2) x) to the gradient of the loss.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.solvers.factor import not_converged
from betahat.solvers.newton import EXACT, Fitting, Point, minimise
from betahat.solvers.penalty import Penalty
from betahat.training.design.chunks import Chunk
from betahat.training.linear.likelihood import FoldObjective, Likelihood

# The Hessian leaves out how the leverages move, which BFGS learns over this many steps.
STEPS_A_HESSIAN = 6
# With nearly as many terms as rows, rounding in the determinant can hide a gradient this small.
LEAST_VISIBLE_GRADIENT = 1e-6


def firth_maximum(objective: FoldObjective, start: Point) -> Fitting[Point]:
    point = yield from minimise(objective, start, Penalty.none(len(start.w)), EXACT, STEPS_A_HESSIAN)
    if not point.converged and not (abs(point.gradient) <= LEAST_VISIBLE_GRADIENT * objective.sizes).all():
        raise not_converged("Firth fit")
    return point


def _leverages(chunk: Chunk, coefficients: np.ndarray, root: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's leverage and its probability. `root` is that of the inverse Hessian of the mean loss."""
    probabilities = special.expit(chunk.linear_predictors(coefficients)[0])
    if chunk.x.coded is None:
        squares = np.concatenate([(rows.x.times(root) ** 2).sum(axis=0) for rows in chunk.pieces(len(root))])
    else:
        squares = chunk.x.quadratic(root.T @ root)
    return chunk.weigh(shares[chunk.segments] * probabilities * (1 - probabilities) * squares), probabilities


def _added_gradient(chunk: Chunk, coefficients: np.ndarray, root: np.ndarray, shares: np.ndarray) -> np.ndarray:
    leverages, probabilities = _leverages(chunk, coefficients, root, shares)
    return chunk.x.sums((leverages * (probabilities - 0.5))[None])


def _added_curvature(chunk: Chunk, coefficients: np.ndarray, root: np.ndarray, shares: np.ndarray) -> np.ndarray:
    leverages, probabilities = _leverages(chunk, coefficients, root, shares)
    return chunk.x.cross(leverages * probabilities * (1 - probabilities))


class FirthLikelihood(Likelihood):
    def _information_root(self, objective: FoldObjective, hessian: np.ndarray) -> tuple[np.ndarray, float]:
        """The root of the Hessian's inverse for the raw terms, and the logarithm of its determinant's root."""
        upper, failed = lapack.dpotrf(hessian)
        if failed or not len(hessian):
            return np.zeros((1, objective.free.shape[1])), -np.inf if failed else 0.0
        return (objective.maps[0] @ lapack.dtrtri(upper)[0]).T, float(np.log(upper.diagonal()).sum())

    def evaluate(self, requests: Sequence[tuple[FoldObjective, np.ndarray]]) -> list[tuple[float, np.ndarray]]:
        corrected = []
        for (objective, w), (loss, gradient) in zip(requests, super().evaluate(requests), strict=True):
            root, log_root_determinant = self._information_root(objective, super().hessian(objective, w))
            added = self.passes.run(_added_gradient, objective.to_raw(w), root, self.shares(objective))
            weight = objective.membership @ self.segment_weights
            corrected.append((loss - log_root_determinant / weight, gradient + objective.from_raw(added) / weight))
        return corrected

    def hessian(self, objective: FoldObjective, w: np.ndarray, expected: bool = False) -> np.ndarray:
        """To steer by, it takes the leverages as fixed. The `expected` information has no correction."""
        hessian = super().hessian(objective, w)
        if expected:
            return hessian
        root, _ = self._information_root(objective, hessian)
        added = self.passes.run(_added_curvature, objective.to_raw(w), root, self.shares(objective))
        [to_raw] = objective.maps
        return hessian + to_raw.T @ (to_raw.T @ added).T / (objective.membership @ self.segment_weights)

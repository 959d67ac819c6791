"""The part of a sandwich that belongs to an absorbed category.

Its inverse information is R'R + D^-1, for D the levels' diagonal block. So beside R's few sources of error each level
has one of its own, which bears on its coefficient alone. No row is at two levels, so a standard error or an interval
needs that source's variance and its covariances with R's sources, but nothing between two levels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from betahat.models.fitted import LevelUncertainty
from betahat.models.terms import with_averages
from betahat.solvers.bordered import Bordered, outside


class LevelSources(NamedTuple):
    """Arrays have an entry for each of the positions at `span`."""

    span: slice
    # D^-1 in the levels' own units, and 0 where a level has no estimate.
    inverse: np.ndarray
    # Each level's share of the weight.
    shares: np.ndarray

    def inverse_information(self, root: np.ndarray) -> Bordered:
        """All but the entries between two levels, from R in the shape (sources, positions)."""
        others, levels = root[:, outside(self.span, root.shape[1])], root[:, self.span]
        of_levels = self.inverse + np.einsum("ij,ij->j", levels, levels)
        return Bordered(self.span, of_levels, others.T @ levels, others.T @ others)


class LevelMeat(NamedTuple):
    """What each level's own source adds to the error of its coefficient."""

    sources: LevelSources
    variances: np.ndarray
    # Shape (R's sources, levels), or None where they are zero.
    covariances: np.ndarray | None = None
    # Clusters make the levels' sources depend on each other. This is then the variance of their weighted mean.
    clustered_mean: float | None = None

    @classmethod
    def of_rows(cls, sources: LevelSources, cross: Bordered, root: np.ndarray) -> tuple[np.ndarray, "LevelMeat"]:
        """The meat of R's sources and of the levels', from the cross-products of the rows' scores."""
        mixed = root @ cross
        levels = cls(sources, cross.of_levels * sources.inverse**2, mixed[:, cross.span] * sources.inverse)
        return mixed @ root.T, levels

    @classmethod
    def of_clusters(cls, sources: LevelSources, scores: sparse.csr_array, with_whitened: np.ndarray) -> "LevelMeat":
        """`scores` is (clusters, levels), and `with_whitened` its products with R's: (levels, sources)."""
        squares = np.bincount(scores.indices, scores.data**2, len(sources.inverse))
        means = scores @ (sources.shares * sources.inverse)
        return cls(sources, squares * sources.inverse**2, with_whitened.T * sources.inverse, float(means @ means))

    def scaled(self, factor: float) -> "LevelMeat":
        parts = (None if part is None else factor * part for part in self[1:])
        return LevelMeat(self.sources, *parts)  # type: ignore[arg-type]

    def added_variances(self, bread: np.ndarray) -> np.ndarray:
        if self.covariances is None:
            return self.variances
        return self.variances + 2 * np.einsum("ij,ij->j", self.covariances, bread[:, self.sources.span])

    def stored(self, category: int, levels: int) -> LevelUncertainty:
        """As the model keeps it, for a `category` that has so many `levels` and then perhaps one for missing values."""

        def by_code(by_slot: np.ndarray) -> np.ndarray:
            table = np.zeros((*by_slot.shape[:-1], levels + 2))
            table[..., np.r_[:levels, -1][: by_slot.shape[-1]]] = by_slot
            return table

        shares, is_clustered = by_code(self.sources.shares), self.clustered_mean is not None
        of_mean = self.sources.shares**2 @ self.variances if self.clustered_mean is None else self.clustered_mean
        variances = np.where(shares > 0, by_code(self.variances), of_mean)
        covariances = None if self.covariances is None else with_averages(by_code(self.covariances), shares)
        return LevelUncertainty(category, by_code(self.sources.inverse), variances, covariances, is_clustered)

"""The preprocessing that one split learns from its own training rows: baselines, centres and scales."""

from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.models.terms import categories_of
from betahat.solvers.bordered import in_basis, outside
from betahat.training.design.imputation import CANCELLED, Imputation
from betahat.training.design.moments import Moments
from betahat.training.rows.partition import Split

# A spread this small beside the mean is rounding in the data.
ROUNDING = 1e-14
# A mean this many typical spreads from the median has been dragged there by an outlier.
OUTLYING_MEAN = 1000
# Up to this size a dense basis is quicker to apply than a sparse one.
MOST_DENSE_TERMS = 128


class Fold:
    """Fits work on centred, scaled terms. `basis` takes their coefficients to those of the raw terms.

    Arrays have an entry for each position of the design. A position that this fold cannot use (a baseline, a constant,
    a level it has no rows for) is false in `usable` and zero in `basis`. Position 0 is the intercept.
    """

    def __init__(
        self,
        split: Split,
        rows: int,
        moments: Moments,
        imputation: Imputation,
        squares: np.ndarray,
        *,
        intercept: bool,
        standardize: bool,
        resists_outliers: bool,
    ) -> None:
        """`squares` are the weighted sums of squares of the fold's terms, shifted as the raw terms are.

        In least squares a term must be centred on its mean. A likelihood can give a far outlier no weight at all, and
        then needs the digits that this would lose: if it `resists_outliers`, such a term is centred on its median.
        """
        self.design = design = imputation.design
        self.split = split
        self.rows = rows
        self.moments = moments
        self.imputation = imputation
        self.intercept = intercept
        self.weight = float(moments.sums[0])

        shifted_means, mean_squares = imputation.mixed(moments.sums) / self.weight, squares / self.weight
        self.means = shifted_means + design.shift
        variances = mean_squares - shifted_means**2
        varies = (variances > CANCELLED * mean_squares) & (variances > (ROUNDING * self.means) ** 2)
        self.spreads = np.sqrt(np.where(varies, variances, 0))

        self.baselines = self._find_baselines()
        # Without an intercept a constant column is no longer redundant.
        self.usable = (varies if intercept else squares > 0) & ~self.baselines
        self.usable[len(design.terms) :] = False
        self.usable[0] = intercept

        self.centres = self.means if intercept else np.zeros(design.size)
        # What takes a raw term, which is already shifted, the rest of the way to its centre.
        self._offsets = np.r_[0, -shifted_means[1:]] if intercept else np.zeros(design.size)
        if intercept and resists_outliers:
            spreads = np.where(design.typical_spreads > 0, design.typical_spreads, np.inf)
            dragged = abs(self.means - design.medians) > OUTLYING_MEAN * spreads
            self.centres = np.where(dragged, design.medians, self.means)
            self._offsets = np.where(dragged, design.shift - design.medians, self._offsets)
        if design.absorbed is not None:
            # Centring the levels would fill in their block of the cross-products. The intercept makes up for it.
            self.centres = self.centres.copy()
            self.centres[design.level_span] = self._offsets[design.level_span] = 0
        self.scales = np.ones(design.size)
        if standardize:
            self.scales = np.where(varies, self.spreads, np.where(self.means != 0, abs(self.means), 1))
        # The root mean square of each scaled term.
        self.sizes = (self.spreads if intercept else np.sqrt(mean_squares)) / self.scales
        self.scales[0] = self.sizes[0] = 1

    def _find_baselines(self) -> np.ndarray:
        """The terms in which a category is at its baseline."""
        design = self.design
        baselines = np.zeros(design.size, bool)
        for group in design.groups_with_levels:
            grid = np.zeros(design.widths_of(group), bool)
            for axis, category in enumerate(categories_of(group, design.variables)):
                if category not in design.every_level.get(group, ()):
                    np.moveaxis(grid, axis, 0)[self.imputation.baseline_of(category)] = True
            baselines[design.positions([group])] = grid.ravel()
        return baselines

    @cached_property
    def terms(self) -> np.ndarray:
        """The usable positions but the intercept's."""
        return np.flatnonzero(self.usable[1:]) + 1

    @property
    def intercepts(self) -> int:
        """The number of intercepts of each linear predictor: 1 or 0."""
        return int(self.intercept)

    def with_intercept(self, positions: np.ndarray) -> np.ndarray:
        return np.r_[0, positions].astype(int) if self.intercept else positions

    @cached_property
    def basis(self) -> np.ndarray | sparse.csr_array:
        """Shape (raw terms, scaled terms)."""
        size, mixing = self.design.size, self.imputation.mixing
        factors = np.where(self.usable, 1 / self.scales, 0)
        if size <= MOST_DENSE_TERMS and self.design.absorbed is None:
            dense = np.eye(size) if mixing is None else mixing.toarray()
            dense[0] += self._offsets
            return dense * factors
        offsets = sparse.csr_array((self._offsets, (np.zeros(size, int), np.arange(size))), (size, size))
        mixing = sparse.eye_array(size, format="csr") if mixing is None else mixing
        return sparse.csr_array((mixing + offsets) @ sparse.diags_array(factors))

    def to_raw(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of the scaled terms, along the last axis, as those of the raw terms."""
        flat, span = coefficients.reshape(-1, self.design.size), self.design.level_span
        if self.design.absorbed is None:
            return (self.basis @ flat.T).T.reshape(coefficients.shape)
        others = outside(span, self.design.size)
        raw = flat * np.where(self.usable, 1 / self.scales, 0)
        raw[:, others] = (self.basis[others][:, others] @ flat[:, others].T).T
        self.imputation.average_unseen(raw)
        return raw.reshape(coefficients.shape)

    def unscaled(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of the scaled terms, along the last axis, as those of the terms in their own units."""
        estimates = coefficients / self.scales
        estimates[..., 0] -= estimates[..., 1:] @ self.centres[1:]
        return estimates

    def scaled_cross(self, raw: np.ndarray) -> np.ndarray:
        """Cross-products of the raw terms as those of the scaled ones."""
        return in_basis(raw, self.basis)

"""The preprocessing that one split learns from its own training rows: fills, baselines, centres and scales."""

from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from betahat.errors import Invalid, quote
from betahat.models.terms import Factor, categories_of, name_of
from betahat.models.variables import MISSING
from betahat.training.design.design import Design
from betahat.training.design.moments import Moments
from betahat.training.rows.splits import Split

# A spread this small beside the mean is rounding in the data.
ROUNDING = 1e-14
# A variance this small beside the sum of squares it was subtracted from is rounding in the sums.
CANCELLED = 1e-13
# Up to this size a dense basis is quicker to apply than a sparse one.
MOST_DENSE_TERMS = 128


class Fold:
    """Fits work on centred, scaled terms. `basis` takes their coefficients to those of the raw terms.

    Both have the design's positions. A position that this fold cannot use (a baseline, a constant, a
    level it has not seen) is false in `usable` and zero in `basis`. Position 0 is the intercept.
    """

    def __init__(self, design: Design, split: Split, rows: int, moments: Moments, intercept: bool) -> None:
        self.design = design
        self.split = split
        self.rows = rows
        self.moments = moments
        self.intercept = intercept
        self.weight = float(moments.sums[0])
        if not np.isfinite(moments.squares).all() or not np.isfinite(moments.target_squares):
            worst = min(int(np.argmin(np.isfinite(moments.squares))), len(design.terms) - 1)
            what = quote(name_of(design.terms[worst], design.inputs)) if worst else "the target or the weights"
            raise Invalid("values_too_large", f"The squares of {what} overflow. Use larger units.")
        self.level_shares = {
            index: moments.sums[design.spans[(Factor(index),)]] / self.weight for index in design.categories
        }
        self.fills = self._means_where_present()
        self.mixing = self._mixing()

    def _means_where_present(self) -> dict[int, float]:
        design, sums, fills = self.design, self.moments.sums, {}
        for index in design.numbers if design.has_gaps else ():
            if design.inputs[index].gaps:
                position = design.spans[(Factor(index),)].start
                present = self.weight - sums[design.spans[(Factor(index, level=MISSING),)].start]
                beyond_fill = sums[position] - self.weight * (design.fills[index] - design.shift[position])
                seen = present > CANCELLED * self.weight
                fills[index] = design.fills[index] + (beyond_fill / present if seen else 0.0)
        return fills

    def _mixing(self) -> sparse.csr_array | None:
        """Raw terms by this fold's terms, or None where they are the same."""
        design = self.design
        unseen = {index for index, shares in self.level_shares.items() if not shares.all()}
        if not unseen and not self.fills:
            return None
        every = np.arange(design.size)
        entries = [(every, every, np.ones(design.size))]
        for group in design.families:
            if not any(factor.input in unseen or factor.input in self.fills for factor in group):
                continue
            levels = [self._unseen_as_average(index) for index in categories_of(group, design.inputs)]
            rows, columns, values = reduce(_kronecker, levels, _ONE)[1:]
            for variant in design.gap_variants(group):
                # An imputed power is the raw one plus, in the gaps, the difference between the two fills.
                swapped = [f for f, v in zip(group, variant, strict=True) if f != v]
                size = np.prod([self.fills[i] ** power - design.fills[i] ** power for i, power, _ in swapped])
                added = values * size if swapped else values - (rows == columns)
                entries.append((rows + design.spans[variant].start, columns + design.spans[group].start, added))
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), (design.size, design.size))

    def _unseen_as_average(self, index: int) -> "Entries":
        shares = self.level_shares[index]
        seen, unseen = np.flatnonzero(shares), np.flatnonzero(shares == 0)
        rows = np.r_[seen, np.repeat(unseen, len(seen))]
        columns = np.r_[seen, np.tile(seen, len(unseen))]
        return len(shares), rows, columns, np.r_[np.ones(len(seen)), np.tile(shares[seen], len(unseen))]

    def saw_gaps(self, index: int) -> bool:
        """Whether that input has gaps in this fold's rows."""
        if not self.design.inputs[index].gaps:
            return False
        if index in self.level_shares:
            return bool(self.level_shares[index][MISSING])
        return bool(self.moments.sums[self.design.spans[(Factor(index, level=MISSING),)].start])

    def mixed(self, raw: np.ndarray) -> np.ndarray:
        """Values of the raw terms, along the first axis, as values of this fold's."""
        return raw if self.mixing is None else self.mixing.T @ raw

    def set_scales(self, squares: np.ndarray, standardize: bool) -> None:
        """`squares` are the weighted sums of squares of this fold's terms, shifted like the raw ones."""
        design = self.design
        shifted_means = self.mixed(self.moments.sums) / self.weight
        self.means = shifted_means + design.shift
        variances = squares / self.weight - shifted_means**2
        varies = (variances > CANCELLED * squares / self.weight) & (variances > (ROUNDING * self.means) ** 2)
        self.spreads = np.sqrt(np.where(varies, variances, 0))
        # Without an intercept a constant column is no longer redundant.
        self.usable = (varies if self.intercept else squares > 0) & ~self.baselines
        self.usable[len(design.terms) :] = False
        self.usable[0] = self.intercept
        self.centres = self.means if self.intercept else np.zeros(design.size)
        self.scales = np.ones(design.size)
        if standardize:
            self.scales = np.where(varies, self.spreads, np.where(self.means != 0, abs(self.means), 1))
        # The root mean square of each scaled term.
        self.sizes = (self.spreads if self.intercept else np.sqrt(squares / self.weight)) / self.scales
        self.scales[0] = self.sizes[0] = 1
        self._offsets = -shifted_means * self.intercept
        self._offsets[0] = 0

    @cached_property
    def baselines(self) -> np.ndarray:
        design = self.design
        found = np.zeros(design.size, bool)
        for group in design.with_levels:
            categories = categories_of(group, design.inputs)
            grid = np.zeros([design.inputs[index].width for index in categories], bool)
            for axis, index in enumerate(categories):
                np.moveaxis(grid, axis, 0)[np.argmax(self.level_shares[index] > 0)] = True
            found[design.spans[group]] = grid.ravel()
        return found

    @cached_property
    def terms(self) -> np.ndarray:
        """The usable positions but the intercept's."""
        return np.flatnonzero(self.usable[1:]) + 1

    @cached_property
    def basis(self) -> np.ndarray | sparse.csr_array:
        size, factors = self.design.size, self.usable / self.scales
        if size <= MOST_DENSE_TERMS:
            dense = np.eye(size) if self.mixing is None else self.mixing.toarray()
            dense[0] += self._offsets
            return dense * factors
        every = np.arange(size)
        offsets = sparse.csr_array((self._offsets, (np.zeros(size, int), every)), (size, size))
        mixing = sparse.eye_array(size, format="csr") if self.mixing is None else self.mixing
        return sparse.csr_array((mixing + offsets) @ sparse.diags_array(factors))

    def to_raw(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients along the last axis, for the raw terms."""
        return (self.basis @ coefficients.reshape(-1, self.design.size).T).T.reshape(coefficients.shape)

    def in_original_units(self, coefficients: np.ndarray) -> np.ndarray:
        estimates = coefficients / self.scales
        estimates[..., 0] -= estimates[..., 1:] @ self.centres[1:]
        return estimates

    def scaled_cross(self, raw: np.ndarray) -> np.ndarray:
        """Cross-products of the raw terms as those of the scaled ones."""
        return self.basis.T @ (self.basis.T @ raw).T


# A square sparse matrix: its size, then the rows, columns and values of its entries.
Entries = tuple[int, np.ndarray, np.ndarray, np.ndarray]
_ONE: Entries = (1, np.zeros(1, int), np.zeros(1, int), np.ones(1))


def _kronecker(left: Entries, right: Entries) -> Entries:
    rows, columns = (np.add.outer(left[axis] * right[0], right[axis]).ravel() for axis in (1, 2))
    return left[0] * right[0], rows, columns, np.outer(left[3], right[3]).ravel()

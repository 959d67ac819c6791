"""What one fold puts in place of missing numbers and of levels it has no rows for, as a linear map of the raw terms."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from betahat.models.terms import Factor, TermGroup, categories_of
from betahat.models.variables import MISSING
from betahat.solvers.bordered import in_basis
from betahat.training.design.design import Design

# A sum this small beside what it was subtracted from is rounding.
CANCELLED = 1e-13


class Entries(NamedTuple):
    """A square sparse matrix. SciPy's own types take far longer to build than such small ones take to use."""

    size: int
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def _kronecker(left: Entries, right: Entries) -> Entries:
    rows = np.add.outer(left.rows * right.size, right.rows).ravel()
    columns = np.add.outer(left.columns * right.size, right.columns).ravel()
    return Entries(left.size * right.size, rows, columns, np.outer(left.values, right.values).ravel())


def _identity(size: int) -> Entries:
    return Entries(size, np.arange(size), np.arange(size), np.ones(size))


def _averaging(shares: np.ndarray) -> Entries:
    """The matrix A of `Imputation._mixing`, from each level's share of the weight."""
    seen, unseen = np.flatnonzero(shares), np.flatnonzero(shares == 0)
    rows = np.r_[seen, np.repeat(unseen, len(seen))]
    columns = np.r_[seen, np.tile(seen, len(unseen))]
    return Entries(len(shares), rows, columns, np.r_[np.ones(len(seen)), np.tile(shares[seen], len(unseen))])


class Imputation:
    """It is learnt from `sums`, the weighted sums of the raw terms over the fold's training rows."""

    def __init__(self, design: Design, sums: np.ndarray) -> None:
        self.design = design
        self._sums = sums
        layout = design.layout
        self.level_shares = {index: sums[design.positions([(Factor(index),)])] / sums[0] for index in layout.categories}
        imputed = [index for index in layout.numbers if design.variables[index].nullable]
        self.fills = {index: self._mean_where_present(index) for index in imputed}
        # Shape (raw terms, the fold's terms), or None where the two are the same.
        self.mixing = self._mixing()

    def _missing_weight(self, index: int) -> float:
        return self._sums[self.design.position_of(Factor(index, level=MISSING))]

    def _mean_where_present(self, index: int) -> float:
        design, weight = self.design, self._sums[0]
        position, raw_fill = design.position_of(Factor(index)), design.raw_fill(index)
        present = weight - self._missing_weight(index)
        beyond_fill = self._sums[position] - weight * (raw_fill - design.shift[position])
        return raw_fill + (beyond_fill / present if present > CANCELLED * weight else 0.0)

    def baseline_of(self, index: int) -> int:
        """The level that a category's effects are measured from: the one asked for, else the first that has rows."""
        asked, shares = self.design.variables[index].baseline, self.level_shares[index]
        return asked if asked is not None and shares[asked] > 0 else int(np.argmax(shares > 0))

    def saw_missing(self, index: int) -> bool:
        """Whether that variable has a missing value in the fold's rows."""
        if not self.design.variables[index].nullable:
            return False
        return bool(self.level_shares[index][MISSING] if index in self.level_shares else self._missing_weight(index))

    def mixed(self, raw: np.ndarray) -> np.ndarray:
        """Values of the raw terms, along the first axis, as values of the fold's terms."""
        return raw if self.mixing is None else self.mixing.T @ raw

    def mixed_cross(self, raw: Any) -> Any:
        """Cross-products of the raw terms over the fold's rows, as those of the fold's terms."""
        return raw if self.mixing is None else in_basis(raw, self.mixing)

    def average_unseen(self, coefficients: np.ndarray) -> None:
        """Give each absorbed level that has no rows the mean of the others' raw coefficients, along the last axis."""
        if self.design.absorbed is not None and not (shares := self.level_shares[self.design.absorbed]).all():
            at_levels = coefficients[..., self.design.level_span]
            at_levels[..., shares == 0] = (at_levels @ shares)[..., None]

    def _mixing(self) -> sparse.csr_array | None:
        """The matrix M for which a row's terms in this fold are its raw terms times M.

        Numbers: let m be 1 where x is missing. The raw x holds the design's fill f there, and the fold wants its own
        mean g. So the fold's x^p is the raw x^p plus (g^p - f^p) m. A product of such factors expands into one summand
        for each subset of them that is replaced by its m, and each summand is a raw term: one of the missing variants.

        Categories: a row at a level that the fold has no rows for counts as each other level k, in its share s_k. So
        the fold's indicators are the raw ones times A, where A is the identity at seen levels and has the row s at each
        unseen one. The indicators of several categories multiply, so their A's combine as a Kronecker product.

        The block of M from a variant to its group is therefore that product of A's, times the (g^p - f^p) of each
        replaced factor. An absorbed category's A would be too large, so `average_unseen` stands in for it.
        """
        design = self.design
        changed = {*self.fills, *(index for index, shares in self.level_shares.items() if not shares.all())}
        changed.discard(design.absorbed)
        if not changed:
            return None
        affected = [group for group in design.groups if any(factor.variable in changed for factor in group)]
        unaffected = np.delete(np.arange(design.size), design.positions(affected))
        blocks = [(unaffected, unaffected, np.ones(len(unaffected)))]
        for group in affected:
            by_category = [_averaging(self.level_shares[index]) for index in categories_of(group, design.variables)]
            _, rows, columns, values = reduce(_kronecker, by_category, _identity(1))
            for variant in design.missing_variants(group):
                placed = rows + design.spans[variant].start, columns + design.spans[group].start
                blocks.append((*placed, values * self._change_of_fills(group, variant)))
        rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
        return sparse.csr_array((values, (rows, columns)), (design.size, design.size))

    def _change_of_fills(self, group: TermGroup, variant: TermGroup) -> float:
        change = 1.0
        for factor, replacement in zip(group, variant, strict=True):
            if factor != replacement:
                raw_fill = self.design.raw_fill(factor.variable)
                change *= self.fills[factor.variable] ** factor.power - raw_fill**factor.power
        return change

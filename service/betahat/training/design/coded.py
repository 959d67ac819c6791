"""Terms that are counted by their codes: in each row, one term of each group is not zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import isqrt, prod

import numpy as np
from scipy import sparse

# A table of two packs' cells must stay in the processor's cache, and cost less to clear than the rows do to count.
MOST_CELLS, ROWS_A_TABLE_ENTRY = 256, 4
# With many groups, packs are kept so small that all their cells are about this many.
MOST_CELLS_IN_ALL = 4096


class Packing:
    """Small groups of dummies are coded together, by the cell of their cross-table that a row is in.

    Work on a row grows with the packs, and for cross-products with their square: six groups in three packs take a
    quarter of the time. Groups are packed in the order given, and only the first `packable` are, which are dummies.
    """

    def __init__(self, widths: Sequence[int], packable: int, rows: int) -> None:
        most_cells = min(MOST_CELLS, isqrt(rows // ROWS_A_TABLE_ENTRY), MOST_CELLS_IN_ALL // len(widths))
        self.widths = widths
        self.has_only_dummies = packable == len(widths)
        self.packs: list[list[int]] = []
        for group, width in enumerate(widths):
            if 0 < group < packable and width * self._cells_of(self.packs[-1]) <= most_cells:
                self.packs[-1].append(group)
            else:
                self.packs.append([group])
        self.cell_starts = [0, *accumulate(map(self._cells_of, self.packs))]
        self.term_starts = [0, *accumulate(widths)]
        self.cells, self.terms = self.cell_starts[-1], self.term_starts[-1]
        # For each pack, the terms that each of its cells stands for: shape (groups of the pack, cells).
        self.terms_of_cells = [
            np.indices([widths[group] for group in pack]).reshape(len(pack), -1)
            + np.array([self.term_starts[group] for group in pack])[:, None]
            for pack in self.packs
        ]
        terms = np.concatenate([of_pack.T.ravel() for of_pack in self.terms_of_cells])
        counts = np.repeat(list(map(len, self.packs)), np.diff(self.cell_starts))
        # Shape (cells, terms), and its transpose.
        self.to_cells = sparse.csr_array((np.ones(len(terms)), terms, np.r_[0, counts.cumsum()]))
        self.to_terms = self.to_cells.T

    def _cells_of(self, pack: list[int]) -> int:
        return prod(self.widths[group] for group in pack)

    @cached_property
    def pairs_within_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """For every two terms of one cell, that cell and their flat place in a matrix of terms by terms."""
        cells, places = [], []
        for start, terms in zip(self.cell_starts, self.terms_of_cells, strict=False):
            cells.append(np.tile(start + np.arange(terms.shape[1]), len(terms) ** 2))
            places.append((terms[:, None] * self.terms + terms).ravel())
        return np.concatenate(cells), np.concatenate(places)

    @cached_property
    def summing(self) -> list[np.ndarray | None]:
        """For each pack of several groups, the matrix that sums its cells to its terms."""
        return [
            None if len(pack) == 1 else self.to_cells[start:stop, self.terms_of(pack)].T.toarray()
            for pack, start, stop in zip(self.packs, self.cell_starts, self.cell_starts[1:], strict=False)
        ]

    def terms_of(self, pack: list[int]) -> slice:
        return slice(self.term_starts[pack[0]], self.term_starts[pack[-1] + 1])

    def code(self, slots: Sequence[np.ndarray], values: Sequence[np.ndarray | float]) -> "CodedTerms":
        """From each group's slot and value in each row."""
        rows, packs = len(slots[0]), len(self.packs)
        entries, cells = np.ones((rows, packs)), np.empty((rows, packs), np.int32)
        for place, (first, *others) in enumerate(self.packs):
            cell = slots[first].astype(np.int32, copy=False)
            for group in others:
                cell = cell * self.widths[group] + slots[group]
            np.add(cell, self.cell_starts[place], out=cells[:, place], casting="unsafe")
            if isinstance(values[first], np.ndarray):
                entries[:, place] = values[first]
        row_starts = np.arange(0, cells.size + 1, packs, dtype=np.int32)
        return CodedTerms(self, sparse.csr_array((entries.ravel(), cells.ravel(), row_starts), (rows, self.cells)))


@dataclass(frozen=True)
class CodedTerms:
    """`by_row` is rows by cells, with one entry in each row for each pack."""

    packing: Packing
    by_row: sparse.csr_array

    @cached_property
    def _by_cell(self) -> sparse.csc_array:
        return self.by_row.T

    @property
    def heap_bytes(self) -> int:
        return self.by_row.data.nbytes + self.by_row.indices.nbytes

    def take(self, rows: np.ndarray | slice) -> "CodedTerms":
        return CodedTerms(self.packing, self.by_row[rows])

    def followed_by(self, others: Sequence["CodedTerms"]) -> "CodedTerms":
        return CodedTerms(self.packing, sparse.vstack([part.by_row for part in [self, *others]], "csr"))

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """From the shape (fits, terms) to (fits, rows)."""
        return (self.by_row @ (self.packing.to_cells @ coefficients.T)).T

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """From weights in the shape (sets, rows) to each term's weighted sum: (sets, terms)."""
        # A product of several sets first transposes them, which repays only where there are more packs to add them to.
        if len(self.packing.packs) == 1 or len(weights) <= 2:
            by_cell = np.array([self._by_cell @ of_set for of_set in weights]).reshape(-1, self.packing.cells).T
        else:
            by_cell = self._by_cell @ weights.T
        return (self.packing.to_terms @ by_cell).T

    def squares(self, weights: np.ndarray) -> np.ndarray:
        return self.packing.to_terms @ (weights @ self.by_row.power(2))

    def _by_pack(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value and cell in each pack: both in the shape (packs, rows)."""
        shape = self.by_row.shape[0], len(self.packing.packs)
        return self.by_row.data.reshape(shape).T, self.by_row.indices.reshape(shape).T

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value and term in each group: both in the shape (groups, rows)."""
        packing, (values, cells) = self.packing, self._by_pack()
        tables = zip(packing.terms_of_cells, cells, packing.cell_starts, strict=False)
        terms = np.vstack([table.take(of_pack - start, axis=1) for table, of_pack, start in tables])
        return np.repeat(values, list(map(len, packing.packs)), axis=0), terms

    def cross(self, weights: np.ndarray | None) -> np.ndarray:
        """Weighted cross-products: shape (terms, terms)."""
        packing, (values, cells) = self.packing, self._by_pack()
        cells = cells.astype(np.intp, order="C")
        if packing.has_only_dummies:
            weights = np.ones(len(self.by_row.indptr) - 1) if weights is None else weights
            of_cells, repeated = self._by_cell @ weights, np.tile(weights, (len(packing.packs) - 1, 1))
        else:
            values = np.ascontiguousarray(values)
            weighted = values if weights is None else values * weights
            of_cells = np.bincount(cells.ravel(), (weighted * values).ravel(), packing.cells)
        cell_of_pair, place_of_pair = packing.pairs_within_cells
        within: np.ndarray = np.bincount(place_of_pair, of_cells[cell_of_pair], packing.terms**2)
        within = within.reshape(packing.terms, -1)
        if len(packing.packs) == 1:
            return within
        with_later_cells = np.zeros((packing.terms, packing.cells))
        for place, pack in enumerate(packing.packs[:-1]):
            start, stop = packing.cell_starts[place : place + 2]
            pairs = cells[place + 1 :] + (cells[place] - start) * packing.cells
            products = repeated[place:] if packing.has_only_dummies else values[place + 1 :] * weighted[place]
            table = np.bincount(pairs.ravel(), products.ravel(), (stop - start) * packing.cells)
            table, summing = table.reshape(stop - start, -1), packing.summing[place]
            with_later_cells[packing.terms_of(pack)] = table if summing is None else summing @ table
        cells_are_terms = len(packing.packs) == len(packing.widths)
        between = with_later_cells if cells_are_terms else packing.to_terms @ with_later_cells.T
        within += between
        within += between.T
        return within

    def full(self) -> np.ndarray:
        """Shape (terms, rows)."""
        return (self.by_row @ self.packing.to_cells).T.toarray()

"""Some rows of a design matrix, and the few products that fits need from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from betahat.training.design.coded import CodedTerms

# NumPy holds the interpreter's lock during a product with no more entries than this, however long it takes.
LOCKED_ENTRIES = 500
# OpenBLAS multiplies matrices without repacking them, up to this many multiplications. For a few fits that is quicker,
# as long as a piece keeps this many rows.
UNPACKED_PRODUCT, FEWEST_PIECE_ROWS = 600_000, 256
# With fewer rows, the plainest product is the quickest.
MANY_ROWS = 4096
# Where fewer of the terms than this have a coefficient, as early on a lasso's path, copying those saves time.
SPARSE_SHARE = 0.4
CACHED_VALUES = 1 << 15
# Up to this many terms, BLAS takes longer over one triangle of their cross-products than over the whole.
FEW_TERMS = 12


def _inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`, summed from pieces: so small that BLAS is quick, and so many that other threads can run."""
    rows, entries = left.shape[1], max(len(left) * len(right), 1)
    pieces = LOCKED_ENTRIES // entries + 1
    if len(left) > 1 and entries * FEWEST_PIECE_ROWS <= UNPACKED_PRODUCT:
        pieces = max(pieces, entries * rows // UNPACKED_PRODUCT + 1)
    if pieces == 1 or rows < MANY_ROWS or not len(right):
        return left @ right.T
    cut = rows - rows % pieces
    lefts, rights = (side[:, :cut].reshape(len(side), pieces, -1).swapaxes(0, 1) for side in (left, right))
    return (lefts @ rights.mT).sum(axis=0) + left[:, cut:] @ right[:, cut:].T


def _own_products(terms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weighted inner product of each two terms."""
    if len(terms) <= FEW_TERMS:
        products = _inner_products(terms * (1.0 if weights is None else weights), terms)
        return (products + products.T) / 2
    # With the same array on both sides NumPy computes only one triangle.
    rooted = terms if weights is None else terms * np.sqrt(weights)
    return rooted @ rooted.T


def _columns_at(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`take` first copies a matrix that is a view of a file. A few of its rows at a time, that copy stays in cache."""
    taken, step = np.empty((len(matrix), len(columns)), matrix.dtype), CACHED_VALUES // max(matrix.shape[1], 1) + 1
    for start in range(0, len(matrix), step):
        matrix[start : start + step].take(columns, axis=1, out=taken[start : start + step], mode="clip")
    return taken


def sums_in_cells(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """The sum of the values in each cell of a matrix."""
    if shape[0] * shape[1] <= len(values):
        return sparse.csr_array(np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape))
    row_of_column = np.full(shape[1], -1)
    row_of_column[columns] = rows
    # Where each level lies within one cluster, as is usual, nothing needs sorting.
    if np.array_equal(row_of_column.take(columns), rows):
        present = np.flatnonzero(row_of_column >= 0)
        values, rows, columns = np.bincount(columns, values, shape[1])[present], row_of_column[present], present
    return sparse.csr_array((values, (rows, columns)), shape)


@dataclass(frozen=True)
class Block:
    """A matrix of `size` terms by rows. Term 0 is the constant and is not stored.

    `dense` holds the terms at `dense_positions`. The rest, at `coded_positions`, are counted by their codes.
    """

    size: int
    dense: np.ndarray
    dense_positions: np.ndarray
    coded: CodedTerms | None = None
    coded_positions: np.ndarray | None = None

    @classmethod
    def of(cls, dense: np.ndarray) -> "Block":
        return cls(len(dense) + 1, dense, np.arange(1, len(dense) + 1))

    @property
    def others(self) -> "Block":
        """The terms that are not an absorbed category's."""
        return self

    def followed_by(self, blocks: list[Any]) -> "Block":
        coded = self.coded and self.coded.followed_by([block.coded for block in blocks])
        return replace(self, dense=np.hstack([block.dense for block in [self, *blocks]]), coded=coded)

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    @property
    def heap_bytes(self) -> int:
        """Memory beyond the mapped file."""
        coded = 0 if self.coded is None else self.coded.heap_bytes
        return coded + (self.dense.nbytes if self.dense.flags.writeable else 0)

    def take(self, rows: np.ndarray | slice) -> "Block":
        dense = self.dense[:, rows] if isinstance(rows, slice) else _columns_at(self.dense, rows)
        return replace(self, dense=dense, coded=self.coded and self.coded.take(rows))

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """From coefficients in the shape (fits, size) to their products with the terms: (fits, rows)."""
        of_dense, dense = coefficients[:, self.dense_positions], self.dense
        if self.rows >= MANY_ROWS and len(used := np.flatnonzero(of_dense.any(axis=0))) < SPARSE_SHARE * len(dense):
            of_dense, dense = of_dense[:, used], dense[used]
        result = of_dense @ dense
        result += coefficients[:, :1]
        if self.coded is not None:
            result += self.coded.times(coefficients[:, self.coded_positions])
        return result

    def times_own(self, coefficients: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each row's product with the coefficients of its own group, which come in the shape (size, groups)."""
        result = coefficients[0].take(groups)
        for position, term in zip(self.dense_positions, self.dense, strict=True):
            result += coefficients[position].take(groups) * term
        if self.coded is not None:
            values, terms = self._coded_entries(None)
            result += (coefficients[terms, groups] * values).sum(axis=0)
        return result

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """From weights in the shape (sets, rows) to each term's weighted sum: (sets, size)."""
        result = np.empty((len(weights), self.size))
        result[:, 0] = weights.sum(axis=1)
        result[:, self.dense_positions] = _inner_products(weights, self.dense)
        if self.coded is not None:
            result[:, self.coded_positions] = self.coded.sums(weights)
        return result

    def sums_by(self, groups: np.ndarray, count: int, weights: np.ndarray) -> sparse.csr_array:
        """Each term's weighted sum in each of `count` groups of rows: shape (groups, size)."""
        is_present = np.bincount(groups, minlength=count) > 0
        dense = np.column_stack([sums[is_present] for sums in self._dense_sums_by(groups, count, weights)])
        columns = np.tile(np.r_[0, self.dense_positions].astype(np.int32), len(dense))
        starts = np.r_[0, np.cumsum(is_present)] * dense.shape[1]
        sums = sparse.csr_array((dense.ravel(), columns, starts), (count, self.size))
        if self.coded is None or self.coded_positions is None:
            return sums
        values, terms = self._coded_entries(weights)
        return sums + sums_in_cells(values.ravel(), np.tile(groups, len(terms)), terms.ravel(), sums.shape)

    def full_sums_by(self, groups: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
        """The same with its zeros: shape (size, groups)."""
        if self.coded is None:
            sums: np.ndarray = np.zeros((self.size, count))
        else:
            values, terms = self._coded_entries(weights)
            cells = terms * count + groups
            sums = (
                np.bincount(cells.ravel(), values.ravel(), self.size * count)
                .astype(float, copy=False)
                .reshape(self.size, count)
            )
        for position, of_term in zip(
            [0, *self.dense_positions], self._dense_sums_by(groups, count, weights), strict=True
        ):
            sums[position] = of_term
        return sums

    def _dense_sums_by(self, groups: np.ndarray, count: int, weights: np.ndarray | None) -> Iterator[np.ndarray]:
        """Those of the constant, and then of each dense term."""
        ones = np.ones(self.rows)
        entries = (
            ones if weights is None else weights,
            groups.astype(np.int32, copy=False),
            np.arange(self.rows + 1, dtype=np.int32),
        )
        # Unlike `bincount`, its products neither copy a mapped column nor check the groups again for each term.
        members = sparse.csc_array(entries, (count, self.rows))
        return (members @ term for term in [ones, *self.dense])

    def _coded_entries(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weighted values of coded terms, and their positions: both in the shape (groups, rows)."""
        assert self.coded is not None and self.coded_positions is not None
        values, terms = self.coded.entries()
        return values if weights is None else values * weights, self.coded_positions.take(terms)

    def squares(self, weights: np.ndarray | None) -> np.ndarray:
        """The diagonal of `cross`."""
        result = np.empty(self.size)
        weighted = self.dense if weights is None else self.dense * weights
        result[0] = self.rows if weights is None else weights.sum()
        result[self.dense_positions] = np.einsum("ij,ij->i", self.dense, weighted)
        if self.coded is not None:
            result[self.coded_positions] = self.coded.squares(np.ones(self.rows) if weights is None else weights)
        return result

    def cross(self, weights: np.ndarray | None, sums: np.ndarray | None = None) -> Any:
        """Weighted cross-products of all terms. `sums`, if at hand, are the terms' weighted sums."""
        result = np.empty((self.size, self.size))
        if sums is None:
            sums = self.sums((np.ones(self.rows) if weights is None else weights)[None])[0]
        result[0] = result[:, 0] = sums
        if np.array_equal(self.dense_positions, np.arange(1, self.size)):
            result[1:, 1:] = _own_products(self.dense, weights)
        else:
            result[self.dense_positions[:, None], self.dense_positions] = _own_products(self.dense, weights)
        if self.coded is not None and self.coded_positions is not None:
            mixed = self.coded.sums(self.dense if weights is None else self.dense * weights)
            result[self.dense_positions[:, None], self.coded_positions] = mixed
            result[self.coded_positions[:, None], self.dense_positions] = mixed.T
            result[self.coded_positions[:, None], self.coded_positions] = self.coded.cross(weights)
        return result

    def quadratic(self, form: Any) -> np.ndarray:
        """x' form x for each row x, at a cost that does not grow with the levels."""
        others = np.r_[0, self.dense_positions]
        doubled = form[others] * np.where(np.isin(np.arange(self.size), others), 1, 2)
        halves = self.times(doubled)
        result = halves[0] + (halves[1:] * self.dense).sum(axis=0)
        if self.coded is None:
            return result
        values, terms = self._coded_entries(None)
        for i in range(len(terms)):
            offsets = terms[i] * self.size
            for j in range(i + 1):
                result += form.take(offsets + terms[j]) * values[j] * (values[i] if i == j else 2 * values[i])
        return result

    def full(self) -> np.ndarray:
        """Every term, the constant included: shape (size, rows)."""
        result = np.empty((self.size, self.rows))
        result[0] = 1
        result[self.dense_positions] = self.dense
        if self.coded is not None:
            result[self.coded_positions] = self.coded.full()
        return result

"""Some rows of a design matrix, and the few products that fits need from it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

# NumPy holds the interpreter's lock during a product with no more entries than this, however long it takes.
LOCKED_ENTRIES = 500


def _inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`. A small result is summed from enough pieces that other threads can run meanwhile."""
    rows = left.shape[1]
    pieces = LOCKED_ENTRIES // max(len(left) * len(right), 1) + 1
    if pieces == 1 or rows < 4096 or not len(right):
        return left @ right.T
    cut = rows - rows % pieces
    lefts, rights = (side[:, :cut].reshape(len(side), pieces, -1).swapaxes(0, 1) for side in (left, right))
    return (lefts @ rights.mT).sum(axis=0) + left[:, cut:] @ right[:, cut:].T


@dataclass(frozen=True)
class Block:
    """A matrix of `size` terms by rows. Term 0 is the constant and is not stored.

    `dense` holds the terms at `dense_positions`. The rest, at `coded_positions`, are counted by their codes:
    `coded` is rows by terms, with one entry a row for each group.
    """

    size: int
    dense: np.ndarray
    dense_positions: np.ndarray
    coded: sparse.csr_array | None = None
    coded_positions: np.ndarray | None = None

    @classmethod
    def of(cls, dense: np.ndarray) -> "Block":
        return cls(len(dense) + 1, dense, np.arange(1, len(dense) + 1))

    @classmethod
    def join(cls, blocks: list["Block"]) -> "Block":
        coded = None if blocks[0].coded is None else sparse.vstack([block.coded for block in blocks], "csr")
        return replace(blocks[0], dense=np.hstack([block.dense for block in blocks]), coded=coded)

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    @property
    def heap_bytes(self) -> int:
        """Memory beyond the mapped file."""
        coded = 0 if self.coded is None else self.coded.data.nbytes + self.coded.indices.nbytes
        return coded + (self.dense.nbytes if self.dense.flags.writeable else 0)

    def take(self, rows: np.ndarray | slice) -> "Block":
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1, mode="clip")
        return replace(self, dense=dense, coded=None if self.coded is None else self.coded[rows])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """From coefficients in the shape (fits, size) to their products with the terms: (fits, rows)."""
        result = coefficients[:, self.dense_positions] @ self.dense
        result += coefficients[:, :1]
        if self.coded is not None:
            result += (self.coded @ coefficients[:, self.coded_positions].T).T
        return result

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """From weights in the shape (sets, rows) to each term's weighted sum: (sets, size)."""
        result = np.empty((len(weights), self.size))
        result[:, 0] = weights.sum(axis=1)
        result[:, self.dense_positions] = _inner_products(weights, self.dense)
        if self.coded is not None:
            result[:, self.coded_positions] = weights @ self.coded
        return result

    def sums_by(self, groups: np.ndarray, count: int, weights: np.ndarray) -> sparse.csr_array:
        """Each term's weighted sum in each of `count` groups of rows: shape (groups, size)."""
        present, place = np.unique(groups, return_inverse=True)
        members = sparse.csc_array((weights, place, np.arange(self.rows + 1)), (len(present), self.rows))
        dense = np.column_stack([np.bincount(place, weights, len(present)), members @ self.dense.T])
        parts = [(sparse.coo_array(dense), np.r_[0, self.dense_positions])]
        if self.coded is not None and self.coded_positions is not None:
            parts.append(((members.tocsr() @ self.coded).tocoo(), self.coded_positions))
        entries = [(part.data, present[part.row], positions[part.col]) for part, positions in parts]
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), (count, self.size))

    def squares(self, weights: np.ndarray | None) -> np.ndarray:
        """The diagonal of `cross`."""
        result = np.empty(self.size)
        weighted = self.dense if weights is None else self.dense * weights
        result[0] = self.rows if weights is None else weights.sum()
        result[self.dense_positions] = np.einsum("ij,ij->i", self.dense, weighted)
        if self.coded is not None:
            result[self.coded_positions] = (np.ones(self.rows) if weights is None else weights) @ self.coded.power(2)
        return result

    def cross(self, weights: np.ndarray | None, sums: np.ndarray | None = None) -> np.ndarray:
        """Weighted cross-products of all terms. `sums`, if at hand, are the terms' weighted sums."""
        result = np.empty((self.size, self.size))
        if sums is None:
            sums = self.sums((np.ones(self.rows) if weights is None else weights)[None])[0]
        result[0] = result[:, 0] = sums
        roots = None if weights is None else np.sqrt(weights)
        # With the same array on both sides NumPy computes only one triangle.
        dense = self.dense if roots is None else self.dense * roots
        result[self.dense_positions[:, None], self.dense_positions] = dense @ dense.T
        if self.coded is not None and self.coded_positions is not None:
            coded = self.coded
            if roots is not None:
                scaled = (coded.data.reshape(self.rows, -1) * roots[:, None]).ravel()
                coded = sparse.csr_array((scaled, coded.indices, coded.indptr), coded.shape)
            by_term = coded.T.tocsr()
            mixed = by_term @ dense.T
            result[self.coded_positions[:, None], self.dense_positions] = mixed
            result[self.dense_positions[:, None], self.coded_positions] = mixed.T
            result[self.coded_positions[:, None], self.coded_positions] = (by_term @ coded).toarray()
        return result

    def quadratic(self, form: np.ndarray) -> np.ndarray:
        """x' form x for each row x of a coded block, at a cost that does not grow with the levels."""
        assert self.coded is not None and self.coded_positions is not None
        others = np.r_[0, self.dense_positions]
        doubled = form[others] * np.where(np.isin(np.arange(self.size), others), 1, 2)
        halves = self.times(doubled)
        result = halves[0] + (halves[1:] * self.dense).sum(axis=0)
        terms = self.coded_positions[self.coded.indices.reshape(self.rows, -1).T]
        values = self.coded.data.reshape(self.rows, -1).T.copy()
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
            result[self.coded_positions] = self.coded.T.toarray()
        return result

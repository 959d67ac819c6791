"""With more terms than rows, all the rows are held in memory once, and each fold is a view of them."""

from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.imputation import Imputation
from betahat.training.design.passes import Passes
from betahat.training.rows.partition import Split

# BLAS multiplies a stack of matrices this short without repacking them, which is twice as quick.
TERMS_A_SLAB = 200
# Bounds the error of a single-precision inner product, as a share of the two lengths.
SINGLE_ROUNDING = 1e-5


def _terms_by_rows(chunk: Chunk) -> tuple[list[np.ndarray], ...]:
    offsets = np.zeros(chunk.rows) if chunk.offsets is None else chunk.offsets
    return [chunk.x.full()], [chunk.y], [chunk.weigh(np.ones(chunk.rows))], [chunk.segments], [offsets]


class AllRows:
    """`raw` holds the raw terms, in the shape (positions, rows)."""

    def __init__(self, passes: Passes) -> None:
        arrays = (parts[0] if len(parts) == 1 else np.hstack(parts) for parts in passes.run(_terms_by_rows))
        self.raw, self.y, self.weights, self.segments, self.offsets = arrays
        self.lengths = np.sqrt(np.einsum("ij,ij->i", self.raw, self.raw))
        self.lengths[self.lengths == 0] = 1

    def training(self, split: Split) -> np.ndarray:
        return np.flatnonzero(np.isin(self.segments, split.train))

    def imputed_squares(self, split: Split, imputation: Imputation) -> np.ndarray:
        """Each term's weighted sum of squares over the split's training rows, once its missing values are filled."""
        rows = self.training(split)
        return imputation.mixed(self.raw.take(rows, axis=1)) ** 2 @ self.weights[rows]

    @cached_property
    def slabs(self) -> np.ndarray:
        """The raw terms at unit length, in single precision."""
        terms, rows = self.raw.shape
        padded = np.zeros((-(-terms // TERMS_A_SLAB) * TERMS_A_SLAB, rows), np.float32)
        np.divide(self.raw, self.lengths[:, None], out=padded[:terms], casting="same_kind")
        return padded.reshape(-1, TERMS_A_SLAB, rows)


class FoldRows:
    """A fold's training rows. Its scaled terms are computed only when asked for."""

    def __init__(self, every: AllRows, fold: Fold) -> None:
        self._every, self._fold = every, fold
        self._rows = every.training(fold.split)
        self.y, self.weights, self.offsets = (array[self._rows] for array in (every.y, every.weights, every.offsets))

    @cached_property
    def _from_raw(self) -> sparse.csr_array:
        return sparse.csr_array(self._fold.basis.T)[self._fold.terms]

    def terms(self, subset: np.ndarray | None = None) -> np.ndarray:
        """The usable terms, or some of them: shape (terms, rows)."""
        chosen = self._from_raw if subset is None else self._from_raw[subset]
        return (chosen @ self._every.raw).take(self._rows, axis=1)

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """Each usable term's inner product with each of `vectors`: terms by vectors."""
        return self._from_raw @ (self._every.raw @ self._on_all_rows(vectors))

    def largest_products(self, vectors: np.ndarray) -> np.ndarray:
        """A close upper bound on the size of `products`, at a third of the cost."""
        every, lengths = self._every, np.linalg.norm(vectors, axis=1)
        units = self._on_all_rows(vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)
        cosines = (every.slabs @ units).reshape(-1, len(vectors))[: len(every.raw)]
        bounds = np.abs(self._from_raw @ (cosines * every.lengths[:, None])).T
        return (bounds + self._rounding) * lengths[:, None]

    @cached_property
    def _rounding(self) -> np.ndarray:
        return SINGLE_ROUNDING * (abs(self._from_raw) @ self._every.lengths)

    def _on_all_rows(self, vectors: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(self._every.y), len(vectors)))
        padded[self._rows] = vectors.T
        return padded

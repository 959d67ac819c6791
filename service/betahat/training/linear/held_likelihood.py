"""One fold's likelihood with its terms held in memory, for Newton steps on many subsets of them at once.

Losses are weighted sums. A column is the intercept, if any, or one of the fold's scaled terms. Coefficients have the
shape (..., columns, free outputs): of many classes the first is held at zero.
"""

from typing import Any, NamedTuple

import numpy as np

from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.duality_gap import Bends, bends_of, has_gap
from betahat.training.linear.likelihood import Likelihood

# The most values to hold for one fold, and about as many as stay in the processor's cache.
MOST_HELD_VALUES, CACHED_VALUES = 1 << 25, 1 << 18
FEWEST_PIECE_ROWS = 2048
# Past both of these most terms are levels, and passes that count them by their codes do less work than dense columns.
ALWAYS_DENSE_TERMS, MOST_TERMS_A_VALUE = 200, 20
# Bounds cover every fit that moves no row's linear predictor by more than this for each typical deviation of the row's
# most outlying term, nor an ordinary row's by more than an exponential can hold.
REACH_A_DEVIATION, LEAST_REACH = 100.0, 700.0
# The share of its diagonal that is added to a Hessian, so that aliased terms need no care.
DAMPING = 1e-13


class Piece(NamedTuple):
    """Some rows. `x` has the shape (columns + 1, rows): the last column is zero, and pads short subsets."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None
    reach: np.ndarray


class Slopes(NamedTuple):
    """The losses of some fits on one piece, their weighted slopes by each free output, and how they bend."""

    losses: np.ndarray
    slopes: np.ndarray
    bends: Bends


class NewtonSteps(NamedTuple):
    """For each fit: its loss, its step, twice the fall that the step promises, and a loss that it cannot get below."""

    losses: np.ndarray
    steps: np.ndarray
    decrements: np.ndarray
    floors: np.ndarray


def values_to_hold(problem: TrainingProblem) -> int:
    return problem.full_fit.rows * problem.design.size * problem.family.outputs


def can_hold(problem: TrainingProblem) -> bool:
    """Each thread holds a fold, and for a while a few arrays as large."""
    settings, design = problem.context.settings, problem.design
    if design.size > max(ALWAYS_DENSE_TERMS, MOST_TERMS_A_VALUE * design.values_a_row):
        return False
    room = settings.max_training_bytes // (64 * min(settings.threads, len(problem.folds)))
    return has_gap(problem.family) and values_to_hold(problem) <= min(MOST_HELD_VALUES, room)


def _scaled_rows(chunk: Chunk, segments: tuple[int, ...], basis: Any, most_rows: int) -> list[Piece]:
    rows, pieces = chunk.within(segments), []
    for places in np.array_split(np.arange(rows.rows), -(-rows.rows // most_rows)) if rows.rows else ():
        part = rows.take(slice(places[0], places[-1] + 1))
        x = np.zeros((basis.shape[1] + 1, part.rows))
        x[:-1] = basis.T @ part.x.full()
        pieces.append(Piece(x, part.y, part.weigh(np.ones(part.rows)), part.offsets, np.empty(0)))
    return pieces


def _with_reach(piece: Piece) -> Piece:
    """A term's typical deviation is the geometric mean of those that are not zero, which outliers hardly move."""
    few = np.sort(piece.x[:, :: len(piece.y) // 64 + 1], axis=1)
    deviations = abs(piece.x - few[:, few.shape[1] // 2, None]).astype(np.float32)
    is_zero = deviations == 0
    logarithms = np.log(deviations + is_zero).sum(axis=1)
    deviations /= np.exp(logarithms / np.maximum(len(piece.y) - np.count_nonzero(is_zero, axis=1), 1))[:, None]
    return piece._replace(reach=np.maximum(REACH_A_DEVIATION * deviations.max(axis=0).astype(float), LEAST_REACH))


class HeldLikelihood:
    def __init__(self, likelihood: Likelihood, fold: Fold) -> None:
        self.family, self.outputs = likelihood.family, likelihood.family.free_outputs
        self.positions = fold.with_intercept(fold.terms)
        self.padding = len(self.positions)
        most_rows = max(FEWEST_PIECE_ROWS, CACHED_VALUES // (self.padding + 1))
        pieces = likelihood.passes.run(_scaled_rows, fold.split.train, fold.basis[:, self.positions], most_rows)
        self.pieces = list(map(_with_reach, pieces))
        self._least_curvature = 1e-18 * likelihood.scale * fold.weight

    def _for_every_output(self, linear: np.ndarray) -> np.ndarray:
        if self.family.outputs == 1:
            return linear
        return np.concatenate([np.zeros_like(linear[:, :1]), linear], axis=1)

    def slopes(self, piece: Piece, linear: np.ndarray) -> Slopes:
        """`linear` is the terms times the coefficients, in the shape (fits, free outputs, rows)."""
        linear = self._for_every_output(linear)
        if piece.offsets is not None:
            linear = linear + piece.offsets
        losses, slopes = self.family.losses_and_slopes(linear.copy(), piece.y)
        bends = bends_of(self.family, linear, slopes, piece.y)
        return Slopes(losses @ piece.weights, slopes[:, -self.outputs :] * piece.weights, bends)

    def changes(self, bends: Bends, linear: np.ndarray) -> np.ndarray:
        """From the terms times some steps to the changes that `bends` takes."""
        return bends.relative(self._for_every_output(linear))

    def hessians(self, piece: Piece, x: np.ndarray, bends: Bends) -> np.ndarray:
        """From `x` in the shape (fits, columns, rows), the Hessians of the flattened coefficients."""
        if self.family.outputs == 1:
            rooted = x * np.sqrt(bends.curvatures * piece.weights)
            return rooted @ rooted.mT
        # A row's Hessian is diag(p) - p p', for the probabilities p.
        rooted = x * np.sqrt(piece.weights)
        by_class = rooted[:, :, None] * bends.curvatures[:, None, 1:]
        flat = by_class.reshape(len(x), -1, x.shape[2])
        hessians = -(flat @ flat.mT)
        for output in range(self.outputs):
            hessians[:, output :: self.outputs, output :: self.outputs] += by_class[:, :, output] @ rooted.mT
        return hessians

    def damp(self, hessians: np.ndarray) -> None:
        diagonals = np.einsum("...ii->...i", hessians)
        diagonals += DAMPING * abs(diagonals) + self._least_curvature

    def newton(self, columns: np.ndarray, coefficients: np.ndarray, floors_below: float) -> NewtonSteps:
        """A step for each fit, whose columns are a row of `columns`.

        Floors take a second pass, and are left at zero unless a decrement is as small as `floors_below`.
        """
        count, width = columns.shape
        size = width * self.outputs
        batch = max(1, CACHED_VALUES // (size * max(size, len(self.pieces[0].y)) + 1))
        if count <= batch:
            return self._newton(columns, coefficients, floors_below)
        found = NewtonSteps(np.empty(count), np.zeros(coefficients.shape), np.empty(count), np.empty(count))
        for start in range(0, count, batch):
            fits = slice(start, start + batch)
            used = np.flatnonzero((columns[fits] != self.padding).any(axis=0))
            part = self._newton(columns[fits, used], coefficients[fits, used], floors_below)
            found.losses[fits], found.steps[fits, used], found.decrements[fits], found.floors[fits] = part
        return found

    def _newton(self, columns: np.ndarray, coefficients: np.ndarray, floors_below: float) -> NewtonSteps:
        losses: Any = 0
        gradients: Any = 0
        hessians: Any = 0
        all_bends = []
        for piece in self.pieces:
            x = piece.x[columns]
            at = self.slopes(piece, coefficients.mT @ x)
            losses += at.losses
            gradients += x @ at.slopes.mT
            hessians += self.hessians(piece, x, at.bends)
            all_bends.append(at.bends)
        self.damp(hessians)
        gradients = gradients.reshape(len(columns), -1)
        flat_steps = np.linalg.solve(hessians, -gradients[:, :, None])[:, :, 0]
        steps, floors = flat_steps.reshape(coefficients.shape), np.zeros(len(columns))
        decrements = -np.vecdot(gradients, flat_steps)
        if decrements.min() <= floors_below:
            floors += losses
            for piece, bends in zip(self.pieces, all_bends, strict=True):
                x = piece.x[columns] if len(self.pieces) > 1 else x
                floors -= bends.gaps(self.changes(bends, steps.mT @ x), piece.weights, piece.reach)
        return NewtonSteps(losses, steps, decrements, floors)

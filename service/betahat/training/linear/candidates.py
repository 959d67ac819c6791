"""What a linear algorithm hands to the shared machinery: candidates on each fold, and a report of one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import Notice
from betahat.training.design.problem import TrainingProblem


class Hat(NamedTuple):
    """A row x of raw terms and weight w has leverage w * shrinkage[candidate] @ (root @ x)^2."""

    root: np.ndarray
    shrinkage: np.ndarray


class Step(NamedTuple):
    """An entry of `steps`. Without a score of its own it takes that of the `candidate` it leads to."""

    fields: dict[str, Any]
    candidate: int


@dataclass(frozen=True)
class Path:
    """One fold's candidates. `coefficients` is candidates by outputs by positions, for scaled terms."""

    coefficients: np.ndarray
    # Each candidate's degrees of freedom, intercepts aside.
    df: np.ndarray
    hat: Hat | None = None
    # Where most coefficients are zero all along, the positions that `coefficients` is cut down to, from 0.
    positions: np.ndarray | None = None

    def whole(self, size: int, candidates: int | slice = slice(None)) -> np.ndarray:
        """Coefficients at every position."""
        own = self.coefficients[candidates]
        if self.positions is None:
            return own
        whole = np.zeros((*own.shape[:-1], size))
        whole[..., self.positions] = own
        return whole


@dataclass(frozen=True)
class Uncertainty:
    """A prediction's variance: noise + isotropic |z|^2 + weights @ (root @ z)^2, for z the scaled `terms`.

    With `df`, intervals use Student's t.
    """

    terms: np.ndarray
    noise: float
    root: np.ndarray
    weights: np.ndarray
    isotropic: float = 0.0
    df: int | None = None


@dataclass(frozen=True)
class Report:
    """What there is to say of the chosen fit on all training rows."""

    objective: str
    params: dict[str, Any] = field(default_factory=dict)
    # The positions to list, if not all that are usable, and those of them that have no estimate.
    listed: np.ndarray | None = None
    aliased: np.ndarray | None = None
    # More fields for each coefficient, as outputs by positions.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    uncertainty: Uncertainty | None = None
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Candidates:
    """`params` describes the candidates of `paths[0]`. A shorter path stands in with its last for the rest."""

    problem: TrainingProblem
    paths: list[Path]
    params: list[dict[str, Any]]
    # The report of a candidate, given its final coefficients.
    report: Callable[[int, np.ndarray], Report]
    probabilities: bool = False
    # Lower is simpler. By default the candidates run from the simplest.
    complexity: np.ndarray | None = None
    steps: list[Step] | None = None
    # The final coefficients of each fold's chosen candidate, where the path's will not do.
    finish: Callable[[list[int]], list[np.ndarray]] | None = None
    # The key of `params` that /path runs along.
    along: str | None = None

    def final(self, chosen: list[int]) -> list[np.ndarray]:
        if self.finish:
            return self.finish(chosen)
        return [path.whole(self.problem.design.size, index) for path, index in zip(self.paths, chosen, strict=True)]

"""What a linear algorithm hands to the shared machinery: candidates on each fold, and a report of the chosen one."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import Notice
from betahat.families import AnyFamily
from betahat.models.fitted import Uncertainty
from betahat.training.design.problem import TrainingProblem


class Hat(NamedTuple):
    """A row x of raw terms and weight w has the leverage w * shrinkage[candidate] @ (root @ x)^2."""

    root: np.ndarray
    shrinkage: np.ndarray
    # Where weights count rows, one repeat is left out at a time, and w is 1.
    counted: bool


class SearchStep(NamedTuple):
    """An entry of a model's `steps`. Without a score of its own it takes that of the `candidate` it leads to."""

    fields: dict[str, Any]
    candidate: int


@dataclass(frozen=True)
class Path:
    """One fold's candidates, as coefficients of its scaled terms in the shape (candidates, outputs, positions)."""

    coefficients: np.ndarray
    # Each candidate's degrees of freedom, intercepts aside.
    df: np.ndarray
    # Leave-one-out needs it.
    hat: Hat | None = None
    # Where most coefficients are zero all along, the positions that `coefficients` is cut down to, from 0.
    positions: np.ndarray | None = None

    def at_every_position(self, size: int, candidates: int | slice = slice(None)) -> np.ndarray:
        stored = self.coefficients[candidates]
        if self.positions is None:
            return stored
        coefficients = np.zeros((*stored.shape[:-1], size))
        coefficients[..., self.positions] = stored
        return coefficients


@dataclass(frozen=True)
class Report:
    """What there is to say of the chosen fit on all training rows."""

    objective: str
    # The positions of the terms to list, the intercept aside.
    listed: np.ndarray
    # Those of them that follow from earlier terms, and so have no estimate.
    aliased: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    params: dict[str, Any] = field(default_factory=dict)
    # More fields for each coefficient, in the shape (outputs, positions).
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    tests: list[dict[str, Any]] | None = None
    # Over the terms that are listed and not aliased.
    uncertainty: Uncertainty | None = None
    warnings: list[Notice] = field(default_factory=list)

    @property
    def estimated(self) -> np.ndarray:
        return np.setdiff1d(self.listed, self.aliased, assume_unique=True)


@dataclass(frozen=True)
class FinalFit:
    """The chosen candidate's coefficients, in the shape (outputs, positions), on each of the problem's folds."""

    candidates: "Candidates"
    index: int
    coefficients: list[np.ndarray]

    @property
    def problem(self) -> TrainingProblem:
        return self.candidates.problem

    @property
    def family(self) -> AnyFamily:
        """With any parameter of its own that the fit estimated."""
        return self.problem.family

    @property
    def full_fit(self) -> np.ndarray:
        return self.coefficients[0]

    def report(self) -> Report:
        """An algorithm with more to say overrides this. A bootstrap resample does not call it."""
        return Report(self.candidates.objective, self.problem.full_fit.terms, warnings=self.candidates.warnings)


@dataclass(frozen=True)
class Candidates:
    """A path for each of the problem's folds. A fold's shorter path stands in with its last for the rest."""

    problem: TrainingProblem
    paths: list[Path]
    # What sets each of the full fit's candidates apart.
    params: list[dict[str, Any]]
    objective: str
    # Lower is simpler. By default the candidates run from the simplest.
    complexity: np.ndarray | None = None
    steps: list[SearchStep] | None = None
    # The key of `params` that the model's path runs along, if it has one.
    along: str | None = None
    # Whether those values are an automatic grid, which may be carried on past its weakest penalty.
    extends: bool = False
    warnings: list[Notice] = field(default_factory=list)

    @property
    def full_path(self) -> Path:
        return self.paths[0]

    @property
    def complexities(self) -> np.ndarray:
        return np.arange(len(self.params)) if self.complexity is None else self.complexity

    def coefficients_at(self, chosen: list[int]) -> list[np.ndarray]:
        size = self.problem.design.size
        return [path.at_every_position(size, index) for path, index in zip(self.paths, chosen, strict=True)]

    def finish(self, chosen: list[int]) -> FinalFit:
        """The fit of each fold's `chosen` candidate."""
        return FinalFit(self, chosen[0], self.coefficients_at(chosen))

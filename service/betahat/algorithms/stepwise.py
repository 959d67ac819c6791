"""Stepwise selection: add or drop one feature at a time, by least squares or by logistic fits."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from betahat.algorithms.linear.inference import least_squares_report
from betahat.algorithms.linear.search import Path, Report, Search, Step
from betahat.algorithms.linear.selection import By, Rule
from betahat.algorithms.linear.subsets import Fitter, LikelihoodFitter, SquaresFitter, Subset
from betahat.algorithms.linear.walk import Direction, Walk
from betahat.algorithms.logistic import MaximumLikelihood
from betahat.algorithms.ols import Unpenalised
from betahat.algorithms.solvers.logistic_fits import LogisticFits
from betahat.algorithms.solvers.system import System
from betahat.errors import Invalid
from betahat.features.plan import Habits, Plan
from betahat.features.study import Study


class SubsetOptions(Unpenalised):
    max_features: int | None = Field(None, ge=1, le=100_000)
    """The most features to keep. A category counts as one."""

    @property
    def selects_by(self) -> tuple[By, ...]:
        return "aic", "bic", "cv", "holdout"

    @property
    def tunes(self) -> bool:
        return True


class Stepwise(SubsetOptions):
    """R's `step`, and the same search by p-value, cross-validation or holdout. Classes get logistic fits."""

    algorithm: Literal["stepwise"]
    direction: Direction = "both"
    """`both` starts from the empty model."""

    @property
    def habits(self) -> Habits:
        return replace(super().habits, classifies="zero or one", many_classes=True)

    @property
    def selects_by(self) -> tuple[By, ...]:
        return *super().selects_by, "p_value"

    def gives_probabilities(self, plan: Plan) -> bool:
        return plan.classification

    def has_wide_method(self, plan: Plan) -> bool:
        return not plan.classification

    def searches(self, study: Study, rule: Rule) -> list[Search]:
        whole = study.folds[0]
        cramped = len(whole.terms) + whole.intercept >= whole.rows and study.sample.draws is None
        if self.direction == "backward" and cramped:
            detail = f"`backward` starts from all {len(whole.terms)} terms, which {whole.rows} rows cannot fit."
            raise Invalid("too_few_rows", f"{detail} Use `forward` or `both`.", "/direction")
        fits = LogisticFits(study) if study.sample.classes else None

        def walk(index: int) -> Walked:
            system = System(study, study.folds[index])
            fitter = LikelihoodFitter(system, fits) if fits else SquaresFitter(system)
            walk = Walk(fitter, rule, self.direction, self.max_features)
            subsets = walk.by_size() if rule.validates else walk.to_a_stop()
            return Walked.of(fitter, subsets, walk.steps, index)

        walks = study.each(walk, range(len(study.folds)))
        return [_logistic_search(walks, fits) if fits else subset_search(study, walks)]


class Walked(NamedTuple):
    """One fold's candidates, with each one's positions. Only the first fold keeps its system."""

    path: Path
    sizes: list[int]
    positions: list[np.ndarray]
    steps: list[Step]
    system: System | None

    @classmethod
    def of(cls, fitter: Fitter, subsets: list[Subset], steps: list[Step], fold: int) -> "Walked":
        positions = [fitter.system.terms[fitter.terms_of(subset)] for subset in subsets]
        return cls(fitter.path(subsets), list(map(len, subsets)), positions, steps, None if fold else fitter.system)


def subset_search(study: Study, walks: list[Walked]) -> Search:
    whole = walks[0]

    def report(index: int, coefficients: np.ndarray) -> Report:
        assert whole.system
        subset = np.searchsorted(whole.system.terms, whole.positions[index])
        return least_squares_report(whole.system, subset, whole.system.factor_of(subset), coefficients)

    params = [{"size": size} for size in whole.sizes]
    return Search(study, [walk.path for walk in walks], params, report, steps=whole.steps, along="size")


def _logistic_search(walks: list[Walked], fits: LogisticFits) -> Search:
    chosen_fits: dict[int, MaximumLikelihood] = {}

    def finish(chosen: list[int]) -> list[np.ndarray]:
        whole, *folds = (walk.positions[index] for walk, index in zip(walks, chosen, strict=True))
        fit = chosen_fits[chosen[0]] = MaximumLikelihood(fits, whole)
        return fit.with_folds(folds)

    search = subset_search(fits.study, walks)
    return replace(search, report=lambda index, _: chosen_fits[index].report(), probabilities=True, finish=finish)

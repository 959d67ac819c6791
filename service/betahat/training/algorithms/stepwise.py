"""Stepwise selection: add or drop one feature at a time, by least squares or by logistic fits."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from betahat.errors import Invalid
from betahat.training.algorithms.logistic import MaximumLikelihood
from betahat.training.algorithms.ols import Unpenalised
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report, Step
from betahat.training.linear.inference import least_squares_report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LogisticFits
from betahat.training.linear.selection import By, Rule
from betahat.training.linear.stepwise_search import Direction, StepwiseSearch
from betahat.training.linear.subsets import Fitter, LikelihoodFitter, SquaresFitter, Subset
from betahat.training.plan import AlgorithmTraits, ColumnPlan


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
    def traits(self) -> AlgorithmTraits:
        return replace(super().traits, classifies="zero or one", many_classes=True)

    @property
    def selects_by(self) -> tuple[By, ...]:
        return *super().selects_by, "p_value"

    def gives_probabilities(self, plan: ColumnPlan) -> bool:
        return plan.classification

    def has_wide_method(self, plan: ColumnPlan) -> bool:
        return not plan.classification

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        whole = problem.folds[0]
        cramped = len(whole.terms) + whole.intercept >= whole.rows and problem.sample.draws is None
        if self.direction == "backward" and cramped:
            detail = f"`backward` starts from all {len(whole.terms)} terms, which {whole.rows} rows cannot fit."
            raise Invalid("too_few_rows", f"{detail} Use `forward` or `both`.", "/direction")
        fits = LogisticFits(problem) if problem.sample.classes else None

        def walk(index: int) -> Walked:
            system = LeastSquaresProblem(problem, problem.folds[index])
            fitter = LikelihoodFitter(system, fits) if fits else SquaresFitter(system)
            walk = StepwiseSearch(fitter, rule, self.direction, self.max_features)
            subsets = walk.by_size() if rule.validates else walk.to_a_stop()
            return Walked.of(fitter, subsets, walk.steps, index)

        walks = problem.each(walk, range(len(problem.folds)))
        return [_logistic_search(walks, fits) if fits else subset_search(problem, walks)]


class Walked(NamedTuple):
    """One fold's candidates, with each one's positions. Only the first fold keeps its system."""

    path: Path
    sizes: list[int]
    positions: list[np.ndarray]
    steps: list[Step]
    system: LeastSquaresProblem | None

    @classmethod
    def of(cls, fitter: Fitter, subsets: list[Subset], steps: list[Step], fold: int) -> "Walked":
        positions = [fitter.system.terms[fitter.terms_of(subset)] for subset in subsets]
        return cls(fitter.path(subsets), list(map(len, subsets)), positions, steps, None if fold else fitter.system)


def subset_search(problem: TrainingProblem, walks: list[Walked]) -> Candidates:
    whole = walks[0]

    def report(index: int, coefficients: np.ndarray) -> Report:
        assert whole.system
        subset = np.searchsorted(whole.system.terms, whole.positions[index])
        return least_squares_report(whole.system, subset, whole.system.factor_of(subset), coefficients)

    params = [{"size": size} for size in whole.sizes]
    return Candidates(problem, [walk.path for walk in walks], params, report, steps=whole.steps, along="size")


def _logistic_search(walks: list[Walked], fits: LogisticFits) -> Candidates:
    chosen_fits: dict[int, MaximumLikelihood] = {}

    def finish(chosen: list[int]) -> list[np.ndarray]:
        whole, *folds = (walk.positions[index] for walk, index in zip(walks, chosen, strict=True))
        fit = chosen_fits[chosen[0]] = MaximumLikelihood(fits, whole)
        return fit.with_folds(folds)

    search = subset_search(fits.problem, walks)
    return replace(search, report=lambda index, _: chosen_fits[index].report(), probabilities=True, finish=finish)

"""Stepwise selection: add or drop one feature at a time, by least squares or by any family's likelihood."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from betahat.errors import Invalid
from betahat.tables.parallel import ordered_map
from betahat.training.algorithms.ols import LeastSquaresFit
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Path, SearchStep
from betahat.training.linear.held_likelihood import can_hold, values_to_hold
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.maximum_likelihood import MaximumLikelihood, MaximumLikelihoodFit
from betahat.training.linear.selection import Rule
from betahat.training.linear.stepwise_search import Direction, StepwiseSearch
from betahat.training.linear.subset_likelihood import LikelihoodFitter
from betahat.training.linear.subset_race import RacingFitter
from betahat.training.linear.subset_squares import SquaresFitter
from betahat.training.linear.subsets import Subset, SubsetFitter
from betahat.training.linear.theta import with_theta
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import FamilyOptions, LinearOptions
from betahat.training.traits import GRID_SIZE, AlgorithmTraits

FEWEST_THREADED_VALUES = 200_000


class SubsetOptions(LinearOptions):
    max_features: int | None = Field(None, ge=1, le=100_000)
    """The most features to keep. A category counts as one."""


class Stepwise(FamilyOptions, SubsetOptions):
    """R's `step`, and the same search by p-value, cross-validation or holdout. Classes get logistic fits."""

    algorithm: Literal["stepwise"]
    direction: Direction = "both"
    """`both` starts from the empty model."""


S = TypeVar("S", bound=SubsetOptions)

SUBSET_TRAITS = AlgorithmTraits(
    drops_missing=True,
    ignores_scale=True,
    has_errors=True,
    penalty_factors="keep",
    selects_by=("aic", "bic", "cv", "holdout"),
    candidates=GRID_SIZE,
)


class SubsetAlgorithm(LinearAlgorithm[S]):
    def check_problem(self, options: S, problem: TrainingProblem, rule: Rule) -> None:
        if options.penalty_factors and options.max_features is not None:
            forced = SubsetFitter(LeastSquaresProblem(problem, problem.full_fit)).forced
            if len(forced) > options.max_features:
                detail = f"`penalty_factors` keeps {len(forced)} features, which is more than `max_features`."
                raise Invalid("invalid_option", detail, "/max_features")

    def choosing_again(self, options: S, params: dict[str, Any], final: FinalFit) -> S:
        assert isinstance(final.candidates, SubsetCandidates)
        names = final.candidates.found[0].names[final.index]
        update = {"penalty_factors": dict.fromkeys(names, 0), "max_features": len(names), "select": None}
        return self.pinned(options, params).model_copy(update=update)


class StepwiseAlgorithm(SubsetAlgorithm[Stepwise]):
    def traits(self, options: Stepwise) -> AlgorithmTraits:
        return replace(
            SUBSET_TRAITS,
            classifies="zero or one",
            gives_probabilities=True,
            selects_by=(*SUBSET_TRAITS.selects_by, "p_value"),
            wide_method="least squares",
        )

    def check_problem(self, options: Stepwise, problem: TrainingProblem, rule: Rule) -> None:
        super().check_problem(options, problem, rule)
        fold = problem.full_fit
        if options.direction == "backward" and len(fold.terms) + fold.intercepts >= fold.rows:
            detail = f"`backward` starts from all {len(fold.terms)} terms, which {fold.rows} rows cannot fit."
            raise Invalid("too_few_rows", f"{detail} Use `forward` or `both`.", "/direction")

    def search(self, options: Stepwise, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        problem = with_theta(problem, problem.full_fit.terms)
        full_fit = LeastSquaresProblem(problem, problem.full_fit)
        fits = None if problem.family.is_least_squares else LikelihoodFits(problem)
        by_likelihood = RacingFitter if can_hold(problem) else LikelihoodFitter

        def search_fold(number: int) -> FoundSubsets:
            squares = LeastSquaresProblem(problem, problem.folds[number]) if number else full_fit
            fitter = by_likelihood(squares, fits) if fits else SquaresFitter(squares)
            search = StepwiseSearch(fitter, rule, options.direction, options.max_features)
            subsets = search.best_of_each_size() if rule.validates else search.until_no_gain()
            return FoundSubsets.of(fitter, subsets, search.steps)

        # On many rows a race is mostly NumPy's work, which threads can share. Passes have threads of their own.
        is_long = by_likelihood is RacingFitter and values_to_hold(problem) >= FEWEST_THREADED_VALUES
        numbers, threads = range(len(problem.folds)), problem.context.settings.threads
        found = ordered_map(search_fold, numbers, threads) if is_long else problem.map_folds(search_fold, numbers)
        return [SubsetCandidates.of(list(found), full_fit, fits)]


class FoundSubsets(NamedTuple):
    """One fold's candidates, with the names of each one's features and the positions of its terms."""

    path: Path
    names: list[list[str]]
    positions: list[np.ndarray]
    steps: list[SearchStep]

    @classmethod
    def of(cls, fitter: SubsetFitter, subsets: list[Subset], steps: list[SearchStep]) -> "FoundSubsets":
        positions = [fitter.squares.terms[fitter.terms_of(subset)] for subset in subsets]
        names = [[fitter.names[feature] for feature in subset] for subset in subsets]
        return cls(fitter.path(subsets), names, positions, steps)


@dataclass(frozen=True, kw_only=True)
class SubsetCandidates(Candidates):
    found: list[FoundSubsets]
    # The full fit's, and for any family but least squares, the means to refit the chosen subset exactly.
    squares: LeastSquaresProblem
    fits: LikelihoodFits | None

    @classmethod
    def of(cls, found: list[FoundSubsets], squares: LeastSquaresProblem, fits: LikelihoodFits | None) -> Candidates:
        problem, (of_full_fit, *_) = squares.problem, found
        return cls(
            problem,
            paths=[subsets.path for subsets in found],
            params=[{"size": len(names)} for names in of_full_fit.names],
            objective=problem.family.loss_name,
            steps=of_full_fit.steps,
            along="size",
            found=found,
            squares=squares,
            fits=fits,
        )

    def finish(self, chosen: list[int]) -> FinalFit:
        terms, *cv_terms = (subsets.positions[index] for subsets, index in zip(self.found, chosen, strict=True))
        if self.fits:
            settled = with_theta(self.problem, terms)
            maximum = MaximumLikelihood(self.fits if settled is self.problem else LikelihoodFits(settled), terms)
            return MaximumLikelihoodFit(self, chosen[0], maximum.on_every_fold(cv_terms), maximum)
        subset = np.searchsorted(self.squares.terms, terms)
        return LeastSquaresFit(self, chosen[0], self.coefficients_at(chosen), self.squares, subset)

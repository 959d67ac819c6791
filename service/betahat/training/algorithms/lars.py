"""Least angle regression."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from betahat.solvers.least_angle import LeastAnglePath, least_angle_path
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Path, SearchStep
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import LinearOptions
from betahat.training.traits import GRID_SIZE, AlgorithmTraits

OBJECTIVE = "RSS, along the least-angle path; alpha = max |x'r| / n"


class Lars(LinearOptions):
    """Terms enter one at a time along the least-angle path, and `select` chooses the step."""

    algorithm: Literal["lars"]
    max_features: int | None = Field(None, ge=1, le=100_000)
    """The most terms that may enter."""


class LarsAtStep(Lars):
    """The step was chosen on other rows, so the path's knot after `max_features` steps is the only candidate."""


class LarsAlgorithm(LinearAlgorithm[Lars]):
    def traits(self, options: Lars) -> AlgorithmTraits:
        return AlgorithmTraits(candidates=1 if isinstance(options, LarsAtStep) else GRID_SIZE)

    def choosing_again(self, options: Lars, params: dict[str, Any], final: FinalFit) -> Lars:
        chosen = super().choosing_again(options, params, final).model_copy(update={"max_features": params["step"]})
        return LarsAtStep.model_construct(chosen.model_fields_set, **dict(chosen))

    def search(self, options: Lars, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        def solve(fold: Fold) -> tuple[Path, LeastAnglePath]:
            squares = LeastSquaresProblem(problem, fold)
            rank = min(len(squares.terms), fold.rows - fold.intercepts, len(problem.rows.positions))
            most = rank if options.max_features is None else min(rank, options.max_features)
            knots = least_angle_path(squares.xy, squares.gram_row, rank, most)
            return Path(squares.coefficients(knots.coefficients), np.arange(len(knots.coefficients))), knots

        paths, (knots, *_) = zip(*problem.map_folds(solve, problem.folds), strict=True)
        alphas = knots.correlations / problem.full_fit.weight
        params = [{"step": step, "alpha": alpha} for step, alpha in enumerate(alphas.tolist())]
        if isinstance(options, LarsAtStep):
            last_knots = [Path(path.coefficients[-1:], path.df[-1:]) for path in paths]
            return [Candidates(problem, last_knots, params[-1:], OBJECTIVE)]
        names = problem.design.names(problem.full_fit.terms[knots.entered])
        steps = [SearchStep({"action": "add", "feature": name}, step) for step, name in enumerate(names, 1)]
        return [Candidates(problem, list(paths), params, OBJECTIVE, steps=steps, along="alpha")]

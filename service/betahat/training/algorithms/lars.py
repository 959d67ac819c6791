"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004).

The active terms move together so that their correlations with the residual stay equal, until another
term's is as large. No term ever leaves.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from betahat.solvers.factor import solve_upper
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report, Step
from betahat.training.linear.least_squares import COLLINEAR_IN_CROSS, LeastSquaresProblem
from betahat.training.linear.results import term_names
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearOptions

OBJECTIVE = "RSS, along the least-angle path; alpha = max |x'r| / n"


class Lars(LinearOptions):
    """Terms enter one at a time along the least-angle path, and `select` chooses the step."""

    algorithm: Literal["lars"]
    max_features: int | None = Field(None, ge=1, le=100_000)
    """The most terms that may enter."""

    @property
    def tunes(self) -> bool:
        return True

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        walks = problem.each(lambda fold: _walk(LeastSquaresProblem(problem, fold), self.max_features), problem.folds)
        _, entered, alphas = walks[0]
        params = [{"step": step, "alpha": alpha} for step, alpha in enumerate(alphas)]
        steps = [Step({"action": "add", "feature": name}, n) for n, name in enumerate(term_names(problem, entered), 1)]
        paths = [path for path, _, _ in walks]
        return [Candidates(problem, paths, params, lambda *_: Report(OBJECTIVE), steps=steps, along="alpha")]


def _walk(system: LeastSquaresProblem, max_features: int | None) -> tuple[Path, np.ndarray, list[float]]:
    """The fit at each knot, the positions in order of entry, and alpha at each knot."""
    fold, count = system.fold, len(system.terms)
    rank = min(count, fold.rows - fold.intercept)
    most = min(rank, max_features or rank)
    correlations = system.xy.copy()
    level = first_level = abs(correlations).max(initial=0)
    active: list[int] = []
    waiting = np.ones(count, bool)
    gram_rows, upper = np.empty((most + 1, count)), np.zeros((most + 1, most + 1))
    weights, levels = np.zeros((most + 1, count)), [level]

    def next_to_enter(distances: np.ndarray) -> int | None:
        """The nearest term that is not collinear with the active ones, made ready to join them."""
        size = len(active)
        while size < rank and (distances := np.where(waiting, distances, np.inf)).min() < level:
            index = int(np.argmax(distances <= distances.min() + 1e-12 * first_level))
            waiting[index] = False
            row = gram_rows[size] = system.gram_row(index)
            above = upper[:size, size] = solve_upper(upper[:size, :size], row[active], transposed=True)
            if (own := row[index] - above @ above) > COLLINEAR_IN_CROSS * row[index]:
                upper[size, size] = np.sqrt(own)
                return index
        return None

    entering = next_to_enter(level - abs(correlations))
    while entering is not None and len(active) < most and level > 1e-12 * first_level:
        active.append(entering)
        size, factor = len(active), upper[: len(active), : len(active)]
        direction = solve_upper(factor, solve_upper(factor, np.sign(correlations[active]), transposed=True))
        drift = direction @ gram_rows[:size]
        gaps, closing = level + np.outer([-1, 1], correlations), 1 + np.outer([-1, 1], drift)
        distances = np.where(closing > 1e-12, np.maximum(gaps, 0) / np.maximum(closing, 1e-12), np.inf).min(axis=0)
        entering = next_to_enter(distances)
        distance = level if entering is None else distances[entering]
        weights[size, active] = weights[size - 1, active] + distance * direction
        correlations -= distance * drift
        levels.append(level := level - distance)
    path = Path(system.coefficients(weights[: len(levels)]), np.arange(len(levels)))
    return path, system.terms[active], [float(level / fold.weight) for level in levels]

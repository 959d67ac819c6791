"""Logistic and softmax regression: minimise C * sum(log loss) + the penalty, or the loss alone."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from betahat.errors import Invalid, Notice, listing
from betahat.training.algorithms.lasso import l1_grid
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report
from betahat.training.linear.inference import likelihood_report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LogisticFits, wide_path
from betahat.training.linear.results import columns_behind, term_names
from betahat.training.linear.selection import By, Rule
from betahat.training.linear.train import LinearOptions, Ratios, Strengths, as_list
from betahat.training.plan import AlgorithmTraits, ColumnPlan

L2_GRID_SIZE = 20
# Where maximum likelihood fails and nothing can be tuned, as in one fold, L2 with this C stands in.
FALLBACK_C = 1.0
# Up to this many values of C, each is fitted exactly rather than only the chosen one.
FEW_CANDIDATES = 5
PENALTIES = {
    "l2": "|w|^2 / 2",
    "l1": "|w|_1",
    "elasticnet": "l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2",
}


class Logistic(LinearOptions):
    """Class probabilities, for two classes or more."""

    algorithm: Literal["logistic"]
    penalty: Literal["auto", "none", "l2", "l1", "elasticnet"] = "auto"
    """`auto` is maximum likelihood where that exists, else tuned `l2`. With `C` it is `l2`."""
    C: Strengths | None = None
    """The inverse of the penalty, as in scikit-learn. A list is tuned; so by default is a grid."""
    l1_ratio: Ratios | None = None
    """For `elasticnet`: 0.5 by default. A list is tuned."""

    @model_validator(mode="after")
    def _options_fit_the_penalty(self) -> Self:
        if self.penalty == "none" and self.C is not None:
            raise ValueError("`C` is the strength of a penalty, so it does not go with the `penalty` `none`")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise ValueError("`l1_ratio` goes with the `penalty` `elasticnet`")
        return self

    @property
    def _unpenalised(self) -> bool:
        return self.penalty in ("auto", "none") and self.C is None

    @property
    def traits(self) -> AlgorithmTraits:
        return AlgorithmTraits(self._unpenalised, "always", many_classes=True, keeps_constants=not self.intercept)

    @property
    def tunes(self) -> bool:
        return not self._unpenalised and (self.C is None or len(as_list(self.C)) * len(self._ratios) > 1)

    @property
    def selects_by(self) -> tuple[By, ...]:
        # AIC and BIC count coefficients, which says nothing of how far an L2 penalty has shrunk them.
        return super().selects_by if self._unpenalised or min(self._ratios) > 0 else ("cv", "holdout")

    @property
    def needs_cross_products(self) -> bool:
        return self._unpenalised

    @property
    def _ratios(self) -> list[float]:
        if self.penalty == "elasticnet":
            return as_list(0.5 if self.l1_ratio is None else self.l1_ratio)
        return [float(self.penalty == "l1")]

    def gives_probabilities(self, plan: ColumnPlan) -> bool:
        return True

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        fits = LogisticFits(problem)
        if not self._unpenalised:
            cs = None if self.C is None else np.array(as_list(self.C))
            penalty = "l2" if self.penalty == "auto" else self.penalty
            return [_penalised(fits, penalty, ratio, cs, []) for ratio in self._ratios]
        whole = problem.folds[0]
        if problem.wide and len(whole.terms) >= whole.rows:
            return [self._after_separation(fits, rule, whole.terms[:0])]
        fit = MaximumLikelihood(fits, whole.terms)
        if fit.separating is not None and problem.sample.draws is None:
            return [self._after_separation(fits, rule, fit.separating)]
        finals = fit.with_folds([fold.terms for fold in problem.folds[1:]])
        paths = [Path(final[None], np.array([np.count_nonzero(final[:, 1:])])) for final in finals]
        return [Candidates(problem, paths, [{"penalty": "none"}], lambda *_: fit.report(), probabilities=True)]

    def _after_separation(self, fits: LogisticFits, rule: Rule, separating: np.ndarray) -> Candidates:
        if self.penalty == "none":
            cause = _separation(fits.problem, separating)
            raise Invalid("separation", f"{cause} Use the `penalty` `auto` or `l2`.", "/penalty")
        can_tune = rule.by == "holdout" or (rule.by == "cv" and fits.problem.partition.has_cv)
        cs = None if can_tune else np.array([FALLBACK_C])
        return _penalised(fits, "l2", 0.0, cs, [_separation_warning(fits.problem, separating)])


def _separation(problem: TrainingProblem, positions: np.ndarray) -> str:
    if not len(positions):
        return "With more terms than rows, no maximum-likelihood fit exists."
    return (
        f"No maximum-likelihood fit was found. Chiefly {listing(term_names(problem, positions))} tells some rows' "
        "classes apart perfectly, unless it has an outlier billions of times its usual spread."
    )


def _separation_warning(problem: TrainingProblem, positions: np.ndarray) -> Notice:
    message = f"{_separation(problem, positions)} This fit has an L2 penalty, and so no p-values."
    return Notice(code="separation", message=message, columns=columns_behind(problem, positions))


def _objective(penalty: str) -> str:
    return f"C * sum(log loss) + {PENALTIES[penalty]}"


def _penalised(
    fits: LogisticFits, penalty: str, ratio: float, given: np.ndarray | None, warnings: list[Notice]
) -> Candidates:
    problem = fits.problem
    cs = _grid(fits, ratio) if given is None else given
    order = np.argsort(cs)
    exact = problem.wide or len(cs) <= FEW_CANDIDATES
    if problem.wide:
        rising = problem.each(lambda fold: wide_path(problem, fold, cs[order], ratio), problem.folds)
    else:
        rising = fits.paths(problem.folds, [fold.terms for fold in problem.folds], cs[order], ratio, exact)
    paths = []
    for own in rising:
        coefficients = own[np.argsort(order)]
        paths.append(Path(coefficients, np.count_nonzero(coefficients[..., 1:], axis=(1, 2))))

    def finish(chosen: list[int]) -> list[np.ndarray]:
        return fits.polish([path.coefficients[i] for path, i in zip(paths, chosen, strict=True)], cs[chosen], ratio)

    shown = {"l1_ratio": ratio} if penalty == "elasticnet" else {}
    params = [{"penalty": penalty, "C": c, **shown} for c in cs.tolist()]
    report = Report(_objective(penalty), warnings=warnings)
    return Candidates(problem, paths, params, lambda *_: report, True, cs, finish=None if exact else finish, along="C")


def _grid(fits: LogisticFits, ratio: float) -> np.ndarray:
    whole = fits.problem.folds[0]
    if ratio:
        return 1 / (whole.weight * l1_grid(fits.strongest_l1(), ratio, whole, None))
    squares = whole.sizes[whole.terms] ** 2 if len(whole.terms) else np.ones(1)
    return 1 / (whole.weight * np.geomspace(10 * squares.sum(), 0.01 * squares.min() / whole.rows, L2_GRID_SIZE))


class MaximumLikelihood:
    """The unpenalised fit on the terms at `listed`, over all training rows."""

    def __init__(self, fits: LogisticFits, listed: np.ndarray) -> None:
        self.fits, self.listed = fits, listed
        whole = fits.problem.folds[0]
        [(self.objective, self.maximum)] = fits.maxima([whole], [self._independent(0, listed)])
        self.separating: np.ndarray | None = None
        if self.maximum.escape is not None:
            escape = abs(self.objective.spread(self.maximum.escape)).max(axis=0)[1:]
            strongest = np.argsort(-escape, kind="stable")[:8]
            self.separating = strongest[escape[strongest] > 0.3 * escape.max(initial=0)] + 1

    def _independent(self, fold: int, positions: np.ndarray) -> np.ndarray:
        system = LeastSquaresProblem(self.fits.problem, self.fits.problem.folds[fold])
        return system.terms[system.independent(np.searchsorted(system.terms, positions))]

    def with_folds(self, listed: list[np.ndarray]) -> list[np.ndarray]:
        """Its coefficients, then each fold's on that fold's own terms. Separable ones get a penalty."""
        fits, folds = self.fits, self.fits.problem.folds
        maxima = [(self.objective, self.maximum)]
        if listed and self.separating is None:
            maxima += fits.maxima(folds[1:], [self._independent(n, own) for n, own in enumerate(listed, 1)])
        finals = {n: objective.spread(m.point.w) for n, (objective, m) in enumerate(maxima) if m.escape is None}
        if failed := [number for number in range(len(folds)) if number not in finals]:
            terms = [[self.listed, *listed][number] for number in failed]
            paths = fits.paths([folds[number] for number in failed], terms, np.array([FALLBACK_C]), 0.0, True)
            finals |= {number: path[0] for number, path in zip(failed, paths, strict=True)}
        return [finals[number] for number in range(len(folds))]

    def report(self) -> Report:
        problem = self.fits.problem
        if self.separating is None:
            return likelihood_report(problem, self.objective, self.maximum.point, self.listed)
        params, warning = {"penalty": "l2", "C": FALLBACK_C}, _separation_warning(problem, self.separating)
        return Report(_objective("l2"), params, self.listed, warnings=[warning])

"""Bayesian ridge: the noise and weight precisions that maximise the evidence (MacKay, 1992)."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, Path, Report, Uncertainty
from betahat.training.linear.inference import error_root
from betahat.training.linear.least_squares import LeastSquaresProblem, Spectrum
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearOptions

# The shape and rate of both precisions' Gamma priors, as in scikit-learn.
VAGUE = 1e-6
STRIDE = 0.5
OBJECTIVE = "noise_precision * RSS + weight_precision * |w|^2, at the precisions of greatest evidence"


class Posterior(NamedTuple):
    system: LeastSquaresProblem
    spectrum: Spectrum
    noise_precision: float
    weight_precision: float

    @property
    def precisions(self) -> np.ndarray:
        return self.noise_precision * self.spectrum.values + self.weight_precision

    def path(self) -> Path:
        values, vectors, xy = self.spectrum
        shrinkage = self.noise_precision / self.precisions
        return Path(self.system.coefficients((vectors @ (shrinkage * xy))[None]), np.array([shrinkage @ values]))


class BayesianRidge(LinearOptions):
    """Ridge that finds its own penalty, with posterior SDs and predictive intervals."""

    algorithm: Literal["bayesian_ridge"]

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        def fit(index: int) -> tuple[Path, Posterior | None]:
            posterior = _posterior(LeastSquaresProblem(problem, problem.folds[index]))
            return posterior.path(), None if index else posterior

        paths, (whole, *_) = zip(*problem.each(fit, range(len(problem.folds))), strict=True)
        return [Candidates(problem, list(paths), [{}], lambda _, coefficients: _report(whole, coefficients))]


def _posterior(system: LeastSquaresProblem) -> Posterior:
    values, _, xy = spectrum = system.spectrum(least_ridge=0.0)
    rows = system.fold.weight

    def precisions(log_alpha: float) -> tuple[float, float]:
        shrinkage = 1 / (values + np.exp(log_alpha))
        w, df = shrinkage * xy, shrinkage @ values
        rss = max(system.yy - w @ (2 * xy - values * w), 0.0)
        return (max(rows - df, 0) + 2 * VAGUE) / (rss + 2 * VAGUE), (df + 2 * VAGUE) / (w @ w + 2 * VAGUE)

    def rises(log_alpha: float) -> bool:
        noise, weight = precisions(log_alpha)
        return bool(np.log(weight) - np.log(noise) > log_alpha)

    # MacKay's update depends only on alpha, the ratio of the precisions, and can creep for ever. So walk
    # from scikit-learn's start the way it points, until it turns; the priors ensure that it does. Then bisect.
    near = np.log(system.yy / rows + np.finfo(float).eps)
    upward = rises(near)
    step = STRIDE if upward else -STRIDE
    while abs(step) > 1e-13:
        if rises(near + step) == upward:
            near += step
        else:
            step /= 2
    return Posterior(system, spectrum, *map(float, precisions(near)))


def _report(posterior: Posterior, coefficients: np.ndarray) -> Report:
    system, (_, vectors, _), noise, weight = posterior
    fold, terms = system.fold, system.terms
    # Along directions that the data do not span, the posterior is the prior.
    prior = 1 / weight if vectors.shape[1] < len(terms) else 0.0
    variances = 1 / posterior.precisions - prior
    root = error_root(system, terms, vectors)[fold.intercept :]
    spread = variances @ fold.in_original_units(root) ** 2 + prior / fold.scales**2
    spread[0] += prior * (((fold.centres / fold.scales)[terms] ** 2).sum() - 1) + 1 / (noise * fold.weight)
    errors = np.sqrt(np.maximum(spread, 0))[None]
    estimates, margins = fold.in_original_units(coefficients), special.ndtri(0.975) * errors
    return Report(
        OBJECTIVE,
        params={"noise_precision": noise, "weight_precision": weight, "alpha": weight / noise},
        columns={
            "std_error": errors,
            "interval": np.stack([estimates - margins, estimates + margins], axis=-1),
        },
        statistics={"sigma": noise**-0.5, "df_model": posterior.path().df[0]},
        uncertainty=Uncertainty(terms, 1 / noise, root[:, np.r_[0, terms]], variances, prior),
    )

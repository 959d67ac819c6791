"""Bayesian ridge: the noise and weight precisions that maximise the evidence."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from betahat.models.fitted import Uncertainty
from betahat.solvers.spectrum import Precisions, Spectrum, greatest_evidence
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Candidates, FinalFit, Path, Report
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.selection import Rule
from betahat.training.linear.train import LinearAlgorithm
from betahat.training.options import LinearOptions
from betahat.training.traits import AlgorithmTraits

OBJECTIVE = "noise_precision * RSS + weight_precision * |w|^2, at the precisions of greatest evidence"


class BayesianRidge(LinearOptions):
    """Ridge that finds its own penalty, with posterior SDs and predictive intervals."""

    algorithm: Literal["bayesian_ridge"]


def _precisions(spectrum: Spectrum, squares: LeastSquaresProblem) -> Precisions:
    """They are found for weights with a mean of 1, so that the weights' units change no coefficient."""
    mean_weight = squares.fold.weight / squares.fold.rows
    rescaled = spectrum._replace(values=spectrum.values / mean_weight, xy=spectrum.xy / mean_weight)
    noise, weight = greatest_evidence(rescaled, squares.yy / mean_weight, squares.fold.rows)
    return Precisions(noise / mean_weight, weight)


class Posterior(NamedTuple):
    squares: LeastSquaresProblem
    spectrum: Spectrum
    precisions: Precisions

    @classmethod
    def of(cls, problem: TrainingProblem, fold: Fold) -> "Posterior":
        squares = LeastSquaresProblem(problem, fold)
        spectrum = squares.spectrum(least_ridge=0.0)
        return cls(squares, spectrum, _precisions(spectrum, squares))

    def path(self) -> Path:
        alpha = np.array([self.precisions.weight / self.precisions.noise])
        return Path(self.squares.coefficients(self.spectrum.ridge(alpha)), self.spectrum.degrees_of_freedom(alpha))


class BayesianRidgeAlgorithm(LinearAlgorithm[BayesianRidge]):
    def traits(self, options: BayesianRidge) -> AlgorithmTraits:
        return AlgorithmTraits()

    def search(self, options: BayesianRidge, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        posterior = Posterior.of(problem, problem.full_fit)
        cv_paths = problem.map_folds(lambda fold: Posterior.of(problem, fold).path(), problem.cv_folds)
        return [PosteriorCandidates(problem, [posterior.path(), *cv_paths], [{}], OBJECTIVE, posterior=posterior)]


@dataclass(frozen=True, kw_only=True)
class PosteriorCandidates(Candidates):
    posterior: Posterior

    def finish(self, chosen: list[int]) -> FinalFit:
        return PosteriorFit(self, chosen[0], self.coefficients_at(chosen), self.posterior)


@dataclass(frozen=True)
class PosteriorFit(FinalFit):
    posterior: Posterior

    def report(self) -> Report:
        squares, (values, vectors, *_), (noise, weight) = self.posterior
        fold, terms = squares.fold, squares.terms
        # Along directions that the data do not span, the posterior is the prior.
        prior = 1 / weight if vectors.shape[1] < len(terms) else 0.0
        variances = 1 / (noise * values + weight) - prior
        root = squares.error_root(terms, vectors)[fold.intercepts :]
        spreads = variances @ fold.unscaled(root) ** 2 + prior / fold.scales**2
        spreads[0] += prior * (((fold.centres / fold.scales)[terms] ** 2).sum() - 1) + 1 / (noise * fold.weight)
        errors = np.sqrt(np.maximum(spreads, 0))[None]
        estimates, margins = fold.unscaled(self.full_fit), special.ndtri(0.975) * errors
        uncertainty = Uncertainty(
            centres=fold.centres[terms],
            scales=fold.scales[terms],
            root=root[:, None, np.r_[0, terms]],
            variances=variances,
            dispersion=1 / noise,
            isotropic=prior,
            is_posterior=True,
            intercept_variance=fold.intercepts / (noise * fold.weight),
        )
        return Report(
            OBJECTIVE,
            terms,
            params={"noise_precision": noise, "weight_precision": weight, "alpha": weight / noise},
            columns={"std_error": errors, "interval": np.stack([estimates - margins, estimates + margins], axis=-1)},
            statistics={"sigma": noise**-0.5, "df_model": self.candidates.full_path.df[0]},
            uncertainty=uncertainty,
        )

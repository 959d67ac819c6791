"""Wald's standard errors, intervals and tests, for any family and any kind of errors."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.metrics.scored import ratio
from betahat.models.fitted import Uncertainty
from betahat.training.design.features import margins_of
from betahat.training.design.levels import MOST_LEVELS_IN_FULL
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.covariance import Information, Meat, meat_of

# A model of many classes keeps its covariance up to this many values.
MOST_STORED_VALUES = 1 << 24


class JointTest(NamedTuple):
    df: int
    statistic: float
    p_value: float


class Wald:
    """Tests of the coefficients that `free` marks, in the shape (outputs, positions), all in original units."""

    def __init__(self, problem: TrainingProblem, information: Information, free: np.ndarray) -> None:
        self.problem, self.information, self.free = problem, information, free
        self.estimates = problem.in_original_units(information.coefficients)
        self.bread = problem.in_original_units(information.root)
        self._flat_bread = self.bread.reshape(len(self.bread), free.size)
        # The diagonal of the inverse information, in the shape (outputs, positions).
        self.inverse_information = np.einsum("ijk,ijk->jk", self.bread, self.bread)
        if levels := information.levels:
            self.inverse_information[0, levels.span] += levels.inverse
        self.meat = meat_of(problem, information, problem.rows.errors)
        self.errors = self.errors_by(self.meat)

    def errors_by(self, meat: Meat) -> np.ndarray:
        errors = meat.errors(self._flat_bread, self.inverse_information.ravel()).reshape(self.free.shape)
        return np.where(self.free, errors, np.nan)

    def columns(self) -> dict[str, np.ndarray]:
        """The fields of the coefficient table."""
        df = self.meat.df
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = self.estimates / self.errors
        tails = special.ndtr(-abs(statistics)) if df is None else special.stdtr(df, -abs(statistics))
        margins = self.errors * (special.ndtri(0.975) if df is None else special.stdtrit(df, 0.975))
        interval = np.stack([self.estimates - margins, self.estimates + margins], axis=-1)
        return {"std_error": self.errors, "statistic": statistics, "p_value": 2 * tails, "interval": interval}

    def joint_test(self, positions: np.ndarray) -> JointTest:
        """That every free coefficient at these positions is zero: F with degrees of freedom, else chi-square."""
        outputs, places = np.nonzero(self.free[:, positions])
        tested = outputs, positions[places]
        count, errors = len(places), self.errors[tested]
        chi_square = np.nan
        span = self.problem.design.level_span
        if ((tested[1] >= span.start) & (tested[1] < span.stop)).any():
            chi_square = self._of_absorbed_levels() if self.meat.matrix.ndim == 1 else np.nan
        elif count and (errors > 0).all():
            z = self.estimates[tested] / errors
            chi_square = z[0] ** 2 if count == 1 else _squared_distance(z, self.bread[:, *tested] / errors, self.meat)
        if self.meat.df is None:
            return JointTest(count, chi_square, special.chdtrc(count, chi_square))
        f = chi_square / max(count, 1)
        return JointTest(count, f, special.fdtrc(count, self.meat.df, f))

    def _of_absorbed_levels(self) -> float:
        """Their classical chi-square, by Woodbury's identity. A robust one would need a matrix of levels by levels."""
        levels = self.information.levels
        assert levels
        roots = np.sqrt(np.where(levels.inverse > 0, levels.inverse, np.inf))
        z, shared = self.estimates[0, levels.span] / roots, self.bread[:, 0, levels.span] / roots
        along = shared @ z
        explained = along @ np.linalg.solve(np.eye(len(shared)) + shared @ shared.T, along)
        return ratio(z @ z - explained, self.information.dispersion)

    def tests(self, listed: np.ndarray) -> list[dict[str, Any]]:
        """A test of each feature with terms among those `listed`, unless it is a margin of another such feature."""
        design, is_listed = self.problem.design, np.isin(np.arange(self.problem.design.size), listed)
        positions = [design.positions(feature.groups) for feature in design.features]
        present = [index for index, members in enumerate(positions) if is_listed[members].any()]
        margins = margins_of([design.features[index] for index in present])
        marginal = {present[margin] for of_feature in margins for margin in of_feature}
        return [
            {"feature": design.features[index].name, **self.joint_test(positions[index])._asdict()}
            for index in present
            if index not in marginal
        ]

    def uncertainty(self, estimated: np.ndarray) -> Uncertainty | None:
        """The covariance as the model keeps it, over the terms at `estimated`."""
        fold, information, design = self.problem.full_fit, self.information, self.problem.design
        if information.rank - len(information.root) > MOST_LEVELS_IN_FULL:
            return None
        root = information.root[:, :, np.r_[0, estimated]]
        if (root.shape[1] > 1 and root.size > MOST_STORED_VALUES) or not np.isfinite(self.meat.matrix).all():
            return None
        centres, scales = fold.centres[estimated], fold.scales[estimated]
        levels = None
        if self.meat.levels and design.absorbed is not None and information.rank > len(root):
            levels = self.meat.levels.stored(design.absorbed, len(design.variables[design.absorbed].levels or ()))
        meat = self.meat
        return Uncertainty(centres, scales, root, meat.matrix, information.dispersion, df=meat.df, levels=levels)


def _squared_distance(z: np.ndarray, bread: np.ndarray, meat: Meat) -> float:
    """z' C^-1 z, for C the correlation matrix of the estimates. NaN if it is singular, as with too few clusters."""
    if meat.matrix.ndim == 1:
        bread = bread * np.sqrt(meat.matrix[:, None])
        # With the same array on both sides NumPy computes only one triangle.
        correlations = bread.T @ bread
    else:
        correlations = bread.T @ meat.times(bread)
    upper, solution, failed = lapack.dposv(correlations, z)
    return np.nan if failed or upper.diagonal().min() < 1e-6 else float(z @ solution)

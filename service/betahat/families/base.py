"""What every family supplies. A new one is a subclass, and the rest of training and serving follows from it."""

from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from betahat.families.links import Link

CACHED_ROWS = 1 << 15
MOST_NULL_STEPS = 60


class Totals(NamedTuple):
    """Sums over a fit's rows that its likelihood needs beside the deviance."""

    rows: float
    weight: float
    # The sum of `Family.likelihood_constants`.
    constant: float
    # A deviance this small is rounding, and must not favour one exact fit over another.
    negligible_deviance: float = 0.0


class Family(msgspec.Struct, frozen=True, tag_field="name"):
    """A row's loss is half its deviance. `linear` holds linear predictors, and `y` has the shape (rows,)."""

    # Whether the loss is a sum of squares, so that cross-products of the terms are all that a fit needs.
    is_least_squares: ClassVar[bool] = False
    # Whether the spread around the mean is estimated, which calls for t and F tests in place of z and chi-square.
    estimates_dispersion: ClassVar[bool] = False
    gives_probabilities: ClassVar[bool] = False
    # Whether a row's curvature does not depend on its target, and so is its information.
    is_canonical: ClassVar[bool] = True
    # Without one it has no AIC to report, and `information_criterion` only ranks fits.
    has_likelihood: ClassVar[bool] = True
    # The targets that it `allows`, in words.
    targets: ClassVar[str] = "any number"
    # The metric that chooses among candidates by default, and the loss as an objective states it.
    metric: ClassVar[str]
    loss_name: ClassVar[str]

    @property
    def link(self) -> Link:
        raise NotImplementedError

    @property
    def is_judged_by_deviance(self) -> bool:
        return self.metric == "deviance"

    @property
    def has_exposures(self) -> bool:
        """Whether an offset multiplies the mean."""
        return self.link.ratio_of == "mean"

    @property
    def outputs(self) -> int:
        """The number of linear predictors."""
        return 1

    @property
    def contrasts(self) -> np.ndarray:
        """Shape (directions, outputs). A row's Hessian is the sum over directions c of its curvature times c c'."""
        return np.ones((1, 1))

    @property
    def free_outputs(self) -> int:
        """The number of linear predictors that the data can tell apart."""
        return 1

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, shape (fits, rows), and its gradient, which may overwrite `linear`.

        `linear` and the gradient have the shape (fits, outputs, rows).
        """
        raise NotImplementedError

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        """Each row's curvature along some of the `contrasts`: from shape (outputs, rows) to (directions, rows)."""
        raise NotImplementedError

    def allows(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)

    def scale(self, mean: float) -> float:
        """Roughly a row's curvature where the target has this mean. Tolerances are relative to it."""
        return 1.0

    def deviances(self, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each row's deviance, for a family with one output. It is NaN where the target is not allowed."""
        deviances = np.empty(len(y))
        # Runs that stay in the processor's cache take a third of the time.
        for run in (slice(start, start + CACHED_ROWS) for start in range(0, len(y), CACHED_ROWS)):
            with np.errstate(all="ignore"):
                linear = self.link.forward(means[run])[None, None].copy()
                losses = self.losses_and_slopes(linear, y[run].astype(float))[0][0]
            deviances[run] = np.where(self.allows(y[run]), 2 * losses, np.nan)
        return deviances

    def null_means(self, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray) -> np.ndarray:
        """The means of the best fit with an intercept and these offsets alone, by Newton's method."""
        mean, y = float(np.average(y, weights=weights)), y.astype(float, copy=False)
        with np.errstate(divide="ignore", invalid="ignore"):
            if not np.isfinite(self.link.forward(np.array([mean]))).all():
                # No intercept reaches a target that is at an end of its range in every row.
                return np.full(len(y), mean)
        linear = offsets + (self.start(mean) - offsets.mean())
        for _ in range(MOST_NULL_STEPS):
            slope = np.average(self.losses_and_slopes(linear[None, None].copy(), y)[1][0, 0], weights=weights)
            curvature = np.average(self.curvatures(linear[None], y)[0], weights=weights)
            step = np.clip(slope / max(curvature, 1e-300), -1, 1)
            linear -= step
            if not abs(step) > 1e-7:
                break
        return self.link.inverse(linear)

    def information(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        """The expected `curvatures`, which standard errors are based on."""
        return self.curvatures(linear, y, directions)

    def leverages(self, linear: np.ndarray, y: np.ndarray, whitened: np.ndarray) -> np.ndarray:
        """Each row's leverage at a weight of 1, from its whitened terms in the shape (sources, outputs, rows)."""
        return self.information(linear, y)[0] * np.einsum("ij,ij->j", whitened[:, 0], whitened[:, 0])

    def start(self, mean: float) -> np.ndarray:
        """Intercepts, shape (outputs,), from which to fit a target that has this mean."""
        return self.link.forward(np.array([mean]))

    def likelihood_constants(self, y: np.ndarray, weights: np.ndarray | float) -> np.ndarray | float:
        """What each row adds to minus twice the log-likelihood, whatever the fit."""
        return 0.0

    def minus_twice_log_likelihood(self, deviance: np.ndarray, totals: Totals) -> np.ndarray:
        return deviance + totals.constant

    @property
    def extra_parameters(self) -> int:
        """The parameters that AIC and BIC count beside the coefficients."""
        return int(self.estimates_dispersion)

    def information_criterion(self, deviance: np.ndarray, rank: np.ndarray, totals: Totals, by: str) -> np.ndarray:
        """R's `AIC` or, when `by` is "bic", its `BIC`, for fits of `rank` coefficients."""
        cost = np.log(totals.rows) if by == "bic" else 2
        return self.minus_twice_log_likelihood(deviance, totals) + cost * (rank + self.extra_parameters)

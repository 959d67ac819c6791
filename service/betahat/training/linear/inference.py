"""Standard errors, tests and fit statistics of unpenalised fits, as R defines them."""

from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.errors import Notice, listing
from betahat.metrics.scored import ratio
from betahat.models.fitted import Uncertainty
from betahat.solvers.factor import Factored
from betahat.solvers.newton import Point
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Report
from betahat.training.linear.covariance import Information, meat_of_rows, sandwich_errors
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood import FoldObjective


def _collinear_warnings(problem: TrainingProblem, aliased: np.ndarray) -> list[Notice]:
    if not len(aliased):
        return []
    design = problem.design
    message = f"No estimate for {listing(design.names(aliased))}: to within rounding, earlier terms give each."
    if any(factor.power > 1 for position in aliased for factor in design.terms[position]):
        message += " For powers of a column far from zero, such as years, first subtract a typical value from it."
    return [Notice(code="collinear", message=message, columns=design.columns_behind(aliased))]


def _was_imputed(problem: TrainingProblem, positions: np.ndarray) -> bool:
    """Filled values bias the other coefficients, so their tests would reject far too often."""
    terms, imputation = problem.design.terms, problem.full_fit.imputation
    return any(imputation.saw_missing(factor.variable) for position in positions for factor in terms[position])


def _wald_tests(estimates: np.ndarray, errors: np.ndarray, df: float | None) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    tails = special.ndtr(-abs(statistics)) if df is None else special.stdtr(df, -abs(statistics))
    margins = errors * (special.ndtri(0.975) if df is None else special.stdtrit(df, 0.975))
    interval = np.stack([estimates - margins, estimates + margins], axis=-1)
    return {"std_error": errors, "statistic": statistics, "p_value": 2 * tails, "interval": interval}


def least_squares_report(
    squares: LeastSquaresProblem, subset: np.ndarray, factored: Factored, coefficients: np.ndarray
) -> Report:
    """`factored` is the QR factor of the terms at `subset`."""
    problem, fold = squares.problem, squares.fold
    listed = squares.terms[subset]
    kept, aliased = listed[factored.kept], np.delete(listed, factored.kept)
    df, rss = fold.rows - len(kept) - fold.intercepts, factored.rss
    variance, unexplained = ratio(rss, df), ratio(rss, squares.yy)
    totals, rank = problem.totals(fold)._replace(negligible_deviance=0.0), np.array(len(kept) + fold.intercepts)
    deviance = np.array(rss if df else 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.float64(ratio(max(squares.yy - rss, 0), len(kept))) / variance
        statistics: dict[str, Any] = {
            "r2": 1 - unexplained,
            "adjusted_r2": 1 - unexplained * ratio(fold.rows - fold.intercepts, df),
            "sigma": np.sqrt(variance),
            "f": f,
            "df_model": len(kept),
            "df_residual": df,
            "deviance": rss,
            "log_likelihood": -problem.family.minus_twice_log_likelihood(deviance, totals) / 2,
            **{by: problem.family.information_criterion(deviance, rank, totals, by) for by in ("aic", "bic")},
        }
    inverse = factored.inverse()
    root = squares.error_root(kept, inverse)
    columns = {}
    if not _was_imputed(problem, kept):
        known = np.full(coefficients.shape, np.nan)
        known[0, fold.with_intercept(kept)] = 1 if df else np.nan
        bread = fold.unscaled(root)
        errors = known * np.sqrt(variance * (bread**2).sum(axis=0))
        vif = np.full(coefficients.shape, np.nan)
        vif[0, kept] = (inverse**2).sum(axis=1) * squares.lengths[subset[factored.kept]] ** 2
        robust = known * np.nan
        if df and len(root):
            information = Information(coefficients, root[:, None], squares.is_well_conditioned)
            robust = known * sandwich_errors(bread, meat_of_rows(problem, information, power=1))
        columns = _wald_tests(fold.unscaled(coefficients), errors, df) | {"robust_std_error": robust, "vif": vif}
        statistics["f_p_value"] = special.fdtrc(len(kept), df, f)
    uncertainty = None
    if df:
        variances = np.full(len(root), variance)
        stored_root = root[:, None, np.r_[0, kept]]
        uncertainty = Uncertainty(fold.centres[kept], fold.scales[kept], stored_root, variances, variance, df=df)
    return Report("RSS", listed, aliased, {}, columns, statistics, uncertainty, _collinear_warnings(problem, aliased))


def likelihood_report(problem: TrainingProblem, objective: FoldObjective, point: Point, listed: np.ndarray) -> Report:
    """Wald tests from the exact Hessian at the maximum."""
    fold, family, free, rows = problem.full_fit, problem.family, objective.free, problem.rows
    kept = np.flatnonzero(free[-1, 1:]) + 1
    aliased = np.setdiff1d(listed, kept)
    deviance, df = np.array(2 * fold.weight * point.loss), np.array(len(kept) * family.free_outputs)
    training = rows.scored(rows.actual, rows.partition.trains)
    weights = np.bincount(training.actual, training.weights, rows.classes)
    null_loss = -special.xlogy(weights, weights / fold.weight if fold.intercept else 1 / rows.classes).sum()
    statistics = {
        "deviance": deviance,
        "null_deviance": 2 * null_loss,
        "df_model": df,
        "df_residual": fold.rows * family.free_outputs - len(point.w),
        "log_likelihood": -deviance / 2,
        **{by: problem.information_criterion(fold, deviance, df, by) for by in ("aic", "bic")},
    }
    estimates = fold.unscaled(objective.coefficients(point.w))
    with np.errstate(over="ignore"):
        columns = {"odds_ratio": np.where(free, np.exp(estimates), np.nan)}
    if point.hessian is not None and len(point.w) and not _was_imputed(problem, kept):
        information = fold.weight * point.hessian
        inverse = lapack.dtrtri(lapack.dpotrf(information)[0])[0]
        root = np.zeros((len(inverse), *free.shape))
        root[:, free] = inverse.T
        vif = np.full(free.shape, np.nan)
        if family.outputs == 1:
            # As in R's car: from the slopes' covariance, whose inverse has the intercept swept out.
            precision = information.diagonal() - fold.intercepts * information[0] ** 2 / information[0, 0]
            vif[0, kept] = ((inverse**2).sum(axis=1) * precision)[fold.intercepts :]
        errors = np.where(free, np.sqrt((fold.unscaled(root) ** 2).sum(axis=0)), np.nan)
        columns |= _wald_tests(estimates, errors, None) | {"vif": vif}
    warnings = _collinear_warnings(problem, aliased)
    return Report(family.loss_name, listed, aliased, {}, columns, statistics, None, warnings)

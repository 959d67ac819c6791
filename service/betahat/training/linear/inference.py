"""The report of an unpenalised fit: its statistics, standard errors and tests, as R defines them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.errors import Notice, listing
from betahat.families import NegativeBinomial
from betahat.metrics.scored import ratio
from betahat.solvers.factor import Factored
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Report
from betahat.training.linear.covariance import Information, meat_of
from betahat.training.linear.dispersion import dispersion_of
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood import FoldObjective
from betahat.training.linear.wald import Wald


def plain_report(problem: TrainingProblem, listed: np.ndarray, kept: np.ndarray) -> Report:
    """The report of a fit of the terms at `listed`, of which only those `kept` are independent."""
    design, aliased, warnings = problem.design, np.setdiff1d(listed, kept), []
    if len(aliased):
        message = f"No estimate for {listing(design.names(aliased))}: to within rounding, earlier terms give each."
        if not design.centres and any(factor.power > 1 for position in aliased for factor in design.terms[position]):
            message += " For powers of a column far from zero, such as years, use `ols`, or first subtract its mean."
        warnings.append(Notice(code="collinear", message=message, columns=design.columns_behind(aliased)))
    return Report(problem.family.loss_name, listed, aliased, warnings=warnings)


def _was_imputed(problem: TrainingProblem, positions: np.ndarray) -> bool:
    """Filled values bias the other coefficients, so their tests would reject far too often."""
    terms, imputation = problem.design.terms, problem.full_fit.imputation
    return any(imputation.saw_missing(factor.variable) for position in positions for factor in terms[position])


def _variance_inflation(wald: Wald, kept: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """As in R's car: each slope's variance times its precision. U'U is the slopes' information, intercept swept out."""
    problem = wald.problem
    vif = np.full(wald.free.shape, np.nan)
    if len(vif) == 1:
        in_own_units = problem.for_original_terms(upper * problem.full_fit.scales[kept], kept)
        vif[0, kept] = (wald.bread[:, 0, kept] ** 2).sum(axis=0) * (in_own_units**2).sum(axis=0)
    return vif


def _with_tests(report: Report, wald: Wald, upper: np.ndarray) -> Report:
    kept = report.estimated
    report = replace(report, uncertainty=wald.uncertainty(kept))
    if _was_imputed(wald.problem, kept):
        return report
    columns = wald.columns() | {"vif": _variance_inflation(wald, kept, upper)}
    return replace(report, columns=columns, tests=wald.tests(report.listed))


def least_squares_statistics(squares: LeastSquaresProblem, slopes: int, rss: float) -> dict[str, Any]:
    problem, fold = squares.problem, squares.fold
    df = fold.rows - slopes - fold.intercepts
    variance, unexplained = ratio(rss, df), ratio(rss, squares.yy)
    totals, rank = problem.totals(fold)._replace(negligible_deviance=0.0), np.array(slopes + fold.intercepts)
    deviance = np.array(rss if df else 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "r2": 1 - unexplained,
            "adjusted_r2": 1 - unexplained * ratio(fold.rows - fold.intercepts, df),
            "sigma": np.sqrt(variance),
            "f": np.float64(ratio(max(squares.yy - rss, 0), slopes)) / variance,
            "df_model": slopes,
            "df_residual": df,
            "deviance": rss,
            "log_likelihood": -problem.family.minus_twice_log_likelihood(deviance, totals) / 2,
            **{by: problem.family.information_criterion(deviance, rank, totals, by) for by in ("aic", "bic")},
        }


def least_squares_report(
    squares: LeastSquaresProblem, subset: np.ndarray, factored: Factored, coefficients: np.ndarray
) -> Report:
    """`factored` is the QR factor of the terms at `subset`."""
    problem, fold = squares.problem, squares.fold
    kept = squares.terms[subset[factored.kept]]
    statistics = least_squares_statistics(squares, len(kept), factored.rss)
    report = replace(plain_report(problem, squares.terms[subset], kept), statistics=statistics)
    root, df = squares.error_root(kept, factored.inverse()), statistics["df_residual"]
    if not df or not len(root):
        return report
    information = Information(coefficients, root[:, None], factored.rss / df, df, squares.is_well_conditioned)
    free = np.isin(np.arange(problem.design.size), fold.with_intercept(kept))[None]
    wald = Wald(problem, information, free)
    report = _with_tests(report, wald, factored.upper[:, factored.kept])
    if not report.columns:
        return report
    errors = problem.rows.errors
    hc3 = wald.errors if errors == "hc3" else wald.errors_by(meat_of(problem, information, "hc3"))
    if errors == "classical":
        overall = {"f_p_value": special.fdtrc(len(kept), df, statistics["f"])}
    else:
        test = wald.joint_test(kept)
        overall = {"f": test.statistic, "f_p_value": test.p_value}
    return replace(report, columns=report.columns | {"robust_std_error": hc3}, statistics=statistics | overall)


def likelihood_report(
    problem: TrainingProblem,
    objective: FoldObjective,
    w: np.ndarray,
    listed: np.ndarray,
    deviances: tuple[float, float],
    hessian: np.ndarray | None,
) -> Report:
    """The fit at the point `w`, whose deviance comes before the null one.

    With the information there, as the `hessian` of the mean loss, it has tests.
    """
    fold, family, free = problem.full_fit, problem.family, objective.free
    kept = np.flatnonzero(free[-1, 1:]) + 1
    slopes, df = np.array(len(kept) * family.free_outputs), fold.rows * family.free_outputs - len(w)
    deviance = np.array(max(deviances[0], 0.0))
    statistics = {"deviance": deviance, "null_deviance": deviances[1], "df_model": slopes, "df_residual": df}
    if family.has_likelihood:
        statistics["log_likelihood"] = -family.minus_twice_log_likelihood(deviance, problem.totals(fold)) / 2
        statistics |= {by: problem.information_criterion(fold, deviance, slopes, by) for by in ("aic", "bic")}
    dispersion, warnings = dispersion_of(problem, objective.to_raw(w), df)
    if not family.gives_probabilities:
        statistics["dispersion"] = dispersion
    if isinstance(family, NegativeBinomial):
        statistics["theta"] = family.theta
    report = plain_report(problem, listed, kept)
    report = replace(report, statistics=statistics, warnings=report.warnings + warnings)
    coefficients = objective.coefficients(w)
    if hessian is not None and len(w) and np.isfinite(dispersion):
        upper, failed = lapack.dpotrf(fold.weight * hessian)
        if not failed:
            root = np.zeros((len(w), *free.shape))
            root[:, free] = lapack.dtrtri(upper)[0].T
            information = Information(coefficients, root, dispersion, df if family.estimates_dispersion else None)
            wald = Wald(problem, information, free)
            report = _with_tests(report, wald, upper[fold.intercepts :, fold.intercepts :])
    return replace(report, columns=report.columns | _ratios(problem, coefficients, free, report))


def _ratios(problem: TrainingProblem, coefficients: np.ndarray, free: np.ndarray, report: Report) -> dict[str, Any]:
    """Where the link is a logarithm, a coefficient's exponential multiplies the mean or the odds."""
    link = problem.family.link
    if not link.ratio_of:
        return {}
    with np.errstate(over="ignore"):
        ratios = np.where(free, np.exp(problem.in_original_units(coefficients)), np.nan)
        intervals = {"ratio_interval": np.exp(report.columns["interval"])} if report.columns else {}
    return {"ratio": ratios, **intervals, **({"odds_ratio": ratios} if link.ratio_of == "odds" else {})}

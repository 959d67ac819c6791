"""The report of an unpenalised fit: its statistics, standard errors and tests, as R defines them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.errors import Notice, quote
from betahat.families import NegativeBinomial
from betahat.metrics.scored import ratio
from betahat.solvers.bordered import Bordered, BorderedFactor
from betahat.solvers.factor import Factored
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Report
from betahat.training.linear.covariance import Information, meat_of
from betahat.training.linear.dispersion import dispersion_of
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.level_meat import LevelSources
from betahat.training.linear.likelihood import FoldObjective
from betahat.training.linear.wald import Wald
from betahat.training.linear.within_levels import WithinLevels


def plain_report(problem: TrainingProblem, listed: np.ndarray, kept: np.ndarray) -> Report:
    """The report of a fit of the terms at `listed`, of which only those `kept` are independent."""
    design, aliased, warnings = problem.design, np.setdiff1d(listed, kept, assume_unique=True), []
    if len(aliased):
        causes = "earlier terms"
        if design.absorbed is not None:
            causes = f"the levels of {quote(design.variables[design.absorbed].name)} and {causes}"
        message = f"No estimate for {design.listing(aliased)}: to within rounding, {causes} give each."
        if not design.centres and any(factor.power > 1 for factor in design.terms.factors_at(aliased)):
            message += " For powers of a column far from zero, such as years, use `ols`, or first subtract its mean."
        warnings.append(Notice(code="collinear", message=message, columns=design.columns_behind(aliased)))
    return Report(problem.family.loss_name, listed, aliased, warnings=warnings)


def _was_imputed(problem: TrainingProblem, positions: np.ndarray) -> bool:
    """Filled values bias the other coefficients, so their tests would reject far too often."""
    terms, imputation = problem.design.terms, problem.full_fit.imputation
    return any(imputation.saw_missing(factor.variable) for factor in terms.factors_at(positions))


class Curvature(NamedTuple):
    """What a report needs of the information of a fit's scaled terms."""

    # The root of its inverse, in the shape (sources of error, outputs, positions).
    root: np.ndarray
    # With one output, by position: each slope's information in its own units, with the intercept swept out.
    precisions: np.ndarray
    levels: LevelSources | None = None


def _whole_curvature(problem: TrainingProblem, root: np.ndarray, kept: np.ndarray, upper: np.ndarray) -> Curvature:
    """U'U is the information of the slopes at `kept`, with the intercept swept out."""
    precisions = np.full(problem.design.size, np.nan)
    if root.shape[1] == 1:
        precisions[kept] = (problem.for_original_terms(upper * problem.full_fit.scales[kept], kept) ** 2).sum(axis=0)
    return Curvature(root, precisions)


def _bordered_curvature(problem: TrainingProblem, root: np.ndarray, free: np.ndarray, cross: Bordered) -> Curvature:
    """`cross` is the information of the coefficients at the positions `free`."""
    fold, design = problem.full_fit, problem.design
    others, levels, corner, of_levels = free[cross.others], free[cross.span], cross.corner, cross.of_levels
    inverse = np.zeros(design.size)
    inverse[levels] = 1 / (of_levels * fold.scales[levels] ** 2)
    if fold.intercept:
        of_levels = of_levels - cross.border[0] ** 2 / corner[0, 0]
        others, corner = others[1:], corner[1:, 1:] - np.outer(corner[0, 1:], corner[0, 1:]) / corner[0, 0]
    in_own_units = problem.for_original_terms(np.diag(fold.scales[others]), others)
    precisions = np.full(design.size, np.nan)
    precisions[others] = np.einsum("ij,ij->j", in_own_units, corner @ in_own_units)
    precisions[levels] = of_levels * fold.scales[levels] ** 2
    shares = fold.moments.sums[design.level_span] / fold.weight
    return Curvature(root[:, None], precisions, LevelSources(design.level_span, inverse[design.level_span], shares))


def _curvature_of_squares(squares: LeastSquaresProblem, subset: np.ndarray, factored: Factored) -> Curvature:
    problem, kept = squares.problem, subset[factored.kept]
    if isinstance(squares, WithinLevels):
        slopes = np.zeros((len(kept), len(squares.terms)))
        slopes[:, kept] = factored.inverse().T
        return _bordered_curvature(problem, squares.at_positions(slopes), squares.free, squares.cross)
    root = squares.error_root(squares.terms[kept], factored.inverse())
    return _whole_curvature(problem, root[:, None], squares.terms[kept], factored.upper[:, factored.kept])


def _curvature_of_likelihood(problem: TrainingProblem, free: np.ndarray, hessian: Any) -> Curvature | None:
    """From the Hessian of the mean loss. None if that is singular."""
    fold = problem.full_fit
    if isinstance(hessian, Bordered):
        if (factor := BorderedFactor.exact(fold.weight * hessian)) is None:
            return None
        positions = np.flatnonzero(free[0])
        root = problem.design.placed(factor.inverse_root(), positions)
        return _bordered_curvature(problem, root, positions, factor.matrix)
    upper, failed = lapack.dpotrf(fold.weight * hessian)
    if failed:
        return None
    root = np.zeros((len(hessian), *free.shape))
    root[:, free] = lapack.dtrtri(upper)[0].T
    return _whole_curvature(
        problem, root, np.flatnonzero(free[-1, 1:]) + 1, upper[fold.intercepts :, fold.intercepts :]
    )


def _with_tests(report: Report, wald: Wald, curvature: Curvature) -> Report:
    kept = report.estimated
    report = replace(report, uncertainty=wald.uncertainty(kept))
    if _was_imputed(wald.problem, kept):
        return report
    # As in R's car: each slope's variance times its precision.
    vif = np.where(wald.free, wald.inverse_information * curvature.precisions, np.nan)
    return replace(report, columns=wald.columns() | {"vif": vif}, tests=wald.tests(report.listed))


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
    kept = squares.positions_of(subset[factored.kept])
    statistics = least_squares_statistics(squares, len(kept), factored.rss)
    report = replace(plain_report(problem, squares.positions_of(subset), kept), statistics=statistics)
    if not (df := statistics["df_residual"]) or not len(kept) + fold.intercepts:
        return report
    curvature = _curvature_of_squares(squares, subset, factored)
    information = Information(
        coefficients, curvature.root, factored.rss / df, df, squares.is_well_conditioned, curvature.levels
    )
    free = np.isin(np.arange(problem.design.size), fold.with_intercept(kept))[None]
    wald = Wald(problem, information, free)
    report = _with_tests(report, wald, curvature)
    if not report.columns:
        return report
    errors, hc3 = problem.rows.errors, {}
    if errors == "hc3":
        hc3["robust_std_error"] = wald.errors
    elif curvature.levels is None or problem.rows.plan.options.errors is None:
        # With many levels this pass costs as much as the fit, so a request that names its errors gets only those.
        hc3["robust_std_error"] = wald.errors_by(meat_of(problem, information, "hc3"))
    if errors == "classical":
        overall = {"f_p_value": special.fdtrc(len(kept), df, statistics["f"])}
    else:
        test = wald.joint_test(kept)
        overall = {"f": test.statistic, "f_p_value": test.p_value}
    return replace(report, columns=report.columns | hc3, statistics=statistics | overall)


def likelihood_report(
    problem: TrainingProblem,
    objective: FoldObjective,
    w: np.ndarray,
    listed: np.ndarray,
    deviances: tuple[float, float],
    hessian: Any,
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
    has_errors = hessian is not None and len(w) and np.isfinite(dispersion)
    if has_errors and (curvature := _curvature_of_likelihood(problem, free, hessian)):
        residual_df = df if family.estimates_dispersion else None
        information = Information(coefficients, curvature.root, dispersion, residual_df, levels=curvature.levels)
        report = _with_tests(report, Wald(problem, information, free), curvature)
    return replace(report, columns=report.columns | _ratios(problem, coefficients, free, report))


def _ratios(problem: TrainingProblem, coefficients: np.ndarray, free: np.ndarray, report: Report) -> dict[str, Any]:
    """Where the link is a logarithm, a coefficient's exponential multiplies the mean or the odds."""
    link = problem.family.link
    if not link.ratio_of:
        return {}
    with np.errstate(over="ignore"):
        intervals = {"ratio_interval": np.exp(report.columns["interval"])} if report.columns else {}
    return link.ratios(np.where(free, problem.in_original_units(coefficients), np.nan)) | intervals

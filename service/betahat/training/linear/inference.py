"""Standard errors, tests and fit statistics of unpenalised fits, as R defines them."""

from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from betahat.errors import Notice, listing
from betahat.metrics.scored import ratio
from betahat.solvers.factor import Factored
from betahat.solvers.newton import Point
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Hat, Report, Uncertainty
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood import Objective
from betahat.training.linear.results import columns_behind, term_names
from betahat.training.linear.scoring import FULL_LEVERAGE, information_criterion


def collinear_warnings(problem: TrainingProblem, aliased: np.ndarray) -> list[Notice]:
    if not len(aliased):
        return []
    message = f"No estimate for {listing(term_names(problem, aliased))}: to within rounding, earlier terms give each."
    if any(factor.power > 1 for position in aliased for factor in problem.design.terms[position]):
        message += " For powers of a column far from zero, such as years, first subtract a typical value from it."
    return [Notice(code="collinear", message=message, columns=columns_behind(problem, aliased))]


def _was_imputed(problem: TrainingProblem, positions: np.ndarray) -> bool:
    """Filled gaps bias the other coefficients, so their tests would reject far too often."""
    terms = problem.design.terms
    return any(problem.folds[0].saw_gaps(factor.input) for position in positions for factor in terms[position])


def _standard_errors(fold: Fold, root: np.ndarray) -> np.ndarray:
    """`root` has a row of coefficients for each independent source of error."""
    return np.sqrt((fold.in_original_units(root) ** 2).sum(axis=0))


def _tests(estimates: np.ndarray, errors: np.ndarray, df: int | None) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    tails = special.ndtr(-abs(statistics)) if df is None else special.stdtr(df, -abs(statistics))
    margins = errors * (special.ndtri(0.975) if df is None else special.stdtrit(df, 0.975))
    interval = np.stack([estimates - margins, estimates + margins], axis=-1)
    return {"std_error": errors, "statistic": statistics, "p_value": 2 * tails, "interval": interval}


def error_root(system: LeastSquaresProblem, positions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Rows of coefficients: one for the intercept's own error, if any, then one for each of `vectors`' columns."""
    fold = system.fold
    root = np.zeros((1 + vectors.shape[1], len(fold.usable)))
    root[0, 0], root[1:, positions] = fold.weight**-0.5, vectors.T
    return root[not fold.intercept :]


def least_squares_hat(system: LeastSquaresProblem, factored: Factored) -> Hat:
    root = system.fold.to_raw(error_root(system, system.terms[factored.kept], factored.inverse()))
    return Hat(root, np.ones((1, len(root))))


def _robust_meat(
    chunk: Chunk,
    segments: tuple[int, ...],
    coefficients: np.ndarray,
    root: np.ndarray,
    form: np.ndarray | None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The middle of HC3's sandwich (MacKinnon and White, 1985): for raw terms with `form`, else whitened.

    Rows of leverage 1 have no residual to go by. They are given apart, whitened.
    """
    rows = chunk.within(segments)
    whitened = rows.x.times(root) if form is None else np.empty(0)
    room = 1 - rows.weigh(np.einsum("ij,ij->j", whitened, whitened) if form is None else rows.x.quadratic(form))
    residuals = rows.weigh(rows.y - rows.x.times(coefficients)[0])
    lone = room <= FULL_LEVERAGE
    inflated = residuals / np.where(lone, np.inf, room)
    apart = [rows.x.take(np.flatnonzero(lone)).times(root)]
    if form is not None:
        return rows.x.cross(inflated**2), apart
    whitened *= inflated
    return whitened @ whitened.T, apart


def _robust_errors(system: LeastSquaresProblem, coefficients: np.ndarray, root: np.ndarray) -> np.ndarray:
    problem, fold = system.problem, system.fold
    raw = fold.to_raw(root)
    # Counting codes is far quicker with many levels, but squares the condition number.
    form = raw.T @ raw if problem.design.is_coded and not system.used_qr and not problem.wide else None
    meat, lone_rows = problem.rows.run(_robust_meat, fold.split.train, fold.to_raw(coefficients), raw, form)
    bread = fold.in_original_units(root)
    variances = np.vecdot(bread.T, bread.T @ (meat if form is None else raw @ meat @ raw.T))
    # HC3 is undefined for a coefficient that such a row moves.
    moved = ((bread.T @ np.hstack(lone_rows)) ** 2).sum(axis=1) > FULL_LEVERAGE * (bread**2).sum(axis=0)
    return np.where(moved, np.nan, np.sqrt(np.maximum(variances, 0)))


def least_squares_report(
    system: LeastSquaresProblem, subset: np.ndarray, factored: Factored, coefficients: np.ndarray
) -> Report:
    """`factored` is the QR of the system's terms at `subset`."""
    problem, fold = system.problem, system.fold
    listed = system.terms[subset]
    kept, aliased = listed[factored.kept], np.delete(listed, factored.kept)
    df, rss = fold.rows - len(kept) - fold.intercept, factored.rss
    variance = ratio(rss, df)
    unexplained = ratio(rss, system.yy)
    with np.errstate(divide="ignore", invalid="ignore"):
        deviance = fold.rows * (np.log(2 * np.pi * np.float64(rss if df else 0) / fold.rows) + 1)
        f = np.float64(ratio(max(system.yy - rss, 0), len(kept))) / variance
    statistics: dict[str, Any] = {
        "r2": 1 - unexplained,
        "adjusted_r2": 1 - unexplained * ratio(fold.rows - fold.intercept, df),
        "sigma": np.sqrt(variance),
        "f": f,
        "df_model": len(kept),
        "df_residual": df,
        "deviance": rss,
        "log_likelihood": (problem.sample.log_weights - deviance) / 2,
        **{by: information_criterion(problem, fold, deviance, np.array(len(kept)), by, False) for by in ("aic", "bic")},
    }
    inverse = factored.inverse()
    root = error_root(system, kept, inverse)
    columns = {}
    if not _was_imputed(problem, kept):
        known = np.full(coefficients.shape, np.nan)
        known[0, [*[0] * fold.intercept, *kept]] = 1 if df else np.nan
        errors = known * _standard_errors(fold, root) * np.sqrt(variance)
        vif = np.full(coefficients.shape, np.nan)
        vif[0, kept] = (inverse**2).sum(axis=1) * system.lengths[subset[factored.kept]] ** 2
        robust = known * (_robust_errors(system, coefficients, root) if df and len(root) else np.nan)
        columns = _tests(fold.in_original_units(coefficients), errors, df) | {
            "robust_std_error": robust,
            "vif": vif,
        }
        statistics["f_p_value"] = special.fdtrc(len(kept), df, f)
    uncertainty = None
    if df:
        uncertainty = Uncertainty(kept, variance, root[:, np.r_[0, kept]], np.full(len(root), variance), df=df)
    return Report("RSS", {}, listed, aliased, columns, statistics, uncertainty, collinear_warnings(problem, aliased))


def _class_weights(chunk: Chunk, segments: tuple[int, ...], classes: int) -> np.ndarray:
    return np.bincount(chunk.y, chunk.weigh(np.isin(chunk.segments, segments).astype(float)), classes)


def likelihood_report(problem: TrainingProblem, objective: Objective, point: Point, listed: np.ndarray) -> Report:
    """Wald tests from the exact Hessian at the maximum. Weights count as repeated rows."""
    fold, free, classes = problem.folds[0], objective.free, problem.sample.classes
    kept = np.flatnonzero(free[-1, 1:]) + 1
    aliased = np.setdiff1d(listed, kept)
    deviance, df = np.array(2 * fold.weight * point.loss), np.array(len(kept) * (classes - 1))
    weights = problem.rows.run(_class_weights, fold.split.train, classes)
    null_loss = -special.xlogy(weights, weights / fold.weight if fold.intercept else 1 / classes).sum()
    statistics = {
        "deviance": deviance,
        "null_deviance": 2 * null_loss,
        "df_model": df,
        "df_residual": fold.rows * (classes - 1) - len(point.w),
        "log_likelihood": -deviance / 2,
        **{by: information_criterion(problem, fold, deviance, df, by, True) for by in ("aic", "bic")},
    }
    estimates = fold.in_original_units(objective.spread(point.w))
    with np.errstate(over="ignore"):
        columns = {"odds_ratio": np.where(free, np.exp(estimates), np.nan)}
    if point.hessian is not None and len(point.w) and not _was_imputed(problem, kept):
        information = fold.weight * point.hessian
        inverse = lapack.dtrtri(lapack.dpotrf(information)[0])[0]
        root = np.zeros((len(inverse), *free.shape))
        root[:, free] = inverse.T
        vif = np.full(free.shape, np.nan)
        if classes == 2:
            # As in R's car: from the slopes' covariance, whose inverse has the intercept swept out.
            precision = information.diagonal() - fold.intercept * information[0] ** 2 / information[0, 0]
            vif[0, kept] = ((inverse**2).sum(axis=1) * precision)[fold.intercept :]
        columns |= _tests(estimates, np.where(free, _standard_errors(fold, root), np.nan), None) | {"vif": vif}
    return Report("sum(log loss)", {}, listed, aliased, columns, statistics, None, collinear_warnings(problem, aliased))

"""A chosen linear fit as others need it: its predictions, its coefficient table, its path and its predictor."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from betahat.errors import Notice
from betahat.families import Family
from betahat.models.fitted import CoefficientPath, Coefficients, DegreeCurve, Profile
from betahat.models.terms import Factor, Term
from betahat.models.variables import Values, Variable
from betahat.training.design.chunks import Chunk
from betahat.training.design.levels import LISTED_OF_MORE, MOST_LEVELS_IN_FULL
from betahat.training.design.problem import TrainingProblem
from betahat.training.design.profile import accepted_variables, profile_of, with_sources
from betahat.training.linear.candidates import Candidates, FinalFit, Hat, Report
from betahat.training.linear.confined_levels import confined_levels
from betahat.training.linear.scoring import left_out_errors
from betahat.training.linear.selection import Choice

# A stored path keeps the terms that grow largest, up to this many values in all.
MOST_PATH_VALUES = 200_000
CURVE_POINTS = 200


def _predict(
    chunk: Chunk, family: Family, coefficients: np.ndarray, fit_of_segment: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each row's prediction by the first fit, and by the fit of its segment: both in the shape (rows, outputs)."""
    by_first, by_segment = [], []
    for rows in chunk.pieces(len(coefficients) * family.outputs):
        linear = rows.linear_predictors(coefficients)
        by_first.append(family.link.inverse(linear[0].copy()).T)
        if len(coefficients) > 1:
            by_segment.append(family.link.inverse(linear[fit_of_segment[rows.segments], :, np.arange(rows.rows)].T).T)
    return by_first, by_segment


def _predict_left_out(chunk: Chunk, coefficients: np.ndarray, hat: Hat) -> list[np.ndarray]:
    return [chunk.y + left_out_errors(chunk, coefficients, hat)[0]]


def predictions(candidates: Candidates, index: int, final: FinalFit) -> tuple[np.ndarray, np.ndarray, list[Notice]]:
    """The full fit's prediction for each row, and that of the fold which left the row out."""
    problem, partition = candidates.problem, candidates.problem.partition
    raw = np.array([fold.to_raw(scaled) for fold, scaled in zip(problem.folds, final.coefficients, strict=True)])
    fit_of_segment = np.zeros(partition.holdout_segment + 1, np.intp)
    for number, fold in enumerate(problem.cv_folds, 1):
        fit_of_segment[fold.split.test] = number
    by_full_fit, by_fold = problem.passes.run(_predict, problem.family, raw, fit_of_segment)
    shape = (-1,) if problem.family.outputs == 1 else (-1, problem.family.outputs)
    predicted = np.concatenate(by_full_fit).reshape(shape)
    hat = candidates.full_path.hat
    if not partition.leave_one_out or hat is None:
        return predicted, np.concatenate(by_fold).reshape(shape) if by_fold else predicted, []
    left_out = np.concatenate(
        problem.passes.run(_predict_left_out, raw, hat._replace(shrinkage=hat.shrinkage[[index]]))
    )
    warnings = []
    if lone := int(np.isnan(left_out[partition.trains]).sum()):
        message = f"Leave-one-out metrics omit {lone} rows that each decide a coefficient alone."
        warnings.append(Notice(code="unpredictable_rows", message=message))
    return predicted, left_out, warnings


def _as_rows(columns: dict[str, np.ndarray], output: int, positions: np.ndarray) -> list[dict[str, Any]]:
    """From arrays in the shape (outputs, positions, ...) to a dict for each position. An undefined interval is None."""
    lists = {name: array[output, positions].tolist() for name, array in columns.items()}
    for name, array in columns.items():
        if array.ndim == 3:
            for place in np.flatnonzero(~np.isfinite(array[output, positions]).all(axis=1)):
                lists[name][place] = None
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _unlisted(problem: TrainingProblem, report: Report) -> np.ndarray:
    """The places among the report's terms of the absorbed levels that the description has no room for."""
    first, last = np.searchsorted(report.listed, [problem.design.level_span.start, problem.design.level_span.stop])
    return np.arange(first + LISTED_OF_MORE if last - first > MOST_LEVELS_IN_FULL else last, last)


def partly_listed(problem: TrainingProblem, report: Report) -> dict[str, Any]:
    """The description's field of that name, if a category has too many terms to list."""
    design, unlisted = problem.design, len(_unlisted(problem, report))
    if design.absorbed is None or not unlisted:
        return {}
    counts = {"terms": LISTED_OF_MORE + unlisted, "listed": LISTED_OF_MORE}
    return {"partly_listed": {"feature": design.variables[design.absorbed].name, **counts}}


def coefficient_table(
    problem: TrainingProblem, coefficients: np.ndarray, report: Report, bootstrap: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    fold, classes = problem.full_fit, problem.rows.target.levels or ()
    positions = fold.with_intercept(np.delete(report.listed, _unlisted(problem, report)))
    estimates = problem.in_original_units(coefficients)
    # Multiplying out a centred power can give an aliased term a part, which the other estimates then rely on.
    estimates[:, report.aliased[~estimates[:, report.aliased].any(axis=0)]] = np.nan
    columns = {"estimate": estimates, "standardized": estimates * problem.original_spreads, **report.columns}
    if len(coefficients) == 1:
        for name, ratios in problem.family.link.ratios(estimates).items():
            columns.setdefault(name, ratios)
    names, table = problem.design.names(positions), []
    for output in range(len(coefficients)):
        label = {"class": classes[output]} if len(coefficients) > 1 else {}
        fields = _as_rows(columns, output, positions)
        rows = [{"term": name, **label, **row} for name, row in zip(names, fields, strict=True)]
        if fold.intercept:
            del rows[0]["standardized"]
        for row, spread in zip(rows, _as_rows(bootstrap, output, positions), strict=False):
            row["bootstrap"] = spread
        table += rows
    return table


def baselines_of(problem: TrainingProblem, report: Report) -> dict[str, Any]:
    """By each category's name, the level that its coefficients are measured from, if there is one."""
    design, fold, baselines = problem.design, problem.full_fit, {}
    for group in design.groups_with_levels:
        span = design.spans[group]
        if len(group) == 1 and span.start < len(design.terms):
            variable, baseline = design.variables[group[0].variable], fold.imputation.baseline_of(group[0].variable)
            if span[baseline] not in report.listed and baseline < len(variable.levels or ()):
                baselines[variable.name] = (variable.levels or ())[baseline]
    return baselines


def steps_of(choice: Choice) -> list[dict[str, Any]] | None:
    if choice.candidates.steps is None:
        return None
    return [{**fields, "score": fields.get("score", choice.scores[index])} for fields, index in choice.candidates.steps]


def path_of(candidates: Candidates, chosen: int) -> CoefficientPath | None:
    if candidates.along is None:
        return None
    fold, design = candidates.problem.full_fit, candidates.problem.design
    scaled, positions = candidates.full_path.at_every_position(design.size), fold.terms
    room = max(20, MOST_PATH_VALUES // (scaled.shape[0] * scaled.shape[1]))
    if len(positions) > room:
        largest = abs(scaled).max(axis=(0, 1))[positions] * fold.sizes[positions]
        positions = np.sort(positions[np.argsort(-largest, kind="stable")[: min(room, np.count_nonzero(largest))]])
    positions = fold.with_intercept(positions)
    return CoefficientPath(
        parameter=candidates.along,
        values=np.array([params[candidates.along] for params in candidates.params]),
        chosen=chosen,
        terms=design.names(positions),
        spreads=candidates.problem.original_spreads[positions],
        estimates=candidates.problem.in_original_units(scaled)[..., positions],
    )


def curves_of(choice: Choice) -> list[DegreeCurve]:
    """With one number to predict from, each degree's prediction over its training range."""
    chosen = choice.candidates.problem
    has_one_number = len(chosen.design.variables) == 1 and not chosen.design.layout.categories
    if not has_one_number or chosen.family.outputs > 1 or chosen.rows.features is not None:
        return []
    profile = profile_of(chosen, [0])
    x = np.linspace(profile.lows[0], profile.highs[0], CURVE_POINTS)
    grid, curves = Values(x[None], np.empty((0, CURVE_POINTS), int)), []
    for degree, (candidates, index) in sorted(choice.best_of_degree.items()):
        problem = candidates.problem
        raw = problem.full_fit.to_raw(candidates.full_path.at_every_position(problem.design.size, index))
        y = problem.family.link.inverse(problem.design.block(grid).times(raw))[0]
        curves.append(DegreeCurve(degree, degree == chosen.degree, x, y))
    return curves


def predictor_of(
    problem: TrainingProblem, coefficients: np.ndarray, report: Report
) -> tuple[list[Variable], list[Term], Profile, Coefficients]:
    """The variables that the fit needs, its terms restated over those alone, their profile and its coefficients."""
    design, fold = problem.design, problem.full_fit
    is_needed = np.count_nonzero(coefficients, axis=0) > 0
    if len(_unlisted(problem, report)):
        # The model alone can say what the unlisted terms are, so it keeps even those that are zero.
        is_needed[design.level_span] = fold.usable[design.level_span]
    positions = report.estimated if report.uncertainty else np.flatnonzero(is_needed[1:]) + 1
    used = {factor.variable for factor in design.terms.factors_at(positions)}
    wanted = with_sources(problem, used)
    place = {index: place for place, index in enumerate(wanted)}
    centres = {place[index]: centre for index, centre in design.centres.items() if index in place}
    terms, uncertainty = design.terms.take(positions), report.uncertainty
    if uncertainty:
        confined = {place[index]: codes for index, codes in confined_levels(problem, used).items()}
        uncertainty = replace(uncertainty, confined_levels=confined)
    if len(wanted) < len(design.variables):
        terms = [tuple(Factor(place[variable], power, level) for variable, power, level in term) for term in terms]
        if uncertainty and (levels := uncertainty.levels):
            uncertainty = replace(uncertainty, levels=replace(levels, category=place[levels.category]))
    estimates = fold.unscaled(coefficients)
    predictor = Coefficients(
        estimates[:, 0].copy(), estimates[:, positions], fold.means[positions], uncertainty, centres
    )
    return accepted_variables(problem, wanted), terms, profile_of(problem, wanted), predictor

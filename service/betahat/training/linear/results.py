"""A chosen linear fit as others need it: its predictions, its coefficient table, its path and its predictor."""

from typing import Any

import numpy as np

from betahat.errors import Notice
from betahat.models.terms import name_of, pack_terms
from betahat.models.variables import MISSING
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem
from betahat.training.design.profile import Profile, profile_of
from betahat.training.linear.candidates import Candidates, Hat, Report
from betahat.training.linear.likelihood import apply
from betahat.training.linear.scoring import left_out_errors, respond

INTERCEPT = "(intercept)"
# A stored path keeps the terms that grow largest, up to this many values in all.
MOST_PATH_VALUES = 200_000
CURVE_POINTS = 200


def term_names(problem: TrainingProblem, positions: np.ndarray) -> list[str]:
    terms, inputs = problem.design.terms, problem.design.inputs
    return [name_of(terms[position], inputs) if position else INTERCEPT for position in positions.tolist()]


def columns_behind(problem: TrainingProblem, positions: np.ndarray) -> list[str]:
    design = problem.design
    used = (design.inputs[factor.input].name for position in positions for factor in design.terms[position])
    return list(dict.fromkeys(used))


def _predict(
    chunk: Chunk, coefficients: np.ndarray, fit_of_segment: np.ndarray, probabilities: bool, hat: Hat | None
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    linear = apply(chunk, coefficients)
    fitted = respond(linear[0].copy(), probabilities).T
    if hat:
        return [fitted], [(chunk.y + left_out_errors(chunk, coefficients, hat)).T]
    if len(coefficients) == 1:
        return [fitted], []
    own = linear[fit_of_segment[chunk.segments], :, np.arange(len(chunk.y))]
    return [fitted], [respond(own.T, probabilities).T]


def predictions(
    search: Candidates, index: int, final: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None, list[Notice]]:
    """The whole fit's prediction for each used row, and that of the fold which left the row out."""
    problem = search.problem
    raw = np.array([fold.to_raw(own) for fold, own in zip(problem.folds, final, strict=True)])
    fit_of_segment = np.zeros(problem.partition.holdout + 1, np.intp)
    for number, fold in enumerate(problem.folds[1:], 1):
        fit_of_segment[fold.split.test] = number
    hat = search.paths[0].hat if problem.partition.leave_one_out else None
    hat = hat and Hat(hat.root, hat.shrinkage[index : index + 1])
    parts = problem.rows.run(_predict, raw, fit_of_segment, search.probabilities, hat)
    shape = (-1,) if raw.shape[1] == 1 else (-1, raw.shape[1])
    fitted, out_of_fold = (np.concatenate(own).reshape(shape) if own else None for own in parts)
    assert fitted is not None
    warnings = []
    if hat and out_of_fold is not None:
        training = problem.partition.segment_of_row[problem.sample.used] != problem.partition.holdout
        if lone := int(np.isnan(out_of_fold[training]).sum()):
            message = f"Leave-one-out figures omit {lone} rows that each decide a coefficient alone."
            warnings.append(Notice(code="unpredictable_rows", message=message))
    return fitted, out_of_fold, warnings


def coefficient_table(
    problem: TrainingProblem, coefficients: np.ndarray, report: Report, bootstrap: dict[str, np.ndarray] | None
) -> list[dict[str, Any]]:
    fold = problem.folds[0]
    positions = np.r_[[0] * fold.intercept, fold.terms if report.listed is None else report.listed].astype(int)
    estimates = fold.in_original_units(coefficients)
    if report.aliased is not None:
        estimates[:, report.aliased] = np.nan
    columns = {"estimate": estimates, "standardized": estimates * fold.spreads, **report.columns}
    names = term_names(problem, positions)
    classes = problem.sample.target.levels or ()

    def rows_of(values: dict[str, np.ndarray], output: int) -> list[dict[str, Any]]:
        lists = [array[output, positions].tolist() for array in values.values()]
        rows = [dict(zip(values, row, strict=True)) for row in zip(*lists, strict=True)]
        if "interval" in values:
            for place in np.flatnonzero(~np.isfinite(values["interval"][output, positions]).all(axis=1)):
                rows[place]["interval"] = None
        return rows

    table = []
    for output in range(len(coefficients)):
        label = {"class": classes[output]} if len(coefficients) > 1 else {}
        rows = [{"term": name, **label, **row} for name, row in zip(names, rows_of(columns, output), strict=True)]
        if fold.intercept:
            del rows[0]["standardized"]
        for row, spread in zip(rows, rows_of(bootstrap, output) if bootstrap else (), strict=False):
            row["bootstrap"] = spread
        table += rows
    return table


def path_of(search: Candidates, chosen: int) -> dict[str, Any] | None:
    if search.along is None:
        return None
    problem, scaled = search.problem, search.paths[0].whole(search.problem.design.size)
    fold = problem.folds[0]
    room = max(20, MOST_PATH_VALUES // (scaled.shape[0] * scaled.shape[1]))
    positions = fold.terms
    if len(positions) > room:
        largest = abs(scaled).max(axis=(0, 1))[positions] * fold.sizes[positions]
        positions = np.sort(positions[np.argsort(-largest, kind="stable")[: min(room, np.count_nonzero(largest))]])
    positions = np.r_[[0] * fold.intercept, positions].astype(int)
    estimates = scaled[..., positions] / fold.scales[positions]
    if fold.intercept:
        estimates[..., 0] -= scaled[..., 1:] @ (fold.centres / fold.scales)[1:]
    return {
        "parameter": search.along,
        "values": np.array([params[search.along] for params in search.params]),
        "chosen": chosen,
        "terms": term_names(problem, positions),
        "spreads": fold.spreads[positions],
        "estimates": estimates,
    }


def curves_of(best_of_degree: dict[int, tuple[Candidates, int]], chosen: int) -> list[dict[str, Any]] | None:
    """With one number to predict from, each degree's prediction over its training range."""
    problem = best_of_degree[chosen][0].problem
    if len(problem.design.inputs) > 1 or problem.design.categories or problem.sample.classes > 2:
        return None
    profile = profile_of(problem, [0])
    x = np.linspace(profile.lows[0], profile.highs[0], CURVE_POINTS)
    curves = []
    for degree, (search, index) in sorted(best_of_degree.items()):
        raw = search.problem.folds[0].to_raw(search.paths[0].whole(search.problem.design.size, index))
        y = respond(search.problem.design.block(x[None], {}).times(raw), search.probabilities)[0]
        curves.append({"degree": degree, "chosen": degree == chosen, "x": x, "y": y})
    return curves


def linear_predictor(
    problem: TrainingProblem, coefficients: np.ndarray, report: Report
) -> tuple[Profile, dict[str, Any]]:
    """The inputs that the fit needs, and its terms restated over those inputs and their seen levels."""
    design, fold, uncertainty = problem.design, problem.folds[0], report.uncertainty
    positions = np.flatnonzero(coefficients[:, 1:].any(axis=0)) + 1 if uncertainty is None else uncertainty.terms
    terms = [design.terms[position] for position in positions.tolist()]
    wanted = sorted({factor.input for term in terms for factor in term})
    place = {index: place for place, index in enumerate(wanted)}
    seen_before = {index: (np.cumsum(shares > 0) - 1).tolist() for index, shares in fold.level_shares.items()}
    restated = [
        [
            (place[index], power, level if level is None or level == MISSING else seen_before[index][level])
            for index, power, level in term
        ]
        for term in terms
    ]
    estimates = fold.in_original_units(coefficients)
    predictor: dict[str, Any] = {
        "type": "linear",
        "terms": pack_terms(restated),
        "intercepts": estimates[:, 0].copy(),
        "weights": estimates[:, positions],
        "term_means": fold.means[positions],
        "uncertainty": None,
    }
    if uncertainty:
        predictor["uncertainty"] = {
            "centres": fold.centres[positions],
            "scales": fold.scales[positions],
            **{name: getattr(uncertainty, name) for name in ("noise", "root", "weights", "isotropic", "df")},
        }
    return profile_of(problem, wanted), predictor

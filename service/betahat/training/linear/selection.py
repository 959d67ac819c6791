"""Choosing among candidates: penalties, degrees, steps and subsets."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from betahat.errors import Invalid
from betahat.options import Options
from betahat.training.linear.candidates import Candidates
from betahat.training.linear.scoring import (
    Metric,
    Trial,
    deviance_of_squares,
    information_criterion,
    score,
    score_left_out,
    weight_of,
)

By = Literal["cv", "holdout", "aic", "bic", "p_value"]

TIE = 1e-10


class Select(Options):
    """How to choose among the candidates. Ties go to the simpler model."""

    by: By | None = None
    """`cv` by default, or `aic` for stepwise and best subset. `p_value` is for stepwise."""
    metric: Metric | None = None
    """For `cv` and `holdout`: `mse` by default, or `log_loss` for probabilities."""
    rule: Literal["best", "1se"] = "best"
    """`1se` takes the simplest candidate within one standard error of the best."""


class Rule(NamedTuple):
    """A `select` with its defaults filled in."""

    by: By
    metric: Metric
    one_se: bool

    @property
    def validates(self) -> bool:
        return self.by in ("cv", "holdout")

    @property
    def sign(self) -> int:
        """What to multiply scores by so that lower is better."""
        return -1 if self.validates and self.metric == "auc" else 1


@dataclass(frozen=True)
class Choice:
    search: Candidates
    # The chosen candidate of each fold.
    indices: list[int]
    # Each degree's own best candidate.
    best_of_degree: dict[int, tuple[Candidates, int]]
    scores: np.ndarray | None = None
    tuning: dict[str, Any] | None = None


def nothing_to_tune_on(has_holdout: bool) -> Invalid:
    other = '{"by": "holdout"}' if has_holdout else '{"by": "aic"}'
    detail = "There are candidates to choose among, but no cross-validation to choose by."
    return Invalid("nothing_to_tune_on", f"{detail} Give one value, a `cv`, or `select`: {other}.", "/cv")


def first_best(scores: np.ndarray) -> int:
    """The first of the lowest scores, up to rounding."""
    best = np.nanmin(scores)
    return int(np.argmax(scores <= best + TIE * abs(best)))


def choose(searches: list[Candidates], degrees: list[int], rule: Rule) -> Choice:
    """`degrees` holds each search's degree."""
    if len(searches) == 1 and len(searches[0].params) == 1:
        return Choice(searches[0], [0] * len(searches[0].paths), {degrees[0]: (searches[0], 0)})
    scores, errors = zip(*(_scores(search, rule) for search in searches), strict=True)
    candidates = [(s, index) for s, search in enumerate(searches) for index in range(len(search.params))]
    complexity = np.concatenate([_complexity(search) for search in searches])
    simplest_first = np.lexsort([complexity, np.array([degrees[s] for s, _ in candidates])])
    ranked = (rule.sign * np.concatenate(scores))[simplest_first]
    if np.isnan(ranked).all():
        detail = f"No candidate has a score: {rule.metric} is undefined on these {rule.by} rows."
        raise Invalid("nothing_to_tune_on", f"{detail} Choose another `select.metric` or split.", "/select")
    best = first_best(ranked)
    if rule.one_se:
        margin = np.nan_to_num(np.concatenate(errors)[simplest_first][best])
        best = min(best, int(np.argmax(ranked <= ranked[best] + margin)))
    winner, index = candidates[simplest_first[best]]
    search = searches[winner]
    worst_first = (candidates[place] for place in simplest_first[np.argsort(ranked)[::-1]])
    best_of_degree = {degrees[s]: (searches[s], own) for s, own in worst_first} | {degrees[winner]: (search, index)}

    listed = []
    for own, degree, own_scores, own_errors in zip(searches, degrees, scores, errors, strict=True):
        fields = {"score": own_scores, "std_error": own_errors}
        if len(set(degrees)) > 1:
            fields |= {"degree": np.full(len(own_scores), degree), **_signs_of_overfitting(own, rule)}
        rows = zip(own.params, zip(*(values.tolist() for values in fields.values()), strict=True), strict=True)
        listed += [params | dict(zip(fields, values, strict=True)) for params, values in rows]
    tuning = {
        "by": rule.by,
        "metric": rule.metric if rule.validates else "bic" if rule.by == "bic" else "aic",
        "rule": "1se" if rule.one_se else "best",
        "chosen": int(simplest_first[best]),
        "candidates": listed,
    }
    return Choice(search, [index, *follow(search, index, rule, first=1)], best_of_degree, scores[winner], tuning)


def follow(search: Candidates, index: int, rule: Rule, first: int) -> list[int]:
    """The candidate of each fold from `first` on: the one at `index`, or the best by its own criterion."""
    if rule.validates or first == len(search.paths):
        return [min(index, len(path.df) - 1) for path in search.paths[first:]]
    chosen = []
    for criteria in _criteria(search, rule, range(first, len(search.paths))):
        order = np.arange(len(criteria)) if search.complexity is None else np.argsort(search.complexity)
        chosen.append(int(order[first_best(criteria[order])]))
    return chosen


def _complexity(search: Candidates) -> np.ndarray:
    return np.arange(len(search.params)) if search.complexity is None else search.complexity


def _trial(search: Candidates, fold: int, on_training_rows: bool = False) -> Trial:
    own = search.problem.folds[fold]
    segments = own.split.train if on_training_rows or own.split.test is None else (own.split.test,)
    path = search.paths[fold]
    if path.positions is None:
        return Trial(own.to_raw(path.coefficients), segments)
    basis = own.basis[:, path.positions]
    reached = np.union1d(0, basis.nonzero()[0])
    return Trial((basis[reached] @ path.coefficients[:, 0].T).T[:, None], segments, reached)


def _scores(search: Candidates, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    problem, count = search.problem, len(search.params)
    unknown = np.full(count, np.nan)
    if not rule.validates:
        return _criteria(search, rule, range(1))[0], unknown
    if rule.by == "holdout":
        return score(problem, [_trial(search, 0)], rule.metric, search.probabilities)[0], unknown
    if problem.partition.leave_one_out and (hat := search.paths[0].hat):
        return score_left_out(problem, _trial(search, 0, on_training_rows=True), hat, rule.metric)
    if len(problem.folds) == 1:
        raise nothing_to_tune_on(problem.partition.has_holdout)
    trials = problem.each(lambda fold: _trial(search, fold), range(1, len(problem.folds)))
    found = score(problem, trials, rule.metric, search.probabilities)
    by_fold = np.array([scores.take(np.arange(count), mode="clip") for scores in found])
    weights = np.array([1.0 if rule.metric == "auc" else weight_of(problem, t.segments) for t in trials])
    defined = ~np.isnan(by_fold).all(axis=1)
    if not defined.any():
        return unknown, unknown
    by_fold, weights = by_fold[defined], weights[defined] / weights[defined].sum()
    means = weights @ by_fold
    return means, np.sqrt(weights @ (by_fold - means) ** 2 / (len(weights) - 1)) if len(weights) > 1 else unknown


def _criteria(search: Candidates, rule: Rule, folds: range) -> list[np.ndarray]:
    problem, probabilities = search.problem, search.probabilities
    trials = [_trial(search, fold, on_training_rows=True) for fold in folds]
    losses = score(problem, trials, "log_loss" if probabilities else "mse", probabilities)
    criteria = []
    for index, loss in zip(folds, losses, strict=True):
        fold = problem.folds[index]
        deviance = 2 * fold.weight * loss if probabilities else deviance_of_squares(fold, fold.weight * loss)
        criteria.append(information_criterion(problem, fold, deviance, search.paths[index].df, rule.by, probabilities))
    return criteria


def _signs_of_overfitting(search: Candidates, rule: Rule) -> dict[str, np.ndarray]:
    trial = _trial(search, 0, on_training_rows=True)
    estimates = search.problem.folds[0].in_original_units(search.paths[0].whole(search.problem.design.size))
    return {
        "train_score": score(search.problem, [trial], rule.metric, search.probabilities)[0],
        "largest_coefficient": abs(estimates[..., 1:]).max(axis=(1, 2)),
    }

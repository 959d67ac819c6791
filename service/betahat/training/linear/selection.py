"""Choosing among candidates: penalties, degrees, steps and subsets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import Invalid
from betahat.training.linear.candidates import Candidates
from betahat.training.linear.scoring import Trial, score, score_left_out
from betahat.training.options import By
from betahat.training.traits import AlgorithmTraits

TIE = 1e-10
# Fewer penalties than this are a list that someone chose, and not a grid.
FEWEST_IN_GRID = 20
# A score is still improving if a tenfold weaker penalty gains this share of the worst score.
STILL_IMPROVING = 2.5e-3


class Rule(NamedTuple):
    """A `select` with its defaults filled in."""

    by: By
    metric: str
    one_se: bool

    @property
    def validates(self) -> bool:
        return self.by in ("cv", "holdout")

    @property
    def sign(self) -> int:
        """What to multiply scores by so that lower is better."""
        return -1 if self.validates and self.metric == "auc" else 1


class Scores(NamedTuple):
    """Each candidate's score, and its standard error or NaN."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Choice:
    candidates: Candidates
    # The chosen candidate of each fold, the full fit first.
    indices: list[int]
    # The scores of `candidates`: NaN if there was nothing to choose.
    scores: np.ndarray
    # Each degree's own best candidate.
    best_of_degree: dict[int, tuple[Candidates, int]]
    tuning: dict[str, Any] | None = None

    @property
    def index(self) -> int:
        return self.indices[0]


def nothing_to_tune_on(traits: AlgorithmTraits, has_holdout: bool) -> Invalid:
    ways = [by for by in traits.selects_by if by == "aic" or (by == "holdout" and has_holdout)]
    remedies = ["a `cv`", *(f'`select`: {{"by": "{by}"}}' for by in ways[:1])]
    if traits.penalty_factors == "scale":
        remedies.append("one value of the penalty")
    detail = "There are candidates to choose among, but no cross-validation to choose by."
    return Invalid("nothing_to_tune_on", f"{detail} Give {', or '.join(remedies)}.", "/cv")


def first_best(scores: np.ndarray) -> int:
    """The first of the lowest scores, up to rounding."""
    best = np.nanmin(scores)
    return int(np.argmax(scores <= best + TIE * abs(best)))


def choose(searches: list[Candidates], rule: Rule) -> Choice:
    if len(searches) == 1 and len(searches[0].params) == 1:
        [only] = searches
        return Choice(only, [0] * len(only.paths), np.array([np.nan]), {only.problem.degree: (only, 0)})
    scores = [_scores(candidates, rule) for candidates in searches]
    # Every candidate of every search, as the index of its search and its index there.
    entries = [(number, index) for number, search in enumerate(searches) for index in range(len(search.params))]
    degrees = [searches[number].problem.degree for number, _ in entries]
    simplest_first = np.lexsort([np.concatenate([search.complexities for search in searches]), np.array(degrees)])
    values, errors = (np.concatenate(side)[simplest_first] for side in zip(*scores, strict=True))
    ranked = rule.sign * values
    if np.isnan(ranked).all():
        detail = f"No candidate has a score: {rule.metric} is undefined on these {rule.by} rows."
        raise Invalid("nothing_to_tune_on", f"{detail} Choose another `select.metric` or split.", "/select")
    best = first_best(ranked)
    if rule.one_se:
        best = min(best, int(np.argmax(ranked <= ranked[best] + np.nan_to_num(errors[best]))))
    chosen = int(simplest_first[best])

    best_of_degree = {}
    for place in [*simplest_first[np.argsort(ranked)[::-1]].tolist(), chosen]:
        number, index = entries[place]
        best_of_degree[degrees[place]] = searches[number], index
    tuning = {
        "by": rule.by,
        "metric": rule.metric if rule.validates else "bic" if rule.by == "bic" else "aic",
        "rule": "1se" if rule.one_se else "best",
        "chosen": chosen,
        "candidates": _listed(searches, scores, rule),
    }
    number, index = entries[chosen]
    indices = [index, *follow(searches[number], index, rule, first_fold=1)]
    return Choice(searches[number], indices, scores[number].values, best_of_degree, tuning)


def follow(candidates: Candidates, index: int, rule: Rule, first_fold: int = 0) -> list[int]:
    """Each fold's candidate: the one at `index` if rows that it left out chose that, else its best by its own rows."""
    paths = candidates.paths[first_fold:]
    if rule.validates or not paths:
        return [min(index, len(path.df) - 1) for path in paths]
    chosen = []
    for criteria in _criteria(candidates, rule, range(first_fold, len(candidates.paths))):
        order = np.arange(len(criteria)) if candidates.complexity is None else np.argsort(candidates.complexity)
        chosen.append(int(order[first_best(criteria[order])]))
    return chosen


def grid_ends_too_soon(choice: Choice) -> bool:
    """Whether the weakest penalty of a grid won while the scores were still improving."""
    complexity, scores = choice.candidates.complexity, choice.scores
    if complexity is None or len(scores) < FEWEST_IN_GRID or choice.index != complexity.argmax():
        return False
    before, last = np.argsort(complexity)[-2:]
    decades = abs(np.log10(complexity[last] / complexity[before]))
    # It is measured against the worst score, since a fit that is all but exact improves by a steady share for ever.
    return bool(abs(scores[before] - scores[last]) > STILL_IMPROVING * decades * np.nanmax(scores))


def _trial(candidates: Candidates, number: int, on_training_rows: bool = False) -> Trial:
    fold, path = candidates.problem.folds[number], candidates.paths[number]
    segments = fold.split.train if on_training_rows or fold.split.test is None else (fold.split.test,)
    if path.positions is None:
        return Trial(fold.to_raw(path.coefficients), segments)
    basis = fold.basis[:, path.positions]
    reached = np.union1d(0, basis.nonzero()[0])
    return Trial((basis[reached] @ path.coefficients[:, 0].T).T[:, None], segments, reached)


def _scores(candidates: Candidates, rule: Rule) -> Scores:
    problem, unknown = candidates.problem, np.full(len(candidates.params), np.nan)
    if not rule.validates:
        return Scores(_criteria(candidates, rule, range(1))[0], unknown)
    if rule.by == "holdout":
        return Scores(score(problem, [_trial(candidates, 0)], rule.metric)[0], unknown)
    if problem.partition.leave_one_out and (hat := candidates.full_path.hat):
        return Scores(*score_left_out(problem, _trial(candidates, 0, on_training_rows=True), hat, rule.metric))
    if not problem.cv_folds:
        raise nothing_to_tune_on(problem.rows.plan.traits, problem.partition.has_holdout)
    return _cross_validated(candidates, rule.metric)


def _cross_validated(candidates: Candidates, metric: str) -> Scores:
    """The mean over the folds, weighted as their rows are. AUC is not a mean over rows, so its folds count alike."""
    problem, count = candidates.problem, len(candidates.params)
    trials = problem.map_folds(lambda number: _trial(candidates, number), range(1, len(problem.folds)))
    by_fold = np.array([scores.take(np.arange(count), mode="clip") for scores in score(problem, trials, metric)])
    weights = np.array([1.0 if metric == "auc" else problem.segment_weights[trial.segments[0]] for trial in trials])
    defined, unknown = ~np.isnan(by_fold).all(axis=1), np.full(count, np.nan)
    if not defined.any():
        return Scores(unknown, unknown)
    by_fold, weights = by_fold[defined], weights[defined] / weights[defined].sum()
    means = weights @ by_fold
    if len(weights) == 1:
        return Scores(means, unknown)
    return Scores(means, np.sqrt(weights @ (by_fold - means) ** 2 / (len(weights) - 1)))


def _criteria(candidates: Candidates, rule: Rule, numbers: range) -> list[np.ndarray]:
    problem = candidates.problem
    trials = [_trial(candidates, number, on_training_rows=True) for number in numbers]
    criteria = []
    for number, mean_deviance in zip(numbers, score(problem, trials, "deviance"), strict=True):
        fold, df = problem.folds[number], candidates.paths[number].df
        criteria.append(problem.information_criterion(fold, fold.weight * mean_deviance, df, rule.by))
    return criteria


def _listed(searches: list[Candidates], scores: list[Scores], rule: Rule) -> list[dict[str, Any]]:
    """The candidates as a model's `tuning` lists them."""
    compares_degrees = len({search.problem.degree for search in searches}) > 1
    listed = []
    for search, (values, errors) in zip(searches, scores, strict=True):
        columns = {"score": values, "std_error": errors}
        if compares_degrees:
            columns |= {"degree": np.full(len(values), search.problem.degree), **_signs_of_overfitting(search, rule)}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        listed += [
            params | dict(zip(columns, row, strict=True)) for params, row in zip(search.params, rows, strict=True)
        ]
    return listed


def _signs_of_overfitting(candidates: Candidates, rule: Rule) -> dict[str, np.ndarray]:
    problem = candidates.problem
    estimates = problem.in_original_units(candidates.full_path.at_every_position(problem.design.size))
    return {
        "train_score": score(problem, [_trial(candidates, 0, on_training_rows=True)], rule.metric)[0],
        "largest_coefficient": abs(estimates[..., 1:]).max(axis=(1, 2)),
    }

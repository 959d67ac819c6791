"""The course of every linear fit."""

from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from betahat.errors import Notice
from betahat.settings import Settings
from betahat.training.context import Context, Progress
from betahat.training.design.features import polynomial_features
from betahat.training.design.problem import Preparation, TrainingProblem
from betahat.training.design.term_rules import check_names
from betahat.training.diagnosis import column_warnings
from betahat.training.fit import CHOSEN_BY_HOLDOUT, Fit
from betahat.training.linear import results
from betahat.training.linear.bootstrap import bootstrap
from betahat.training.linear.candidates import Candidates, FinalFit, Report
from betahat.training.linear.checks import check_options, check_size, selection_rule
from betahat.training.linear.selection import Choice, Rule, choose, follow, grid_ends_too_soon
from betahat.training.options import LinearOptions, as_list
from betahat.training.plan import ColumnPlan
from betahat.training.rows.rows import TrainingRows
from betahat.training.traits import AlgorithmTraits

# An automatic grid whose weakest penalty wins goes on for this many powers of ten, up to so many times.
EXTENSION_DECADES, MOST_EXTENSIONS = 3, 3

O = TypeVar("O", bound=LinearOptions)  # noqa: E741


class LinearAlgorithm(Generic[O]):
    """An algorithm supplies its `traits` and its `search`. It then has tuning, the bootstrap and a report."""

    def traits(self, options: O) -> AlgorithmTraits:
        raise NotImplementedError

    def search(self, options: O, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        """The algorithm's candidates on every fold of the problem."""
        raise NotImplementedError

    def check(self, options: O, plan: ColumnPlan, settings: Settings) -> None:
        check_options(options, plan, settings)

    def check_problem(self, options: O, problem: TrainingProblem, rule: Rule) -> None:
        """Refuse what only the rows show. A bootstrap resample is not checked."""

    def pinned(self, options: O, params: dict[str, Any]) -> O:
        """The options for a bootstrap resample: with the values that were tuned, and nothing left to choose."""
        tuned = {name: value for name, value in params.items() if name in type(options).model_fields}
        return options.model_copy(update=tuned)

    def choosing_again(self, options: O, params: dict[str, Any], final: FinalFit) -> O:
        """Options that give this fit's choices on other rows, where there is no holdout to choose by."""
        return self.pinned(options, params).model_copy(update={"select": None})

    def fit(self, options: O, rows: TrainingRows, context: Context) -> Fit:
        return train_linear(self, options, rows, context)


def train_linear(algorithm: LinearAlgorithm[O], options: O, rows: TrainingRows, context: Context) -> Fit:
    progress, degrees = context.progress, as_list(options.degree)
    rule = selection_rule(options, rows.plan, rows.family, is_survey=rows.weights_are == "sampling")
    absorbs = check_size(options, rows, context.settings)

    # Fit every candidate of every degree on every fold.
    searching_ends = 0.3 if options.bootstrap else 0.8
    searches: list[Candidates] = []
    for done, degree in enumerate(degrees):
        progress.begin("summing", until=searching_ends * (done + 0.1) / len(degrees))
        problem = _problem(options, rows, degree, absorbs, context)
        if degree == max(degrees):
            check_names(problem.design, options.limits, "limits")
            check_names(problem.design, options.penalty_factors, "penalty_factors")
        algorithm.check_problem(options, problem, rule)
        progress.begin("fitting", until=searching_ends * (done + 1) / len(degrees))
        searches += algorithm.search(options, problem, rule)

    # Choose one, and finish it.
    progress.begin("scoring", until=searching_ends + 0.1)
    choice = choose(searches, rule)
    for _ in range(MOST_EXTENSIONS):
        if not (choice.candidates.extends and rule.validates and grid_ends_too_soon(choice)):
            break
        longer = _on_longer_grid(algorithm, options, choice, rule)
        searches = [longer if search is choice.candidates else search for search in searches]
        choice = choose(searches, rule)
    chosen, problem = choice.candidates, choice.candidates.problem
    final = chosen.finish(choice.indices)
    report = final.report()
    params = chosen.params[choice.index] | report.params
    if problem.degree > 1 or isinstance(options.degree, list):
        params["degree"] = problem.degree
    predicted, out_of_fold, prediction_warnings = results.predictions(chosen, choice.index, final)

    spreads = {}
    if options.bootstrap:
        progress.begin("bootstrap", until=0.95)
        pinned = algorithm.pinned(options, params)
        quiet = Context(context.settings, Progress.silent())

        def refit(resample: TrainingRows) -> tuple[TrainingProblem, np.ndarray]:
            [candidates] = algorithm.search(pinned, _problem(pinned, resample, problem.degree, absorbs, quiet), rule)
            return candidates.problem, candidates.finish(follow(candidates, choice.index, rule)).full_fit

        spreads = bootstrap(problem, options.bootstrap, options.seed, refit)

    variables, terms, profile, predictor = results.predictor_of(problem, final.full_fit, report)
    details = {
        "params": params,
        "objective": report.objective,
        "coefficients": results.coefficient_table(problem, final.full_fit, report, spreads),
        **results.partly_listed(problem, report),
        "tests": report.tests,
        "statistics": report.statistics,
        "tuning": choice.tuning,
        "steps": results.steps_of(choice),
    }
    warnings = [*column_warnings(problem), *report.warnings, *prediction_warnings, *_caveats(choice, rule, report)]
    return Fit(
        family=final.family,
        variables=variables,
        terms=terms,
        profile=profile,
        predictor=predictor,
        predicted=predicted,
        out_of_fold=out_of_fold,
        details=details,
        warnings=warnings,
        without_holdout=algorithm.choosing_again(options, params, final) if rule.by == "holdout" else options,
        baselines=results.baselines_of(problem, report),
        path=results.path_of(chosen, choice.index),
        curves=results.curves_of(choice),
    )


def _on_longer_grid(algorithm: LinearAlgorithm[O], options: O, choice: Choice, rule: Rule) -> Candidates:
    """The chosen search again, with its grid carried on in the same steps."""
    chosen = choice.candidates
    assert chosen.along
    values = [params[chosen.along] for params in chosen.params]
    step = values[-1] / values[-2]
    more = values[-1] * step ** np.arange(1, np.ceil(EXTENSION_DECADES / abs(np.log10(step))) + 1)
    longer = algorithm.pinned(options, chosen.params[-1] | {chosen.along: [*values, *more.tolist()]})
    [candidates] = algorithm.search(longer, chosen.problem, rule)
    return replace(candidates, warnings=chosen.warnings, extends=True)


def _problem(
    options: LinearOptions, rows: TrainingRows, degree: int, absorbs: bool, context: Context
) -> TrainingProblem:
    traits = rows.plan.traits
    preparation = Preparation(
        degree=degree,
        intercept=rows.plan.intercept,
        standardize=options.standardize or traits.ignores_scale,
        cross_products=traits.needs_cross_products,
        centres_powers=traits.ignores_basis,
        absorbs=absorbs,
        penalty_factors=options.penalty_factors,
        limits=options.limits,
    )
    if rows.features is not None:
        return TrainingProblem(rows, rows.features, preparation, context)
    # Which category comes first in a subset depends on the subset.
    chooses_subsets = traits.penalty_factors == "keep"
    without_baseline: Any = "none" if options.intercept else "all" if chooses_subsets else "first"
    features = polynomial_features(rows.feature_variables, degree, options.interactions, without_baseline)
    return TrainingProblem(rows, features, preparation, context)


def _caveats(choice: Choice, rule: Rule, report: Report) -> list[Notice]:
    caveats = []
    if rule.by == "holdout" and choice.tuning:
        caveats.append(CHOSEN_BY_HOLDOUT)
    if rule.validates and grid_ends_too_soon(choice):
        message = "The weakest penalty tried won, and scores were still improving. Try weaker ones: "
        caveats.append(Notice(code="grid_edge", message=message + "set `alpha_min_ratio`, `alpha` or `C`."))
    if "p_value" in report.columns and (choice.tuning or choice.candidates.steps is not None):
        message = "The terms were chosen on these rows, so p-values and intervals are optimistic."
        caveats.append(Notice(code="optimistic", message=message))
    return caveats

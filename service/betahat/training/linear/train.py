"""The course of every linear fit: search each degree, choose a candidate, predict with it, report it."""

from math import comb, prod
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, Discriminator, Field, Tag

from betahat.errors import Invalid, Notice, did_you_mean, quote
from betahat.models.terms import families
from betahat.options import ColumnName
from betahat.settings import Settings
from betahat.training.algorithms.base import Trained, TrainOptions, check_memory
from betahat.training.design.design import Design
from betahat.training.design.problem import TrainingProblem, is_wide
from betahat.training.diagnosis import column_warnings
from betahat.training.linear.bootstrap import spreads
from betahat.training.linear.candidates import Candidates
from betahat.training.linear.results import (
    coefficient_table,
    curves_of,
    linear_predictor,
    path_of,
    predictions,
)
from betahat.training.linear.selection import By, Choice, Rule, Select, choose, follow, nothing_to_tune_on
from betahat.training.options import DEFAULT_FOLDS
from betahat.training.plan import ColumnPlan, is_zero_or_one
from betahat.training.rows.rows import TrainingRows

T = TypeVar("T")

GRID_SIZE = 100


def _in_range(strength: float) -> float:
    if not 1e-100 <= strength <= 1e100:
        raise ValueError("give a positive number, from 1e-100 to 1e100. `ols` and `logistic` fit with no penalty")
    return strength


# A list is told from a number before validation, so that a fault is reported once, not for both forms.
_BY_FORM = Discriminator(lambda value: "list" if isinstance(value, list) else "one")
_Many = Annotated[list[T], Field(min_length=1, max_length=1000), Tag("list")]
OneOrMany = Annotated[Annotated[T, Tag("one")] | _Many[T], _BY_FORM]

Degrees = OneOrMany[Annotated[int, Field(ge=1, le=20)]]
Strengths = OneOrMany[Annotated[float, AfterValidator(_in_range), Field(json_schema_extra={"exclusiveMinimum": 0})]]
Ratios = OneOrMany[Annotated[float, Field(ge=0, le=1)]]
Pair = Annotated[list[ColumnName], Field(min_length=2, max_length=2)]


def as_list(value: T | list[T]) -> list[T]:
    return list(dict.fromkeys(value)) if isinstance(value, list) else [value]


class LinearOptions(TrainOptions):
    intercept: bool = True
    """It is never penalised."""
    standardize: bool = True
    """Penalties act on terms scaled by their SD. Estimates are always in original units."""
    degree: Degrees = 1
    """Powers and products of the numeric features up to this degree. A list is tuned."""
    interactions: list[Pair] = Field([], max_length=10_000)
    """Pairs of features whose products are terms too."""
    select: Select | None = None
    bootstrap: int = Field(0, ge=0, le=10_000)
    """Resamples for each coefficient's spread, interval and share of non-zero fits."""

    def searches(self, problem: TrainingProblem, rule: Rule) -> list[Candidates]:
        """The algorithm's candidates on every fold of the problem."""
        raise NotImplementedError

    @property
    def selects_by(self) -> tuple[By, ...]:
        """The ways it can choose, its default first."""
        return "cv", "holdout", "aic", "bic"

    @property
    def tunes(self) -> bool:
        """Whether it has more than one candidate at each degree."""
        return False

    @property
    def scales_terms(self) -> bool:
        """Scale matters only to a penalty; without one, fits are always scaled, for accuracy."""
        return self.standardize

    @property
    def needs_cross_products(self) -> bool:
        return True

    def gives_probabilities(self, plan: ColumnPlan) -> bool:
        return False

    def has_wide_method(self, plan: ColumnPlan) -> bool:
        """Whether it does without a matrix of terms by terms when the rows are fewer."""
        return True

    def check(self, plan: ColumnPlan, settings: Settings) -> None:
        super().check(plan, settings)
        features = {column.name for column in plan.features}
        for index, pair in enumerate(self.interactions):
            for name in pair:
                if name not in features:
                    detail = f"{quote(name)} is not among the features in use.{did_you_mean(name, features)}"
                    raise Invalid("unknown_column", detail, f"/interactions/{index}")
            if pair[0] == pair[1] and pair[0] in plan.categories:
                detail = f"The category {quote(pair[0])} cannot interact with itself."
                raise Invalid("invalid_option", detail, f"/interactions/{index}")
        rule = self._rule(plan)
        if rule.by == "cv" and self.cv is None and (self.tunes or len(as_list(self.degree)) > 1):
            raise nothing_to_tune_on(self.holdout is not None)
        # A column of numbers used as a category has no count of levels yet; `fit` checks again.
        widths = {column.name: column.distinct or 1 for column in plan.features}
        self._check_size(plan, widths, plan.target.distinct or 2, settings)

    def _rule(self, plan: ColumnPlan) -> Rule:
        select, probabilities = self.select or Select(), self.gives_probabilities(plan)
        by = select.by or ("cv" if select.metric or select.rule == "1se" else self.selects_by[0])
        rule = Rule(by, select.metric or ("log_loss" if probabilities else "mse"), select.rule == "1se")
        two_classes = plan.classification or is_zero_or_one(plan.target)
        leave_one_out = by == "cv" and self.cv is not None and self.cv.folds == "loo"
        for wrong, field, detail in (
            (by not in self.selects_by, "by", f"`{self.algorithm}` chooses by {', '.join(self.selects_by)}."),
            (by == "holdout" and not self.holdout, "by", "Choosing by `holdout` needs a `holdout`."),
            (rule.one_se and by != "cv", "rule", "The one-standard-error rule needs `by` to be `cv`."),
            (select.metric and not rule.validates, "metric", "A `metric` goes with `cv` or `holdout`."),
            (rule.metric == "log_loss" and not probabilities, "metric", "`log_loss` needs a logistic fit."),
            (rule.metric == "auc" and not two_classes, "metric", "`auc` needs a target with classes."),
            (rule.metric == "auc" and leave_one_out, "metric", "Leave-one-out has no AUC. Use folds."),
        ):
            if wrong:
                raise Invalid("invalid_option", detail, f"/select/{field}")
        return rule

    def _check_size(self, plan: ColumnPlan, widths: dict[str, int], classes: int, settings: Settings) -> None:
        numbers = [column for column in plan.features if column.name not in plan.categories]
        degree = max(as_list(self.degree))
        gaps = sum(column.missing > 0 for column in numbers) if plan.missing == "impute" else 0
        terms = comb(len(numbers) + gaps + degree, degree) + sum(widths.values()) - len(numbers)
        terms += sum(prod(widths[name] for name in pair) for pair in self.interactions)
        terms = min(terms, 10**30)
        folds = 1 if self.cv is None or self.cv.folds == "loo" else (self.cv.folds or DEFAULT_FOLDS) + 1
        outputs = classes if classes > 2 and self.gives_probabilities(plan) else 1
        if is_wide(terms, plan.rows) and self.has_wide_method(plan):
            values = (2 + 2 * settings.threads) * terms * plan.rows + 4 * (outputs * plan.rows) ** 2
        else:
            values = (folds * (4 + 2 * settings.threads) + 3 * folds * outputs**2) * terms**2
        values += (3 * folds * self._most_candidates + self.bootstrap) * outputs * terms
        check_memory(8 * values, f"{terms:,} terms on {plan.rows:,} rows", settings)

    @property
    def _most_candidates(self) -> int:
        given = {name: len(as_list(getattr(self, name, None))) for name in ("alpha", "C", "l1_ratio", "degree")}
        return max(GRID_SIZE, given["alpha"], given["C"]) * given["l1_ratio"] * given["degree"]

    def _study(self, sample: TrainingRows, degree: int) -> TrainingProblem:
        design = Design(sample.inputs, families(sample.inputs, degree, self.interactions))
        scale, cross = self.scales_terms, self.needs_cross_products
        return TrainingProblem(sample, design, intercept=self.intercept, standardize=scale, cross=cross)

    def fit(self, sample: TrainingRows) -> Trained:
        rule = self._rule(sample.plan)
        if sample.classes > 2 and rule.metric in ("mse", "mae"):
            raise Invalid("invalid_option", "More than two classes need `log_loss` or `auc`.", "/select/metric")
        widths = {column.name: column.width if column.levels else 1 for column in sample.inputs}
        self._check_size(sample.plan, widths, sample.classes, sample.settings)
        searches, degrees = [], []
        for degree in as_list(self.degree):
            sample.progress("summing", 0.05)
            found = self.searches(self._study(sample, degree), rule)
            searches += found
            degrees += [degree] * len(found)
        choice = choose(searches, degrees, rule)
        degree = next(degree for search, degree in zip(searches, degrees, strict=True) if search is choice.search)
        return self._describe(choice, degree, rule)

    def _describe(self, choice: Choice, degree: int, rule: Rule) -> Trained:
        search, index = choice.search, choice.indices[0]
        problem = search.problem
        problem.sample.progress("scoring", 0.8)
        final = search.final(choice.indices)
        report = search.report(index, final[0])
        params = search.params[index] | report.params
        if degree > 1 or isinstance(self.degree, list):
            params["degree"] = degree
        fitted, out_of_fold, warnings = predictions(search, index, final)
        resampled = None
        if self.bootstrap:
            pinned = self.pinned(params)
            resampled = spreads(problem, self.bootstrap, self.seed, lambda s: pinned._refit(s, degree, index, rule))
        if rule.by == "holdout" and choice.tuning:
            message = "The holdout chose this model, so its holdout metrics are optimistic."
            warnings.append(Notice(code="optimistic", message=message))
        if rule.validates and _grid_ends_too_soon(choice):
            message = "The weakest penalty tried won, and scores were still improving. Try weaker ones: "
            warnings.append(Notice(code="grid_edge", message=message + "set `alpha_min_ratio`, `alpha` or `C`."))
        if "p_value" in report.columns and (choice.tuning or search.steps is not None):
            message = "The terms were chosen on these rows, so p-values and intervals are optimistic."
            warnings.append(Notice(code="optimistic", message=message))
        profile, predictor = linear_predictor(problem, final[0], report)
        details = {
            "params": params,
            "objective": report.objective,
            "coefficients": coefficient_table(problem, final[0], report, resampled),
            "statistics": report.statistics,
            "tuning": choice.tuning,
            "steps": _steps(choice),
        }
        warnings = [*column_warnings(problem), *report.warnings, *warnings]
        path, curves = path_of(search, index), curves_of(choice.best_of_degree, degree)
        return Trained(profile, predictor, search.probabilities, fitted, out_of_fold, details, warnings, path, curves)

    def pinned(self, params: dict[str, Any]) -> Self:
        """These options with the tuned values fixed, for a bootstrap resample."""
        return self.model_copy(update={k: v for k, v in params.items() if k in type(self).model_fields})

    def _refit(self, resample: TrainingRows, degree: int, index: int, rule: Rule) -> tuple[TrainingProblem, np.ndarray]:
        search = self.searches(self._study(resample, degree), rule)[0]
        return search.problem, search.final(follow(search, index, rule, first=0))[0]


def _grid_ends_too_soon(choice: Choice) -> bool:
    complexity, scores = choice.search.complexity, choice.scores
    if complexity is None or scores is None or len(scores) < GRID_SIZE or choice.indices[0] != complexity.argmax():
        return False
    before, last = scores[np.argsort(complexity)[-2:]]
    # A fit that is all but exact improves by a steady share for ever.
    return bool(abs(before - last) > 1e-4 * np.nanmax(scores))


def _steps(choice: Choice) -> list[dict[str, Any]] | None:
    if choice.search.steps is None:
        return None
    scores = [None] * len(choice.search.params) if choice.scores is None else choice.scores.tolist()
    return [fields | {"score": fields.get("score", scores[candidate])} for fields, candidate in choice.search.steps]

"""Refusals of a linear fit: options that do not go together, and more terms than memory allows."""

from bisect import bisect_right
from math import comb, prod

from betahat.errors import Invalid, did_you_mean, quote
from betahat.families import Family, NegativeBinomial
from betahat.formula.expressions import columns_in
from betahat.formula.shapes import Shape
from betahat.settings import Settings
from betahat.training.context import too_much_memory
from betahat.training.design.levels import MOST_UNABSORBED_LEVELS, is_worth_absorbing, widest_lone_category
from betahat.training.design.problem import is_wide
from betahat.training.linear.selection import Rule, nothing_to_tune_on
from betahat.training.options import DEFAULT_FOLDS, LinearOptions, Select, as_list
from betahat.training.plan import ColumnPlan
from betahat.training.rows.rows import TrainingRows

# Measured: the memory for each row's place, fold and target, and for the copies of each of its predictions.
BYTES_A_ROW, BYTES_A_PREDICTION = 64, 40
WORKING_BYTES = 64 << 20
# Measured: the further matrices, of absorbed levels by other terms, that standard errors take.
BORDERS_FOR_ERRORS = 4
FOR_MANY_LEVELS = (
    "Memory is linear in the levels of one category for `ols`, `ridge`, and `glm` or two-class `logistic` with no "
    "penalty or `l2`, if it is in no interaction and there are no `limits` and no leave-one-out."
)


def check_options(options: LinearOptions, plan: ColumnPlan, settings: Settings) -> None:
    features = {column.name for column in plan.features}
    for index, pair in enumerate(options.interactions):
        for name in pair:
            if name not in features:
                detail = f"{quote(name)} is not among the features in use.{did_you_mean(name, features)}"
                raise Invalid("unknown_column", detail, f"/interactions/{index}")
        if pair[0] == pair[1] and pair[0] in plan.categories:
            detail = f"The category {quote(pair[0])} cannot interact with itself."
            raise Invalid("invalid_option", detail, f"/interactions/{index}")
    rule = selection_rule(options, plan, plan.likely_family)
    if rule.by == "cv" and options.cv is None and (plan.traits.candidates > 1 or len(as_list(options.degree)) > 1):
        raise nothing_to_tune_on(plan.traits, options.holdout is not None)
    # The levels of a numeric category and the folds of a column are not counted yet. `check_size` checks again.
    widths = {column.name: column.distinct or 1 for column in plan.features}
    imputed = [c for c in plan.features if c.missing and c.name not in plan.categories and plan.missing == "impute"]
    fits = 1 if options.cv is None or options.cv.folds == "loo" else (options.cv.folds or DEFAULT_FOLDS) + 1
    if plan.terms is None:
        terms = _count_terms(options, plan, widths, len(imputed))
    else:
        shapes = plan.terms.shapes
        terms = sum(prod(_width_of(shapes[index], widths) for index in term) for term in plan.terms.terms)
    _check_memory(options, plan, terms, _widest_planned(options, plan, widths), plan.likely_family, fits, settings)


def _widest_planned(options: LinearOptions, plan: ColumnPlan, widths: dict[str, int]) -> int:
    """The levels of the widest category that is in no interaction."""
    if plan.terms is None:
        interacting = {name for pair in options.interactions for name in pair}
        return max((widths[name] for name in plan.categories - interacting if name in widths), default=0)
    alone = {index for term in plan.terms.terms for index in term}
    alone -= {index for term in plan.terms.terms if len(term) > 1 for index in term}
    return max((_width_of(plan.terms.shapes[index], widths) for index in alone), default=0)


def _may_absorb(options: LinearOptions, plan: ColumnPlan, family: Family) -> bool:
    leaves_one_out = options.cv is not None and options.cv.folds == "loo"
    return plan.traits.absorbs_levels and family.outputs == 1 and not options.limits and not leaves_one_out


def _width_of(shape: Shape, widths: dict[str, int]) -> int:
    return widths[columns_in(shape.expression)[0]] if shape.form == "category" and shape.kind == "categorical" else 1


def check_size(options: LinearOptions, rows: TrainingRows, settings: Settings) -> bool:
    """Refuse a fit that is too large, and say whether one that is not absorbs a category."""
    widths = {variable.name: variable.width if variable.is_category else 1 for variable in rows.variables}
    imputed = [variable for variable in rows.variables if variable.nullable and not variable.is_category]
    if rows.features is None:
        terms = _count_terms(options, rows.plan, widths, len(imputed))
        levels = _widest_planned(options, rows.plan, widths)
    else:
        # An imputed number brings each of its products a second time.
        slots = [variable.width if variable.is_category else 1 + variable.nullable for variable in rows.variables]
        groups = [group for feature in rows.features for group in feature.groups]
        terms = sum(slots) + sum(prod(slots[factor.variable] for factor in group) for group in groups if len(group) > 1)
        widest = widest_lone_category(groups, rows.variables)
        levels = 0 if widest is None else slots[widest]
    return _check_memory(options, rows.plan, terms, levels, rows.family, len(rows.partition.splits), settings)


def selection_rule(options: LinearOptions, plan: ColumnPlan, family: Family, is_survey: bool = False) -> Rule:
    """The request's `select` with its defaults filled in."""
    select, ways = options.select or Select(), plan.traits.selects_by
    # AIC takes each row for new evidence, in proportion to its weight. So it keeps features that only tell groups
    # apart, or that only fit a survey's heaviest rows.
    aic_overfits = options.cv is not None and ("group" in plan.dividers or is_survey)
    by = select.by or ("cv" if select.metric or select.rule == "1se" or aic_overfits else ways[0])
    rule = Rule(by, select.metric or family.metric, select.rule == "1se")
    has_classes = plan.classification or plan.zero_or_one
    leave_one_out = by == "cv" and options.cv is not None and options.cv.folds == "loo"
    compares_degrees = len(as_list(options.degree)) > 1
    for wrong, field, detail in (
        (by not in ways, "by", f"`{options.algorithm}` chooses by {', '.join(ways)}."),
        (by == "holdout" and not options.holdout, "by", "Choosing by `holdout` needs a `holdout`."),
        (rule.one_se and by != "cv", "rule", "The one-standard-error rule needs `by` to be `cv`."),
        (select.metric and not rule.validates, "metric", "A `metric` goes with `cv` or `holdout`."),
        (rule.metric == "log_loss" and not family.gives_probabilities, "metric", "`log_loss` needs a logistic fit."),
        (rule.metric == "auc" and not has_classes, "metric", "`auc` needs a target with classes."),
        (
            isinstance(family, NegativeBinomial) and compares_degrees and rule.validates and rule.metric == "deviance",
            "by",
            "Each degree has its own theta, so their deviances do not compare. Choose by `aic`, or the metric `mse`.",
        ),
        (rule.metric == "auc" and leave_one_out, "metric", "Leave-one-out has no AUC. Use folds."),
        (
            rule.metric in ("mse", "mae") and family.outputs > 1,
            "metric",
            "More than two classes need `log_loss` or `auc`.",
        ),
    ):
        if wrong:
            raise Invalid("invalid_option", detail, f"/select/{field}")
    return rule


def _count_terms(options: LinearOptions, plan: ColumnPlan, widths: dict[str, int], imputed: int) -> int:
    """The raw terms at the highest degree, counted without listing them."""
    numbers = sum(column.name not in plan.categories for column in plan.features)
    degree = max(as_list(options.degree))
    polynomial = comb(numbers + imputed + degree, degree)
    dummies = sum(widths.values()) - numbers
    interactions = sum(prod(widths[name] for name in pair) for pair in options.interactions)
    return min(polynomial + dummies + interactions, 10**30)


def _needs_gram(options: LinearOptions) -> bool:
    """Only an L1 penalty lets limits and penalty factors do without a matrix of terms by terms."""
    has_l1 = options.algorithm in ("lasso", "elasticnet") or getattr(options, "penalty", "") in ("l1", "elasticnet")
    return bool(options.limits or options.penalty_factors) and not has_l1


def _check_memory(
    options: LinearOptions, plan: ColumnPlan, terms: int, levels: int, family: Family, fits: int, settings: Settings
) -> bool:
    """`levels` are those of the category that could be absorbed. The answer is whether it is."""
    outputs, threads, degrees = family.outputs, settings.threads, len(as_list(options.degree))
    has_wide_method = plan.traits.wide_method == "every family" or family.is_least_squares
    absorbed = levels if _may_absorb(options, plan, family) and is_worth_absorbing(levels, terms) else 0

    def needed_bytes(terms: int) -> int:
        if not absorbed and is_wide(terms, plan.rows) and has_wide_method and not _needs_gram(options):
            matrices = (2 + 2 * threads) * terms * plan.rows + 4 * (outputs * plan.rows) ** 2
        else:
            # Moments by segment and by fold, those of the chunks in progress, and each fit's Hessians.
            matrices = fits * (2 + 2 * degrees + 2 * threads + 3 * outputs**2) * terms * (terms - absorbed)
            matrices += BORDERS_FOR_ERRORS * absorbed * (terms - absorbed) if plan.traits.has_errors else 0
        coefficients = (3 * fits * plan.traits.candidates * degrees + options.bootstrap) * outputs * terms
        # A bootstrap holds a resample beside the rows themselves.
        for_rows = (2 if options.bootstrap else 1) * (WORKING_BYTES + BYTES_A_ROW * plan.rows)
        return 8 * (matrices + coefficients) + for_rows + BYTES_A_PREDICTION * outputs * plan.rows

    if needed_bytes(terms) <= settings.max_training_bytes:
        return bool(absorbed)
    what = f"{terms:,} terms on {plan.rows:,} rows" + (f", in {fits - 1} folds," if fits > DEFAULT_FOLDS + 1 else "")
    remedy = "Use fewer features, levels or folds, or a lower degree."
    too_many = bisect_right(range(absorbed, min(terms, 10**12)), settings.max_training_bytes, key=needed_bytes)
    if too_many > 1:
        beside = f" beside the {absorbed:,} levels" if absorbed else ""
        remedy = f"That allows this request {too_many - 1:,} terms{beside}. {remedy}"
    most_levels = max([levels, *(column.distinct or 0 for column in plan.features if column.name in plan.categories)])
    if not absorbed and most_levels > MOST_UNABSORBED_LEVELS:
        remedy += f" {FOR_MANY_LEVELS}"
    raise too_much_memory(needed_bytes(terms), what, remedy, settings)

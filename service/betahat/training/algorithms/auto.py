"""`auto`: the short list of ordinary requests that suit a target."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from betahat.errors import Invalid
from betahat.formula.syntax import MOST_CHARACTERS, spelt
from betahat.tables.schema import Column, TableInfo
from betahat.tables.stored import StoredTable
from betahat.training.options import SAID_BY_A_FORMULA, TrainOptions
from betahat.training.plan import ColumnPlan, plan_columns
from betahat.training.traits import AlgorithmTraits

Request = dict[str, Any]
Tried = Literal[
    "ols",
    "ridge",
    "lasso",
    "elasticnet",
    "logistic",
    "glm",
    "stepwise",
    "best_subset",
    "lars",
    "bayesian_ridge",
    "gradient_boosting",
]

SPLINE_TERMS = 3
MOST_SPLINES, FEWEST_ROWS_FOR_SPLINES, FEWEST_VALUES_FOR_A_SPLINE = 40, 50, 10
# A search among more features than this takes longer than all the other fits.
MOST_FEATURES_TO_SEARCH = 30
# A target is skewed past this.
SKEWED = 0.75
LOOKED_AT_ROWS = 100_000


class Auto(TrainOptions):
    """Tries what suits the target on the same rows and folds, and keeps the best, or a linear model as good."""

    algorithm: Literal["auto"] = "auto"
    among: list[Tried] | None = Field(None, min_length=1, max_length=10)
    """The algorithms to try. By default all that suit the target."""


def plan_for_auto(info: TableInfo, options: Auto) -> ColumnPlan:
    if options.cv is None and options.holdout is None:
        raise Invalid("nothing_to_tune_on", "`auto` compares models by `cv` or a `holdout`, so it needs one.", "/cv")
    traits = AlgorithmTraits(classifies="zero or one", gives_probabilities=True)
    plan = plan_columns(info, options, traits)
    if options.task or plan.classification or plan.left_side.logarithm or not _is_two_codes(plan.target):
        return plan
    return plan_columns(info, options.model_copy(update={"task": "classification"}), traits)


def _is_two_codes(target: Column) -> bool:
    """Classes are often saved as 1 and 2."""
    return bool(target.integer) and isinstance(target.min, int | float) and target.max == target.min + 1


def requests_for(options: Auto, plan: ColumnPlan, table: StoredTable) -> list[Request]:
    """From the plainest. Missing values are imputed unless the request says otherwise, so all get the same rows."""
    shared = plan.options.model_dump(exclude_defaults=True, exclude={"algorithm", "among", "name", "tags"})
    if any(column.missing for column in plan.features):
        shared.setdefault("missing", "impute")
    unspecified = {name: value for name, value in shared.items() if name not in SAID_BY_A_FORMULA}
    among = list(dict.fromkeys(options.among or ()))
    variants = list(_of_classes(plan, table) if plan.classification else _of_numbers(plan, table, "glm" in among))
    variants.append({"algorithm": "gradient_boosting"})
    # The rest are tried only when they are asked for.
    usual = {"logistic", "glm", *(variant["algorithm"] for variant in variants)}
    variants += [
        {"algorithm": name} for name in among if name not in usual and (name == "stepwise" or not plan.classification)
    ]
    requests = [
        (unspecified if "formula" in variant else shared) | variant
        for variant in variants
        if (not among or variant["algorithm"] in among) and len(variant.get("formula", "")) <= MOST_CHARACTERS
    ]
    if not requests:
        raise Invalid("invalid_option", "None of the algorithms in `among` suits this target.", "/among")
    return requests


def _of_classes(plan: ColumnPlan, table: StoredTable) -> Iterator[Request]:
    yield {"algorithm": "logistic"}
    yield {"algorithm": "logistic", "penalty": "l2"}
    yield {"algorithm": "logistic", "penalty": "l1"}
    if curved := _right_side(plan, table, with_splines=True):
        yield {"algorithm": "logistic", "penalty": "l2", "formula": f"{spelt(plan.target.name)} ~ {curved}"}


def _of_numbers(plan: ColumnPlan, table: StoredTable, wants_glm: bool) -> Iterator[Request]:
    yield from ({"algorithm": algorithm} for algorithm in ("ols", "ridge", "lasso", "lars"))
    if len(plan.features) <= MOST_FEATURES_TO_SEARCH:
        yield {"algorithm": "stepwise"}
    target, curved = spelt(plan.target.name), _right_side(plan, table, with_splines=True)
    if curved:
        yield {"algorithm": "ridge", "formula": f"{target} ~ {curved}"}
    if plan.left_side.logarithm or not isinstance(least := plan.target.min, int | float) or least < 0:
        return
    # An offset is nearly always the logarithm of an exposure, which means nothing without a log link.
    if not (wants_glm or plan.offset or (plan.terms is None and _is_skewed(_sample(table, plan.target.name)))):
        return
    # Amounts and counts: what acts on them tends to multiply.
    family = "poisson" if plan.target.integer and least <= 1 else "gamma" if least > 0 else "tweedie"
    yield {"algorithm": "glm", "family": family, "penalty": "l2"}
    logarithm = "log" if least > 0 else "log1p"
    for right_side in filter(None, [_right_side(plan, table, with_splines=False), curved]):
        yield {"algorithm": "ridge", "formula": f"{logarithm}({target}) ~ {right_side}"}


def _sample(table: StoredTable, name: str) -> np.ndarray:
    values = table.numbers(name)[:: -(-table.rows // LOOKED_AT_ROWS)].astype(float)
    return values[~np.isnan(values)]


def _is_skewed(values: np.ndarray) -> bool:
    centred = values / (abs(values).max(initial=0) or 1)
    centred -= centred.mean() if len(centred) else 0
    return bool(len(centred) > 2 and np.mean(centred**3) > SKEWED * np.mean(centred**2) ** 1.5)


def _takes_a_spline(values: np.ndarray) -> bool:
    """Its knots must stay apart in any share of the rows, so twice as many quantiles must be."""
    if len(np.unique(values)) < FEWEST_VALUES_FOR_A_SPLINE:
        return False
    return bool((np.diff(np.quantile(values, np.linspace(0, 1, 2 * SPLINE_TERMS + 1))) > 0).all())


def _right_side(plan: ColumnPlan, table: StoredTable, with_splines: bool) -> str | None:
    """The features as a formula's terms. None if the request has its own, or if no spline suits them."""
    numbers = [c.name for c in plan.features if c.kind == "numeric" and c.name not in plan.categories]
    curved: set[str] = set()
    if with_splines and len(numbers) <= MOST_SPLINES and plan.rows >= FEWEST_ROWS_FOR_SPLINES:
        curved = {name for name in numbers if _takes_a_spline(_sample(table, name))}
    if plan.terms is not None or (with_splines and not curved):
        return None

    def term(name: str) -> str:
        if name in curved:
            return f"ns({spelt(name)}, {SPLINE_TERMS})"
        return f"factor({spelt(name)})" if name in plan.options.categorical else spelt(name)

    return " + ".join(term(column.name) for column in plan.features)

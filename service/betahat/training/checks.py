"""Refusals of options that do not suit the algorithm or the target."""

from betahat.errors import Invalid
from betahat.families import Family
from betahat.training.options import Cluster, LinearOptions, TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.planning.target import family_named_in


def check_fit_options(options: TrainOptions, plan: ColumnPlan, family: Family, classes: int) -> None:
    """`classes` is their number, or 0 for a regression."""
    traits, name = plan.traits, f"`{options.algorithm}`"
    resamples_clusters = (
        isinstance(options.errors, Cluster) and isinstance(options, LinearOptions) and options.bootstrap
    )
    leave_one_out = options.cv is not None and options.cv.folds == "loo"
    family_name = family_named_in(options)
    factors = set(options.penalty_factors.values())
    for wrong, option, detail in (
        (family_name and classes > 2, "family", f"`binomial` fits two classes, not {classes}. Leave `family` out."),
        (
            plan.offset and classes and (family.outputs > 1 or family.is_least_squares),
            "formula",
            "With classes, an `offset` needs a logistic fit of two.",
        ),
        (options.weights_are and options.weights is None, "weights_are", "`weights_are` needs `weights`."),
        (
            options.class_weight is not None and not family.gives_probabilities,
            "class_weight",
            "`class_weight` needs a fit that gives probabilities of classes. With least squares, set a `threshold`.",
        ),
        (
            options.errors is not None and not traits.has_errors and not resamples_clusters,
            "errors",
            f"This {name} fit has no standard errors: only unpenalised linear fits do. For spreads, use `bootstrap`.",
        ),
        (
            options.errors is not None and options.class_weight is not None and not resamples_clusters,
            "errors",
            "A fit with `class_weight` has no standard errors. For spreads, use `bootstrap`.",
        ),
        (
            options.limits and not traits.takes_limits,
            "limits",
            f"This {name} fit has no way to hold a coefficient at a bound. Use `ols`, `lasso` or `logistic`.",
        ),
        (
            options.limits and family.outputs > 1,
            "limits",
            "With more than two classes only differences of coefficients mean anything, so they cannot have `limits`.",
        ),
        (options.limits and leave_one_out, "limits", "With `limits` leave-one-out has no closed form. Use folds."),
        (
            factors and traits.penalty_factors == "none",
            "penalty_factors",
            f"This {name} fit has no penalty for each term. Use `lasso`, `ridge`, or a `penalty` with `logistic`.",
        ),
        (
            factors - {0, 1} and traits.penalty_factors == "keep",
            "penalty_factors",
            f"{name} keeps or drops each feature, so a factor is 0, to always keep it, or 1.",
        ),
        (
            (options.threshold is not None or options.costs) and classes != 2,
            "threshold" if options.costs is None else "costs",
            "A `threshold` or `costs` need two classes. For a 0/1 number, give a `positive_class`.",
        ),
        (options.threshold is not None and options.costs, "costs", "Give a `threshold` or `costs`, not both."),
        (
            options.threshold is not None and family.gives_probabilities and not 0 <= options.threshold <= 1,
            "threshold",
            "A `threshold` on probabilities lies between 0 and 1.",
        ),
        (options.costs and options.cv is None, "costs", "`costs` choose a threshold on out-of-fold rows. Give a `cv`."),
    ):
        if wrong:
            raise Invalid("invalid_option", detail, f"/{option}")

"""Gradient-boosted trees, by LightGBM: the non-linear yardstick for the linear models."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from betahat.errors import Invalid
from betahat.families import NegativeBinomial
from betahat.models.fitted import Trees
from betahat.settings import Settings
from betahat.tables.parallel import ordered_map
from betahat.training.boosting import BYTES_A_VALUE, TREES_OTHERWISE, Boosting, Growth
from betahat.training.context import Context, check_memory
from betahat.training.design.features import polynomial_features
from betahat.training.design.problem import Preparation, TrainingProblem
from betahat.training.design.profile import accepted_variables, profile_of
from betahat.training.diagnosis import column_warnings
from betahat.training.fit import Fit
from betahat.training.linear.theta import with_theta
from betahat.training.options import FamilyOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.partition import Split
from betahat.training.rows.rows import TrainingRows
from betahat.training.traits import AlgorithmTraits

MOST_TREES = 10_000
# Measured: memory for each row's score of each class, for each leaf that is kept, and for each leaf's histogram of a
# feature while a tree grows.
BYTES_A_SCORE, BYTES_A_LEAF, BYTES_A_HISTOGRAM = 64, 900, 4096


class GradientBoosting(FamilyOptions):
    """Boosted trees, to see how much a linear model leaves unexplained."""

    algorithm: Literal["gradient_boosting"]
    trees: int | None = Field(None, ge=1, le=MOST_TREES)
    """By default, as many as improve the fit on 15% of the training rows."""
    learning_rate: float = Field(0.1, ge=1e-4, le=1)
    leaves: int = Field(31, ge=2, le=4096)
    """The most leaves in a tree."""


class BoostingAlgorithm:
    def traits(self, options: GradientBoosting) -> AlgorithmTraits:
        return AlgorithmTraits(classifies="zero or one", gives_probabilities=True, stops_early=options.trees is None)

    def check(self, options: GradientBoosting, plan: ColumnPlan, settings: Settings) -> None:
        if not plan.features:
            raise Invalid("no_features", "Trees need a variable to split on.", "/formula")
        _room(options, plan, plan.likely_family.outputs, settings)

    def fit(self, options: GradientBoosting, rows: TrainingRows, context: Context) -> Fit:
        room = _room(options, rows.plan, rows.family.outputs, context.settings)
        context.progress.begin("summing", until=0.05)
        features = polynomial_features(rows.feature_variables) if rows.features is None else rows.features
        used = sorted({factor.variable for feature in features for group in feature.groups for factor in group})
        singly = polynomial_features(rows.variables)
        preparation = Preparation(cross_products=isinstance(rows.family, NegativeBinomial))
        problem = with_theta(TrainingProblem(rows, [singly[i] for i in used], preparation, context), np.empty(0, int))
        every = list(range(len(rows.variables)))
        variables, profile = accepted_variables(problem, every), profile_of(problem, every)
        splits, threads = rows.partition.splits, context.settings.threads
        # Fits side by side keep the cores busier than LightGBM's own threads do.
        at_once = min(threads, len(splits), room.fits)
        growth = Growth(
            options.trees, room.rounds, options.learning_rate, options.leaves, options.seed, threads // at_once
        )
        boosting = Boosting(growth, problem, used)
        context.progress.begin("boosting", until=0.95)
        booster, predicted, out_of_fold = _boost_every_split(boosting, at_once)

        gains = booster.feature_importance("gain")
        details = {
            "params": {
                "trees": booster.current_iteration(),
                "learning_rate": options.learning_rate,
                "leaves": options.leaves,
            },
            "objective": rows.family.loss_name,
            "importances": [
                {"feature": variables[used[index]].name, "importance": gains[index] / (gains.sum() or 1)}
                for index in np.argsort(-gains, kind="stable")
            ],
        }
        trees = Trees(boosting.text_of(booster, profile.take(used)), None if used == every else used)
        warnings = column_warnings(problem)
        return Fit(problem.family, variables, [], profile, trees, predicted, out_of_fold, details, warnings, options)


def _boost_every_split(boosting: Boosting, at_once: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """The trees of the full fit, their predictions of every row, and the same with each fold's for its test rows."""
    partition = boosting.rows.partition
    full_fit, *folds = partition.splits

    def fit(split: Split) -> tuple[Any, np.ndarray]:
        trains = np.isin(partition.segments, split.train)
        booster = boosting.boost(trains)
        if split is full_fit:
            return booster, boosting.predict(booster, trains, slice(None))
        return None, boosting.predict(booster, trains, partition.segments == split.test)

    results = ordered_map(fit, [full_fit, *folds], at_once, at_once)
    booster, predicted = next(results)
    out_of_fold = predicted.copy() if folds else predicted
    for done, (split, (_, tested)) in enumerate(zip(folds, results, strict=True), 2):
        out_of_fold[partition.segments == split.test] = tested
        boosting.context.progress.reach(done / len(partition.splits))
    return booster, predicted, out_of_fold


class Room(NamedTuple):
    """What memory allows: the rounds of one fit, each with a tree for each output, and such fits at once."""

    rounds: int
    fits: int


def _room(options: GradientBoosting, plan: ColumnPlan, outputs: int, settings: Settings) -> Room:
    """Too little is refused."""
    features, leaves = len(plan.features), min(options.leaves, plan.rows)
    fixed = plan.rows * (BYTES_A_VALUE * features + BYTES_A_SCORE * outputs) + BYTES_A_HISTOGRAM * leaves * features
    a_round = BYTES_A_LEAF * leaves * outputs
    what = f"Boosting on {plan.rows:,} rows of {features:,} features" + (
        f" and {outputs} classes" if outputs > 1 else ""
    )
    check_memory(
        fixed + a_round * (options.trees or TREES_OTHERWISE),
        what,
        "Use fewer `trees`, `leaves`, features or rows.",
        settings,
    )
    rounds = min(options.trees or MOST_TREES, (settings.max_training_bytes - fixed) // a_round)
    return Room(rounds, settings.max_training_bytes // (fixed + a_round * rounds))

"""Gradient-boosted trees, by LightGBM: the non-linear yardstick for the linear models."""

import re
from typing import Any, Literal

import numpy as np
from pydantic import Field

from betahat.models.fitted import Profile, Trees
from betahat.models.trees import import_lightgbm, tree_matrix, tree_scores
from betahat.settings import Settings
from betahat.training.context import Context, check_memory
from betahat.training.design.features import polynomial_features
from betahat.training.design.problem import Preparation, TrainingProblem
from betahat.training.design.profile import accepted_variables, profile_of
from betahat.training.diagnosis import column_warnings
from betahat.training.fit import Fit
from betahat.training.options import TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.rows import TrainingRows
from betahat.training.rows.splits import latest, whole_groups
from betahat.training.traits import AlgorithmTraits

MOST_TREES = 10_000
PATIENCE = 20
WATCHED_SHARE = 0.15
FEWEST_ROWS_TO_STOP_EARLY, TREES_OTHERWISE = 20, 100
# Below this, the rows that were watched for early stopping are worth a second fit that includes them.
MOST_ROWS_TO_REFIT = 20_000
# With fewer values than this, threads cost more than they give.
FEWEST_THREADED_VALUES = 100_000
# Measured: memory for each value of a feature, for each row's score of each class, for each leaf that is kept, and
# for each leaf's histogram of a feature while a tree grows.
BYTES_A_VALUE, BYTES_A_SCORE, BYTES_A_LEAF, BYTES_A_HISTOGRAM = 25, 64, 900, 4096
MOST_WRITTEN_OUT_BYTES = 1 << 28
OBJECTIVES = {"identity": "regression", "logit": "binary", "softmax": "multiclass"}


class GradientBoosting(TrainOptions):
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
        _most_rounds(options, plan, plan.likely_family.outputs, settings)

    def fit(self, options: GradientBoosting, rows: TrainingRows, context: Context) -> Fit:
        most_rounds = _most_rounds(options, rows.plan, rows.family.outputs, context.settings)
        context.progress.begin("summing", until=0.05)
        problem = TrainingProblem(rows, polynomial_features(rows.variables), Preparation(cross_products=False), context)
        every = list(range(len(rows.variables)))
        variables, profile = accepted_variables(problem, every), profile_of(problem, every)
        boosting = Boosting(options, problem, most_rounds)

        splits, segments = rows.partition.splits, rows.partition.segments
        context.progress.begin("boosting", until=0.05 + 0.9 / len(splits))
        booster = boosting.boost(rows.partition.trains)
        predicted = boosting.predict(booster, rows.partition.trains, slice(None))
        out_of_fold = predicted.copy() if rows.partition.cv_splits else predicted
        for done, split in enumerate(rows.partition.cv_splits, 2):
            context.progress.begin("boosting", until=0.05 + 0.9 * done / len(splits))
            trains, tested = np.isin(segments, split.train), segments == split.test
            out_of_fold[tested] = boosting.predict(boosting.boost(trains), trains, tested)

        gains = booster.feature_importance("gain")
        details = {
            "params": {
                "trees": booster.current_iteration(),
                "learning_rate": options.learning_rate,
                "leaves": options.leaves,
            },
            "objective": rows.family.loss_name,
            "importances": [
                {"feature": variables[index].name, "importance": gains[index] / (gains.sum() or 1)}
                for index in np.argsort(-gains, kind="stable")
            ],
        }
        # This lets LightGBM's own Python package code a DataFrame's categories as they are coded here.
        booster.pandas_categorical = [list(v.levels) for v in variables if v.levels is not None] or None
        trees = Trees(_with_missing_as_mean(booster.model_to_string(), profile))
        return Fit(variables, [], profile, trees, predicted, out_of_fold, details, column_warnings(problem), options)


def _most_rounds(options: GradientBoosting, plan: ColumnPlan, outputs: int, settings: Settings) -> int:
    """The rounds that memory allows, each with a tree for each output. Too few are refused."""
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
    return min(MOST_TREES, (settings.max_training_bytes - fixed) // a_round)


class Boosting:
    """Fits trees to any of the problem's rows, which masks mark."""

    def __init__(self, options: GradientBoosting, problem: TrainingProblem, most_rounds: int) -> None:
        self._lightgbm = import_lightgbm()
        self.options, self.rows, self.context, self.most_rounds = options, problem.rows, problem.context, most_rounds
        self.layout = problem.design.layout
        room_bytes = problem.context.settings.max_training_bytes // 4
        self.matrix = np.empty((len(self.rows.positions), len(self.layout.variables)))
        for run, values in self.rows.values_by_block():
            self.matrix[run] = tree_matrix(self.layout, values)
        # LightGBM keeps targets in single precision, so numbers are centred, and the first tree shifts them back.
        self.shift = problem.target_shift if problem.family.is_least_squares else 0.0
        # LightGBM's limits on a leaf count rows, so counted rows are written out where memory allows.
        written_out = self.rows.partition.counts.sum() * BYTES_A_VALUE * len(self.layout.variables)
        self.writes_out = self.rows.counted and written_out <= min(MOST_WRITTEN_OUT_BYTES, room_bytes)

    def _weights(self, members: np.ndarray) -> np.ndarray | None:
        """With a mean of 1, since LightGBM's limits on a leaf are not relative to it."""
        rows = self.rows
        weights = None if rows.weights is None or self.writes_out else rows.weights[members]
        if rows.class_weights:
            weights = np.array(rows.class_weights)[rows.actual[members]] * (1 if weights is None else weights)
        return None if weights is None else weights / weights.mean()

    def _params(self, rows: int) -> dict[str, Any]:
        family = self.rows.family
        return {
            "objective": OBJECTIVES[family.link.name],
            "num_class": family.outputs,
            "learning_rate": self.options.learning_rate,
            "num_leaves": self.options.leaves,
            # LightGBM's own minimums would leave a small table without a single split.
            "min_data_in_leaf": int(np.clip(rows // 10, 1, 20)),
            "min_data_per_group": int(np.clip(rows // 20, 1, 100)),
            # It also ignores any level with fewer rows than `cat_smooth`.
            "cat_smooth": float(np.clip(rows / 100, 1, 10)),
            "cat_l2": float(np.clip(rows / 100, 1, 10)),
            "min_data_in_bin": 1 if rows < 100 else 3,
            "num_threads": self.context.settings.threads if self.matrix.size >= FEWEST_THREADED_VALUES else 1,
            "seed": self.options.seed,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "verbosity": -1,
        }

    def _dataset(self, members: np.ndarray, binned_like: Any = None) -> Any:
        return self._lightgbm.Dataset(
            self.matrix[members],
            self.rows.actual[members] - self.shift,
            reference=binned_like,
            weight=self._weights(members),
            feature_name=_feature_names([variable.name for variable in self.layout.variables]),
            categorical_feature=self.layout.categories,
        )

    def _watched(self, members: np.ndarray) -> np.ndarray:
        """Which of them tell when to stop: the latest, whole groups, or else a share of each run of the target."""
        random, dependence = np.random.default_rng(self.options.seed), self.rows.dependence.take(members)
        if dependence.inseparable is not None:
            strata = self.rows.actual[members] if self.rows.classes else None
            return whole_groups(dependence.inseparable, strata, WATCHED_SHARE, random)
        if dependence.times is not None:
            return latest(dependence.times, WATCHED_SHARE)
        shuffled = random.permutation(len(members))
        ordered = shuffled[np.argsort(self.rows.actual[members][shuffled], kind="stable")]
        watched = np.zeros(len(members), bool)
        watched[ordered[np.arange(0.5 / WATCHED_SHARE, len(members), 1 / WATCHED_SHARE).astype(int)]] = True
        return watched

    def boost(self, trains: np.ndarray) -> Any:
        members = np.flatnonzero(trains)
        if self.writes_out and self.rows.partition.repeats is not None:
            members = np.repeat(members, self.rows.partition.repeats[members].astype(int))
        booster = self._grow(members)
        if self.shift:
            for leaf in range(booster.dump_model(1)["tree_info"][0]["num_leaves"]):
                booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + self.shift)
        return booster

    def _grow(self, members: np.ndarray) -> Any:
        lightgbm, params, rounds = self._lightgbm, self._params(len(members)), self.options.trees
        callbacks: list[Any] = [lambda _: self.context.progress.tick()]
        stops_early = rounds is None and len(members) >= FEWEST_ROWS_TO_STOP_EARLY
        if stops_early and (watched := self._watched(members)).any() and not watched.all():
            training = self._dataset(members[~watched])
            stopping = [*callbacks, lightgbm.early_stopping(PATIENCE, verbose=False)]
            validation = [self._dataset(members[watched], binned_like=training)]
            booster = lightgbm.train(params, training, self.most_rounds, validation, callbacks=stopping)
            if len(members) > MOST_ROWS_TO_REFIT:
                return booster
            rounds = max(booster.best_iteration, 1)
        return lightgbm.train(params, self._dataset(members), rounds or TREES_OTHERWISE, callbacks=callbacks)

    def predict(self, booster: Any, trains: np.ndarray, wanted: np.ndarray | slice) -> np.ndarray:
        """Shape (rows,) or (rows, classes). A level that the `trains` rows lack counts as their average."""
        weights, shares = None if self.rows.weights is None else self.rows.weights[trains], {}
        for index in self.layout.categories:
            slots = len(self.layout.variables[index].levels or ()) + 2
            shares[index] = np.bincount(self.matrix[trains, index].astype(int) % slots, weights, slots)
        linear = tree_scores(booster, self.matrix[wanted], shares, self.context.settings.threads)
        means = self.rows.family.link.inverse(linear.T)
        return means[0] if len(means) == 1 else means.T


def _feature_names(names: list[str]) -> list[str]:
    """LightGBM refuses JSON's punctuation in a name, and separates names by white space."""
    plain = [re.sub(r'[\s\x00-\x1f",:\[\]{}]', "_", name) for name in names]
    return plain if len(set(plain)) == len(plain) else [f"{name}_{index}" for index, name in enumerate(plain)]


def _with_missing_as_mean(text: str, profile: Profile) -> str:
    """LightGBM's text, in which a number that had no missing values sends one the way that its mean goes.

    LightGBM itself would take it for zero. In a split's decision type, bit 0 marks a category, bit 1 sends missing
    values left, and the next two bits say what is missing: 2 for NaN.
    """

    def rewritten(tree: re.Match[str]) -> str:
        features, thresholds, types = (tree[group].split() for group in (2, 3, 4))
        for split, (feature, threshold) in enumerate(zip(map(int, features), thresholds, strict=True)):
            if feature not in profile.shares and not profile.had_missing[feature]:
                types[split] = "10" if profile.means[feature] <= float(threshold) else "8"
        return tree[1] + " ".join(types)

    splits = r"^(split_feature=(.*)\nsplit_gain=.*\nthreshold=(.*)\ndecision_type=)(.*)$"
    # The trees' lengths in bytes only let them be parsed in parallel, and have now changed.
    return re.sub(splits, rewritten, re.sub(r"^tree_sizes=.*\n", "", text, count=1, flags=re.M), flags=re.M)

"""Growing LightGBM's trees on any of a problem's rows."""

import re
from typing import Any, NamedTuple

import numpy as np

from betahat.families import Binomial, Gaussian, Multinomial
from betahat.models.fitted import Profile
from betahat.models.trees import import_lightgbm, tree_matrix, tree_scores
from betahat.models.variables import VariableLayout
from betahat.training.design.problem import TrainingProblem
from betahat.training.rows.splits import latest, whole_groups

PATIENCE = 20
WATCHED_SHARE = 0.15
FEWEST_ROWS_TO_STOP_EARLY, TREES_OTHERWISE = 20, 100
# Below this, the rows that were watched for early stopping are worth a second fit that includes them.
MOST_ROWS_TO_REFIT = 20_000
# Past this, a fold's quantiles are those of all the rows, so all fits share one binning, as in `lightgbm.cv`.
MOST_ROWS_TO_BIN_AGAIN = 50_000
# With fewer values than this, threads cost more than they give.
FEWEST_THREADED_VALUES = 100_000
# Measured: memory for each value of a feature.
BYTES_A_VALUE = 25
MOST_WRITTEN_OUT_BYTES = 1 << 28
# LightGBM has these families' losses itself. It is handed the gradients of any other.
OWN_OBJECTIVES = {Gaussian: "regression", Binomial: "binary", Multinomial: "multiclass"}
# The objectives under which LightGBM itself undoes a link, for those who predict from the exported text.
OBJECTIVE_OF_LINK = {"log": "poisson", "logit": "cross_entropy"}
# Newton's step for a leaf can be huge under a log link, where the curvature changes quickly.
LONGEST_STEP = 2.0


class Growth(NamedTuple):
    """`rounds` is None where they are found by stopping early."""

    rounds: int | None
    most_rounds: int
    learning_rate: float
    leaves: int
    seed: int
    # The threads of one fit.
    threads: int


class Boosting:
    """Fits trees to any of the problem's training rows, which masks mark. Several threads may do so at once.

    `features` are the variables that the trees split on.
    """

    def __init__(self, growth: Growth, problem: TrainingProblem, features: list[int]) -> None:
        self._lightgbm = import_lightgbm()
        self.growth, self.rows, self.context = growth, problem.rows, problem.context
        self.layout = VariableLayout([self.rows.variables[index] for index in features])
        room_bytes = problem.context.settings.max_training_bytes // 4
        self.matrix = np.empty((len(self.rows.positions), len(features)))
        for run, values in self.rows.values_by_block():
            self.matrix[run] = tree_matrix(problem.design.layout, values, features)
        family, mean = problem.family, problem.target_mean(problem.full_fit)
        self.offsets = None if family.is_least_squares else self.rows.offsets
        self.objective = OWN_OBJECTIVES.get(type(family)) if self.offsets is None else None
        self.scale = family.scale(mean)
        # What every score starts from, which the first tree is given afterwards. LightGBM keeps targets in single
        # precision, so numbers are centred.
        self.shift = problem.target_shift if family.is_least_squares else 0.0
        if self.objective is None:
            self.shift = float(self.rows.start(mean)[0])
        # LightGBM's limits on a leaf count rows, so counted rows are written out where memory allows.
        written_out = self.rows.partition.counts.sum() * BYTES_A_VALUE * len(features)
        self.writes_out = self.rows.counted and written_out <= min(MOST_WRITTEN_OUT_BYTES, room_bytes)
        # The problem's training rows, each as often as it is written out.
        self.members = np.flatnonzero(self.rows.partition.trains)
        if self.writes_out and self.rows.partition.repeats is not None:
            self.members = np.repeat(self.members, self.rows.partition.repeats[self.members].astype(int))
        self._shared_bins = None
        if len(self.members) > MOST_ROWS_TO_BIN_AGAIN:
            params = self._binning_params(len(self.members), self.context.settings.threads)
            self._shared_bins = self._unbinned(self.members, params=params).construct()

    def _weights(self, members: np.ndarray) -> np.ndarray | None:
        """With a mean of 1, since LightGBM's limits on a leaf are not relative to it."""
        rows = self.rows
        weights = None if rows.weights is None or self.writes_out else rows.weights[members]
        if rows.class_weights:
            weights = np.array(rows.class_weights)[rows.actual[members]] * (1 if weights is None else weights)
        return None if weights is None else weights / weights.mean()

    def _losses(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, ...]:
        """Each row's weighted loss, gradient and information, in units that do not depend on the target's."""
        family, y, weights = self.rows.family, dataset.get_label().astype(float), dataset.get_weight()
        information = family.information(scores[None], y)[0]
        losses, slopes = family.losses_and_slopes(scores[None, None].copy(), y)
        weights = (1.0 if weights is None else weights) / self.scale
        return losses[0] * weights, slopes[0, 0] * weights, information * weights

    def _params(self, rows: int) -> dict[str, Any]:
        family = self.rows.family
        objective: dict[str, Any] = {"objective": self.objective}
        if self.objective is None:
            objective = {"objective": lambda *scored: self._losses(*scored)[1:], "max_delta_step": LONGEST_STEP}
        return objective | {
            "num_class": family.outputs,
            "learning_rate": self.growth.learning_rate,
            "num_leaves": self.growth.leaves,
            # LightGBM's own minimums would leave a small table without a single split.
            "min_data_in_leaf": int(np.clip(rows // 10, 1, 20)),
            "min_data_per_group": int(np.clip(rows // 20, 1, 100)),
            # It also ignores any level with fewer rows than `cat_smooth`.
            "cat_smooth": float(np.clip(rows / 100, 1, 10)),
            "cat_l2": float(np.clip(rows / 100, 1, 10)),
            "deterministic": True,
            "force_col_wise": True,
            **self._binning_params(rows, self.growth.threads),
        }

    def _binning_params(self, rows: int, threads: int) -> dict[str, Any]:
        return {
            "min_data_in_bin": 1 if rows < 100 else 3,
            "feature_pre_filter": False,
            "num_threads": threads if self.matrix.size >= FEWEST_THREADED_VALUES else 1,
            "seed": self.growth.seed,
            "verbosity": -1,
        }

    def _dataset(self, places: np.ndarray, binned_like: Any = None) -> Any:
        if self._shared_bins is None:
            return self._unbinned(self.members[places], reference=binned_like)
        return self._shared_bins.subset(places.tolist(), self._binning_params(len(places), self.growth.threads))

    def _unbinned(self, members: np.ndarray, **options: Any) -> Any:
        starts = np.full(len(members), self.shift) + (0 if self.offsets is None else self.offsets[members])
        return self._lightgbm.Dataset(
            self.matrix if np.array_equal(members, np.arange(len(self.matrix))) else self.matrix[members],
            self.rows.response[members] - (self.shift if self.objective else 0.0),
            init_score=None if self.objective else starts,
            weight=self._weights(members),
            feature_name=_feature_names([variable.name for variable in self.layout.variables]),
            categorical_feature=self.layout.categories,
            **options,
        )

    def _watched(self, members: np.ndarray) -> np.ndarray:
        """Which of them tell when to stop: the latest, whole groups, or else a share of each run of the target."""
        random, dependence = np.random.default_rng(self.growth.seed), self.rows.dependence.take(members)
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
        booster = self._grow(np.flatnonzero(trains[self.members]))
        if self.shift:
            for leaf in range(booster.dump_model(1)["tree_info"][0]["num_leaves"]):
                booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + self.shift)
        return booster

    def _grow(self, places: np.ndarray) -> Any:
        """Trees for the rows at those places among `members`."""
        members = self.members[places]
        lightgbm, params, rounds = self._lightgbm, self._params(len(members)), self.growth.rounds
        callbacks: list[Any] = [lambda _: self.context.progress.tick()]
        stops_early = rounds is None and len(members) >= FEWEST_ROWS_TO_STOP_EARLY
        if stops_early and (watched := self._watched(members)).any() and not watched.all():
            training = self._dataset(places[~watched])
            stopping = [*callbacks, lightgbm.early_stopping(PATIENCE, verbose=False)]
            validation = [self._dataset(places[watched], binned_like=training)]
            metric = None if self.objective else lambda *scored: ("loss", self._losses(*scored)[0].mean(), False)
            booster = lightgbm.train(
                params, training, self.growth.most_rounds, validation, feval=metric, callbacks=stopping
            )
            if len(members) > MOST_ROWS_TO_REFIT:
                return booster
            rounds = max(booster.best_iteration, 1)
        return lightgbm.train(params, self._dataset(places), rounds or TREES_OTHERWISE, callbacks=callbacks)

    def predict(self, booster: Any, trains: np.ndarray, wanted: np.ndarray | slice) -> np.ndarray:
        """Shape (rows,) or (rows, classes). A level that the `trains` rows lack counts as their average."""
        weights, shares = None if self.rows.weights is None else self.rows.weights[trains], {}
        for index in self.layout.categories:
            slots = len(self.layout.variables[index].levels or ()) + 2
            shares[index] = np.bincount(self.matrix[trains, index].astype(int) % slots, weights, slots)
        linear = tree_scores(booster, self.matrix[wanted], shares, self.growth.threads)
        means = self.rows.family.link.inverse(linear.T + (0 if self.offsets is None else self.offsets[wanted]))
        return means[0] if len(means) == 1 else means.T

    def text_of(self, booster: Any, profile: Profile) -> str:
        """LightGBM's text of the trees. `profile` is that of their features."""
        # This lets LightGBM's own Python package code a DataFrame's categories as they are coded here.
        booster.pandas_categorical = [list(v.levels) for v in self.layout.variables if v.levels is not None] or None
        text = _with_missing_as_mean(booster.model_to_string(), profile)
        if self.objective is None and (objective := OBJECTIVE_OF_LINK.get(self.rows.family.link.name)):
            text = re.sub(
                r"^(objective=.*\n)?(?=feature_names=)", f"objective={objective}\n", text, count=1, flags=re.M
            )
        return text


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

"""Gradient-boosted trees, by LightGBM: the non-linear yardstick for the linear models."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from betahat.models.terms import families
from betahat.models.tree_scores import raw_scores
from betahat.settings import Settings
from betahat.training.algorithms.base import Trained, TrainOptions, check_memory
from betahat.training.design.design import Design
from betahat.training.design.problem import TrainingProblem
from betahat.training.design.profile import profile_of
from betahat.training.diagnosis import column_warnings
from betahat.training.linear.scoring import respond
from betahat.training.plan import AlgorithmTraits, ColumnPlan
from betahat.training.rows.rows import TrainingRows

MOST_TREES = 10_000
PATIENCE = 20
WATCHED_SHARE = 0.15
FEWEST_ROWS_TO_STOP_EARLY, TREES_OTHERWISE = 20, 100
# Below this, the rows that were watched for early stopping are worth a second fit that includes them.
MOST_ROWS_TO_REFIT = 20_000
# With fewer values than this, threads cost more than they give.
FEWEST_THREADED_VALUES = 100_000


class GradientBoosting(TrainOptions):
    """Boosted trees, to see how much a linear model leaves unexplained."""

    algorithm: Literal["gradient_boosting"]
    trees: int | None = Field(None, ge=1, le=MOST_TREES)
    """By default, as many as improve the fit on 15% of the training rows."""
    learning_rate: float = Field(0.1, ge=1e-4, le=1)
    leaves: int = Field(31, ge=2, le=4096)
    """The most leaves in a tree."""

    @property
    def traits(self) -> AlgorithmTraits:
        return AlgorithmTraits(classifies="zero or one", many_classes=True)

    def check(self, plan: ColumnPlan, settings: Settings) -> None:
        super().check(plan, settings)
        columns = len(plan.features)
        check_memory(25 * plan.rows * columns, f"Boosting on {plan.rows:,} rows of {columns:,} features", settings)

    def fit(self, sample: TrainingRows) -> Trained:
        design = Design(sample.inputs, families(sample.inputs, 1, []))
        problem = TrainingProblem(sample, design, intercept=True, standardize=True, cross=False)
        profile = profile_of(problem, list(range(len(sample.inputs))))
        segments = sample.partition.segment_of_row[sample.used]
        matrix = np.empty((len(segments), len(profile.inputs)))
        for index, column in enumerate(profile.inputs):
            matrix[:, index] = column.read_all(sample.table)[sample.used]
        # LightGBM keeps targets in single precision, so they are centred, and the first tree shifts them back.
        offset = 0.0 if sample.classes else problem.target_shift
        actual = sample.actual[sample.used] - offset
        weights = None if sample.weights is None else sample.weights[sample.used]

        splits = sample.partition.splits
        for number, split in enumerate(splits):
            rows = np.flatnonzero(np.isin(segments, split.train))
            booster = self._boost(sample, matrix, actual, weights, rows, number / len(splits))
            if offset:
                for leaf in range(booster.dump_model(1)["tree_info"][0]["num_leaves"]):
                    booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + offset)
            shares = {}
            for index in profile.shares:
                slots = len(profile.inputs[index].levels or ()) + 1
                own = matrix[rows, index].astype(int) % slots
                shares[index] = np.bincount(own, None if weights is None else weights[rows], slots)
            scored = slice(None) if number == 0 else segments == split.test
            raw = raw_scores(booster, matrix[scored], shares, sample.settings.threads)
            predicted = respond(raw.T, bool(sample.classes)).T
            predicted = predicted if sample.classes > 2 else predicted[:, 0]
            if number == 0:
                whole, fitted = booster, predicted
                out_of_fold = fitted.copy() if len(splits) > 1 else None
            elif out_of_fold is not None:
                out_of_fold[scored] = predicted

        gains = whole.feature_importance("gain")
        importances = [
            {"feature": profile.inputs[index].name, "importance": gains[index] / (gains.sum() or 1)}
            for index in np.argsort(-gains, kind="stable")
        ]
        details = {
            "params": {
                "trees": whole.current_iteration(),
                "learning_rate": self.learning_rate,
                "leaves": self.leaves,
            },
            "objective": "sum(log loss)" if sample.classes else "RSS",
            "importances": importances,
        }
        # This lets LightGBM's own Python package code a DataFrame's categories as they are coded here.
        whole.pandas_categorical = [list(profile.inputs[index].levels or ()) for index in profile.shares] or None
        predictor = {"type": "trees", "text": whole.model_to_string()}
        return Trained(profile, predictor, bool(sample.classes), fitted, out_of_fold, details, column_warnings(problem))

    def _boost(
        self,
        sample: TrainingRows,
        matrix: np.ndarray,
        actual: np.ndarray,
        weights: Any,
        rows: np.ndarray,
        done: float,
    ) -> Any:
        import lightgbm

        classes = sample.classes
        params = {
            "objective": "multiclass" if classes > 2 else "binary" if classes else "regression",
            "num_class": classes if classes > 2 else 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            # LightGBM's own minimums would leave a small table without a single split.
            "min_data_in_leaf": int(np.clip(len(rows) // 10, 1, 20)),
            "min_data_per_group": int(np.clip(len(rows) // 20, 1, 100)),
            "min_data_in_bin": 1 if len(rows) < 100 else 3,
            "num_threads": sample.settings.threads if matrix.size >= FEWEST_THREADED_VALUES else 1,
            "seed": self.seed,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "verbosity": -1,
        }
        categories = [index for index, column in enumerate(sample.inputs) if column.levels is not None]

        def dataset(members: np.ndarray, like: Any = None) -> Any:
            weight = None if weights is None else weights[members]
            return lightgbm.Dataset(matrix[members], actual[members], like, weight, categorical_feature=categories)

        def report(state: Any) -> None:
            rounds = state.iteration / (self.trees or state.iteration + 100)
            sample.progress("boosting", 0.1 + 0.8 * (done + rounds / len(sample.partition.splits)))

        trees = self.trees or TREES_OTHERWISE
        if self.trees is None and len(rows) >= FEWEST_ROWS_TO_STOP_EARLY:
            # Evenly spaced in the order of the target, so that rare classes are watched too.
            shuffled = np.random.default_rng(self.seed).permutation(len(rows))
            ordered = shuffled[np.argsort(actual[rows][shuffled], kind="stable")]
            watched = np.zeros(len(rows), bool)
            watched[ordered[np.arange(0.5 / WATCHED_SHARE, len(rows), 1 / WATCHED_SHARE).astype(int)]] = True
            training = dataset(rows[~watched])
            callbacks: list[Any] = [report, lightgbm.early_stopping(PATIENCE, verbose=False)]
            booster = lightgbm.train(
                params, training, MOST_TREES, [dataset(rows[watched], training)], callbacks=callbacks
            )
            if len(rows) > MOST_ROWS_TO_REFIT:
                return booster
            trees = max(booster.best_iteration, 1)
        return lightgbm.train(params, dataset(rows), trees, callbacks=[report])

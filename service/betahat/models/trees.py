"""Scoring rows with boosted trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.cancellation import checkpoint
from betahat.errors import Unavailable
from betahat.models.fitted import FittedModel, Trees
from betahat.models.variables import MISSING, Values, VariableLayout

# A level that was not fitted is scored as the mean over this many stand-ins, spread like the training levels.
STAND_INS = 64
FEWEST_THREADED_ROWS = 1000
# One call to LightGBM cannot be interrupted, so it gets no more rows than keep it to about this many steps.
STEPS_A_CALL = 10_000_000
# Shapley values visit every leaf of a tree, each with its whole path, where a prediction follows one path.
SHAPLEY_STEPS_A_LEAF = 10


class BoostingUnavailable(Unavailable):
    """LightGBM's library cannot be loaded on this server."""


def import_lightgbm() -> Any:
    """LightGBM takes long to load, and cannot load without an OpenMP runtime. Only boosting should depend on it."""
    try:
        import lightgbm
    except OSError as error:
        detail = (
            "Gradient boosting needs an OpenMP runtime, which this server lacks. Install it with "
            "`apt-get install libgomp1` on Debian or `brew install libomp` on macOS, then restart the server."
        )
        raise BoostingUnavailable("boosting_unavailable", detail) from error
    return lightgbm


def _in_short_calls(booster: Any, matrix: np.ndarray, threads: int, contributions: bool) -> np.ndarray:
    steps_a_tree = SHAPLEY_STEPS_A_LEAF * int(booster.params.get("num_leaves", 31)) if contributions else 1
    rows_a_call = max(1, STEPS_A_CALL // (steps_a_tree * max(booster.num_trees(), 1)))
    threads = threads if len(matrix) >= FEWEST_THREADED_ROWS else 1
    parts = []
    for start in range(0, len(matrix), rows_a_call):
        checkpoint()
        rows = matrix[start : start + rows_a_call]
        scores = booster.predict(rows, raw_score=True, pred_contrib=contributions, num_threads=threads)
        parts.append(scores.reshape(len(rows), -1))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def tree_scores(
    booster: Any, matrix: np.ndarray, shares: Mapping[int, np.ndarray], threads: int, contributions: bool = False
) -> np.ndarray:
    """From the shape (rows, variables) to (rows, outputs), or to each output's contributions for each row.

    `shares` holds each category's training weight by code. LightGBM reads the negative code MISSING as missing.
    """
    scores = _in_short_calls(booster, matrix, threads, contributions)
    unfitted = {index: weights[matrix[:, index].astype(int)] == 0 for index, weights in shares.items()}
    affected = np.flatnonzero(np.any(list(unfitted.values()), axis=0)) if unfitted else ()
    if not len(affected):
        return scores
    stand_ins = {index: _stand_ins(weights, seed=index) for index, weights in shares.items()}
    rows, total = matrix[affected], np.zeros(scores[affected].shape)
    for draw in range(STAND_INS):
        for index, codes in stand_ins.items():
            rows[unfitted[index][affected], index] = codes[draw]
        total += _in_short_calls(booster, rows, threads, contributions)
    scores[affected] = total / STAND_INS
    return scores


def _stand_ins(weights: np.ndarray, seed: int) -> np.ndarray:
    quantiles = (np.arange(STAND_INS) + 0.5) / STAND_INS
    slots = np.searchsorted(np.cumsum(weights) / weights.sum(), quantiles)
    return np.random.default_rng(seed).permutation(np.where(slots == len(weights) - 1, MISSING, slots))


def tree_matrix(layout: VariableLayout, values: Values, features: list[int]) -> np.ndarray:
    """The values of some variables as LightGBM takes them: shape (rows, features)."""
    matrix = np.empty((values.rows, len(layout.variables)))
    matrix[:, layout.numbers] = values.numbers.T
    matrix[:, layout.categories] = values.codes.T
    return matrix if len(features) == len(layout.variables) else np.ascontiguousarray(matrix[:, features])


class TreePredictor:
    def __init__(self, model: FittedModel, trees: Trees, layout: VariableLayout, threads: int) -> None:
        self.layout = layout
        self.features = list(range(len(layout.variables))) if trees.features is None else trees.features
        self.profile = model.profile.take(self.features)
        self.threads = threads
        self.text = trees.text
        self.booster = import_lightgbm().Booster(model_str=self.text)
        # The trees have no branch for a missing value of a number that had none.
        self._fills = np.where(self.profile.had_missing, np.nan, self.profile.means)
        self._offset = model.spec.offset
        self._mean_offset = 0.0 if self._offset is None else model.profile.means[self._offset]

    def _scores(self, values: Values, any_missing: bool, contributions: bool) -> np.ndarray:
        matrix = tree_matrix(self.layout, values, self.features)
        if any_missing:
            np.copyto(matrix, self._fills, where=np.isnan(matrix))
        return tree_scores(self.booster, matrix, self.profile.shares, self.threads, contributions)

    def _offsets(self, values: Values, index: int) -> np.ndarray:
        return np.nan_to_num(values.numbers[self.layout.row_of[index]], nan=self._mean_offset)

    def linear_predictors(self, values: Values, any_missing: bool) -> np.ndarray:
        """Shape (outputs, rows)."""
        scores = self._scores(values, any_missing, contributions=False).T
        return scores if self._offset is None else scores + self._offsets(values, self._offset)

    def explain(self, values: Values, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one output of each row: the baseline, and Shapley values in the shape (variables, rows)."""
        scores = self._scores(values, any_missing=True, contributions=True)
        chosen = scores.reshape(values.rows, -1, len(self.features) + 1)[np.arange(values.rows), outputs]
        parts = np.zeros((len(self.layout.variables), values.rows))
        parts[self.features] = chosen[:, :-1].T
        if self._offset is not None:
            parts[self._offset] = self._offsets(values, self._offset) - self._mean_offset
        return chosen[:, -1] + self._mean_offset, parts

    @property
    def memory_bytes(self) -> int:
        return 3 * len(self.text)

"""Scoring rows with a LightGBM model."""

from typing import Any

import numpy as np

from betahat.models.variables import MISSING, UNSEEN

# An unseen level is scored as the mean over this many stand-ins, spread like the training levels.
STAND_INS = 64
FEWEST_THREADED_ROWS = 1000


def raw_scores(
    booster: Any, matrix: np.ndarray, shares: dict[int, np.ndarray], threads: int, contributions: bool = False
) -> np.ndarray:
    """Rows by outputs, or by each output's contributions.

    `shares` holds each category's training weight at each level, and then in gaps. LightGBM reads the
    negative code of a gap as missing.
    """

    def predict(rows: np.ndarray) -> np.ndarray:
        count = threads if len(rows) >= FEWEST_THREADED_ROWS else 1
        scores = booster.predict(rows, raw_score=True, pred_contrib=contributions, num_threads=count)
        return scores.reshape(len(rows), -1)

    scores = predict(matrix)
    unseen = {
        index: (matrix[:, index] == UNSEEN) | (weights[matrix[:, index].astype(int)] == 0)
        for index, weights in shares.items()
    }
    affected = np.flatnonzero(np.any(list(unseen.values()), axis=0)) if unseen else ()
    if not len(affected):
        return scores
    quantiles = (np.arange(STAND_INS) + 0.5) / STAND_INS
    stand_ins = {}
    for index, weights in shares.items():
        slots = np.searchsorted(np.cumsum(weights) / weights.sum(), quantiles)
        stand_ins[index] = np.random.default_rng(index).permutation(np.where(slots == len(weights) - 1, MISSING, slots))
    rows, total = matrix[affected], 0.0
    for draw in range(STAND_INS):
        for index, levels in stand_ins.items():
            rows[unseen[index][affected], index] = levels[draw]
        total += predict(rows)
    scores[affected] = total / STAND_INS
    return scores

"""The calibration line: a logistic regression of the outcome on the predicted log-odds (Cox, 1958)."""

import numpy as np
from scipy import special

from betahat.metrics.ranking import Ranking

# Past this many rows of a class, runs of neighbouring probabilities count as their mean.
MOST_POINTS = 20_000
MOST_STEPS = 50
UNDEFINED = {"slope": np.nan, "intercept": np.nan}


def calibration_line(ranking: Ranking) -> dict[str, float]:
    """A calibrated model has the slope 1 and the intercept 0. Both are NaN unless the classes' scores overlap."""
    positives, negatives = ranking.positives, ranking.negatives
    if not ranking.defined:
        return UNDEFINED
    if positives.scores[0] >= negatives.scores[-1] or negatives.scores[0] >= positives.scores[-1]:
        return UNDEFINED
    of_positives, positive_weights = positives.summarised(MOST_POINTS)
    of_negatives, negative_weights = negatives.summarised(MOST_POINTS)
    tiny = np.finfo(float).eps
    log_odds = special.logit(np.clip(np.r_[of_positives, of_negatives], tiny, 1 - tiny))
    weights = np.r_[positive_weights, negative_weights]
    signs = np.repeat([1, -1], [len(of_positives), len(of_negatives)])
    terms = np.array([signs, signs * log_odds])

    def loss(line: np.ndarray) -> float:
        return -weights @ special.log_expit(line @ terms)

    line = min(np.array([0.0, 1.0]), np.zeros(2), key=loss)
    for _ in range(MOST_STEPS):
        wrong = special.expit(-line @ terms)
        hessian = (terms * (weights * wrong * (1 - wrong))) @ terms.T
        step = np.linalg.lstsq(hessian, terms @ (weights * wrong))[0]
        if abs(step).max() < 1e-7 * (1 + abs(line).max()):
            intercept, slope = line + step
            return {"slope": slope, "intercept": intercept}
        while abs(step).max() > 0.1 and loss(line + step) > loss(line):
            step /= 2
        line = line + step
    return UNDEFINED

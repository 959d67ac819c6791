"""The variance of a metric where rows come in clusters that share their errors.

To first order a metric's error is a sum with one term for each row, its influence. Clusters are independent, so the
variance is the sum of the squares of their totals. For an AUC this is Obuchowski's (1997) form of DeLong's variance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.metrics.ranking import Ranking
from betahat.metrics.scored import Scored


class Spread(NamedTuple):
    variance: float
    # The degrees of freedom of Student's t, which is the normal distribution where they are infinite.
    df: float = np.inf

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        return np.sqrt(self.variance) * special.stdtrit(self.df, 0.975)


def influences_on_mean(scored: Scored, values: np.ndarray) -> np.ndarray:
    return (values - scored.mean(values)) * (1 if scored.weights is None else scored.weights) / scored.total


def influences_on_auc(scored: Scored, ranking: Ranking) -> np.ndarray:
    is_positive, influences = scored.actual == 1, np.empty(len(scored.actual))
    above_negatives = ranking.negatives.midranks(scored.predicted[is_positive])
    below_positives = 1 - ranking.positives.midranks(scored.predicted[~is_positive])
    influences[is_positive] = (above_negatives - ranking.auc) / ranking.positives.total
    influences[~is_positive] = (below_positives - ranking.auc) / ranking.negatives.total
    return influences if scored.weights is None else influences * scored.weights


def clustered_spread(parts: Sequence[tuple[Scored, np.ndarray]], means: int) -> Spread:
    """Of the mean of a metric over some folds, from each fold's rows and their influences on its own figure.

    A figure rests on so many `means`: an AUC on one for each class.
    """
    by_fold = [scored.clusters for scored, _ in parts if scored.clusters is not None]
    clusters, influences = np.concatenate(by_fold), np.concatenate([of_rows for _, of_rows in parts])
    count = int(np.count_nonzero(np.bincount(clusters)))
    # Each mean costs a degree of freedom, and does so in every fold if no cluster spans two.
    are_nested = sum(np.count_nonzero(np.bincount(of_fold)) for of_fold in by_fold) == count
    if (df := count - means * (len(parts) if are_nested else 1)) < 1:
        return Spread(np.nan)
    totals = np.bincount(clusters, influences) / len(parts)
    return Spread(float(totals @ totals) * count / df, df)

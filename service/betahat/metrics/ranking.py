"""How well scores put one class above the other: AUC, its variance, and the counts behind every curve."""

from functools import cached_property

import numpy as np


class SortedScores:
    """The scores of one class in rising order, with their weights."""

    def __init__(self, scores: np.ndarray, weights: np.ndarray | None, members: np.ndarray, counted: bool) -> None:
        self.scores = np.compress(members, scores)
        self.cumulative: np.ndarray | None = None
        self.total = self.effective_rows = float(len(self.scores))
        if weights is None:
            self.scores.sort()
        elif len(self.scores):
            order = np.argsort(self.scores)
            self.scores, weights = self.scores[order], weights[members][order]
            self.cumulative = np.concatenate([[0.0], np.cumsum(weights)])
            self.total = float(self.cumulative[-1])
            self.effective_rows = self.total if counted else self.total**2 / float(weights @ weights)

    def weight_before(self, positions: np.ndarray) -> np.ndarray:
        return positions.astype(float) if self.cumulative is None else self.cumulative[positions]

    def at_or_above(self, thresholds: np.ndarray) -> np.ndarray:
        return self.total - self.weight_before(np.searchsorted(self.scores, thresholds))

    def sums(self, edges: np.ndarray) -> np.ndarray:
        """The weighted sum of the scores from each edge up to the next."""
        weighted = self.scores if self.cumulative is None else self.scores * np.diff(self.cumulative)
        pieces = np.split(weighted, np.searchsorted(self.scores, edges))[1:-1]
        return np.array([piece.sum() for piece in pieces])

    def summarised(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and their weights or, past `most`, the means and the weights of that many runs of neighbours."""
        if len(self.scores) <= most:
            return self.scores, np.diff(self.weight_before(np.arange(len(self.scores) + 1)))
        # Runs are shortest at the two ends, where neighbouring scores lie furthest apart.
        bounds = np.unique((len(self.scores) * np.sin(np.linspace(0, np.pi / 2, most)) ** 2).round().astype(int))
        weighted = self.scores if self.cumulative is None else self.scores * np.diff(self.cumulative)
        weights = np.maximum(np.diff(self.weight_before(bounds)), np.finfo(float).tiny)
        return np.add.reduceat(weighted, bounds[:-1]) / weights, weights

    def midranks(self, scores: np.ndarray) -> np.ndarray:
        """The share of this class below each score, with ties counting half."""
        below, through = (np.searchsorted(self.scores, scores, side) for side in ("left", "right"))
        return (self.weight_before(below) + self.weight_before(through)) / (2 * self.total)

    @cached_property
    def run_bounds(self) -> np.ndarray:
        """Where each run of equal scores starts, and where the last one ends."""
        changes = np.ones(len(self.scores) + 1, bool)
        np.not_equal(self.scores[1:], self.scores[:-1], out=changes[1:-1])
        return np.flatnonzero(changes)

    def distinct(self, most: int) -> np.ndarray:
        return self.scores[thin(self.run_bounds[:-1], most)]


def thin(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spaced values, the last one always among them."""
    if len(values) <= most:
        return values
    return values[np.linspace(len(values) - 1, 0, most).round().astype(int)[::-1]]


class Ranking:
    """Each figure changes only at a positive's score, so the arrays here have one entry for each of those.

    The figures need both classes: see `defined`.
    """

    def __init__(self, positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, counted: bool) -> None:
        self.positives = positives = SortedScores(scores, weights, positive, counted)
        self.negatives = negatives = SortedScores(scores, weights, ~positive, counted)
        self.defined = positives.total > 0 and negatives.total > 0
        if not self.defined:
            return
        bounds = positives.run_bounds
        untied = len(bounds) > len(positives.scores)
        self.cuts = positives.scores if untied else positives.scores[bounds[:-1]]
        self._passed = positives.weight_before(bounds)
        self._run_weights = np.diff(self._passed)
        position = np.searchsorted(negatives.scores, self.cuts)
        self._below = self._through = negatives.weight_before(position)
        tied = np.flatnonzero(negatives.scores.take(position, mode="clip") == self.cuts)
        if len(tied):
            position[tied] = np.searchsorted(negatives.scores, self.cuts[tied], "right")
            self._through = negatives.weight_before(position)

    @cached_property
    def _midranks(self) -> np.ndarray:
        return self._below if self._through is self._below else (self._below + self._through) / 2

    @cached_property
    def auc(self) -> float:
        return float(self._run_weights @ self._midranks) / (self.positives.total * self.negatives.total)

    def auc_variance(self) -> float:
        """DeLong, DeLong and Clarke-Pearson (1988). Weights count through their effective sample size."""
        positives, negatives = self.positives, self.negatives
        if min(positives.effective_rows, negatives.effective_rows) <= 1:
            return np.nan
        of_positives = _squares(self._run_weights, self._midranks, self.auc * negatives.total)
        # Negatives that lie between two neighbouring cuts, or on one, share a placement.
        centre = (1 - self.auc) * positives.total
        of_negatives = (
            _squares(self._below[1:] - self._through[:-1], self._passed[1:-1], centre)
            + self._below[0] * centre**2
            + (negatives.total - self._through[-1]) * (positives.total - centre) ** 2
        )
        if self._through is not self._below:
            on_cut = self._passed[:-1] + self._run_weights / 2
            of_negatives += _squares(self._through - self._below, on_cut, centre)
        return float(
            of_positives / (negatives.total * (positives.effective_rows - 1))
            + of_negatives / (positives.total * (negatives.effective_rows - 1))
        ) / (positives.total * negatives.total)

    @cached_property
    def _youden(self) -> np.ndarray:
        """Sensitivity + specificity - 1 at each cut, times both totals so that ties stay exact."""
        youden = self._below * self.positives.total
        youden -= self._passed[:-1] * self.negatives.total
        return youden

    def best_threshold(self) -> float:
        return float(self.cuts[::-1][np.argmax(self._youden[::-1])])

    def cheapest_threshold(self, false_negative: float, false_positive: float) -> float:
        """The highest threshold at which the mistakes cost least. It may lie just above every score."""
        costs = false_negative * self._passed[:-1] + false_positive * (self.negatives.total - self._below)
        if costs.min() < false_negative * self.positives.total:
            return float(self.cuts[::-1][np.argmin(costs[::-1])])
        return float(np.nextafter(max(self.positives.scores[-1], self.negatives.scores[-1]), np.inf))

    def ks(self) -> float:
        reversed_distance = self._passed[1:] * self.negatives.total
        reversed_distance -= self._through * self.positives.total
        widest = max(self._youden.max(), reversed_distance.max())
        return float(widest) / (self.positives.total * self.negatives.total)

    def average_precision(self) -> float:
        hits = self.positives.total - self._passed[:-1]
        flagged = self.negatives.total - self._below
        flagged += hits
        # The lightest weights can vanish from running sums.
        np.maximum(flagged, np.finfo(float).tiny, out=flagged)
        return float(self._run_weights @ np.divide(hits, flagged, out=hits)) / self.positives.total

    def thresholds(self, most: int) -> np.ndarray:
        """Distinct scores from the highest down, thinned to `most`."""
        both = np.union1d(self.positives.distinct(most), self.negatives.distinct(most))
        return thin(both[::-1], most)


def _squares(weights: np.ndarray, values: np.ndarray, centre: float) -> float:
    deviations = values - centre
    return float(weights @ np.square(deviations, out=deviations))

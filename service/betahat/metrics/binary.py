"""Figures and curves for one class against another."""

from functools import cached_property
from typing import Any

import numpy as np

from betahat.metrics.calibration import calibration_line
from betahat.metrics.clusters import Spread, clustered_spread, influences_on_auc
from betahat.metrics.ranking import Ranking
from betahat.metrics.scored import Scored, ratio

CALIBRATION_BINS = 10
# A probability that has rounded to 0 or 1 would make the log loss infinite.
SMALLEST_PROBABILITY = np.finfo(float).eps


def rank(scored: Scored) -> Ranking:
    return Ranking(scored.actual == 1, scored.predicted, scored.weights, scored.counted)


def log_loss(scored: Scored, probability_of_actual: np.ndarray) -> float:
    clipped = np.maximum(probability_of_actual, SMALLEST_PROBABILITY, out=probability_of_actual)
    return -scored.mean(np.log(clipped, out=clipped))


def rates(tp: float, fn: float, fp: float, tn: float) -> dict[str, float]:
    return {
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


class Binary:
    """The positive class, index 1, is predicted at or above the threshold."""

    def __init__(self, scored: Scored, threshold: float, probabilities: bool) -> None:
        self.scored = scored
        self.threshold = threshold
        self.probabilities = probabilities
        self.ranking = rank(scored)

    @cached_property
    def cells(self) -> dict[str, float]:
        positives, negatives = self.ranking.positives, self.ranking.negatives
        tp, fp = (float(side.at_or_above(np.array([self.threshold]))[0]) for side in (positives, negatives))
        cells = {"tp": tp, "fn": positives.total - tp, "fp": fp, "tn": negatives.total - fp}
        are_whole = self.scored.weights is None or self.scored.counted
        return {key: round(count) for key, count in cells.items()} if are_whole else cells

    def metrics(self) -> dict[str, Any]:
        ranked = self.ranking.defined and not self.scored.alone
        return {
            **self._auc(),
            **rates(**self.cells),
            "ks": self.ranking.ks() if ranked else None,
            "average_precision": self.ranking.average_precision() if ranked else None,
            **self._losses(),
        }

    def _auc(self) -> dict[str, Any]:
        folds = self.scored.by_fold()
        rankings = [self.ranking] if self.scored.folds is None else map(rank, folds)
        ranked = [(fold, ranking) for fold, ranking in zip(folds, rankings, strict=True) if ranking.defined]
        if not ranked or self.scored.alone:
            return {"auc": None, "auc_interval": None}
        auc = np.mean([ranking.auc for _, ranking in ranked])
        if self.scored.clusters is None:
            margin = Spread(sum(ranking.auc_variance() for _, ranking in ranked) / len(ranked) ** 2).margin
        else:
            parts = [(fold, influences_on_auc(fold, ranking)) for fold, ranking in ranked]
            margin = clustered_spread(parts, means=2).margin
        interval = None if np.isnan(margin) else [max(auc - margin, 0.0), min(auc + margin, 1.0)]
        return {"auc": auc, "auc_interval": interval}

    def _losses(self) -> dict[str, float | None]:
        if not self.probabilities:
            return {"log_loss": None, "brier": None}
        scored = self.scored
        work = scored.predicted - scored.actual
        brier = scored.mean_square(work)
        np.abs(np.subtract(scored.predicted, scored.actual == 0, out=work), out=work)
        return {"log_loss": log_loss(scored, work), "brier": brier}

    def confusion(self) -> dict[str, Any]:
        cells = self.cells
        counts = [[cells["tn"], cells["fp"]], [cells["fn"], cells["tp"]]]
        return {"counts": counts, "threshold": self.threshold, **cells}

    def curves(self, max_points: int) -> dict[str, Any]:
        ranking = self.ranking
        calibration = self._calibration() if self.probabilities else None
        if not ranking.defined:
            undefined = dict.fromkeys(("roc", "precision_recall", "lift", "best_threshold"))
            return {**undefined, "calibration": calibration}
        thresholds = ranking.thresholds(max_points - 1)
        tp, fp = ranking.positives.at_or_above(thresholds), ranking.negatives.at_or_above(thresholds)
        called = np.maximum(tp + fp, np.finfo(float).tiny)
        recall = tp / ranking.positives.total
        total = ranking.positives.total + ranking.negatives.total
        return {
            "roc": {
                "fpr": np.r_[0, fp / ranking.negatives.total],
                "tpr": np.r_[0, recall],
                "thresholds": np.r_[np.inf, thresholds],
            },
            "precision_recall": {"precision": tp / called, "recall": recall, "thresholds": thresholds},
            "lift": {
                "fraction": called / total,
                "gain": recall,
                "lift": tp / called / (ranking.positives.total / total),
            },
            "calibration": calibration,
            "best_threshold": ranking.best_threshold(),
        }

    def _calibration(self) -> dict[str, Any]:
        edges = np.r_[np.arange(CALIBRATION_BINS) / CALIBRATION_BINS, np.inf]
        positives, negatives = self.ranking.positives, self.ranking.negatives
        hits = -np.diff(positives.at_or_above(edges))
        counts = hits - np.diff(negatives.at_or_above(edges))
        sums, filled = positives.sums(edges) + negatives.sums(edges), counts > 0
        counts = counts[filled]
        return {
            "predicted": sums[filled] / counts,
            "observed": np.abs(hits[filled]) / counts,
            "count": counts,
            **calibration_line(self.ranking),
        }

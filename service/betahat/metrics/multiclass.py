"""Figures for more than two classes: each against the rest, and macro averages."""

from typing import Any

import numpy as np

from betahat.metrics.binary import Binary, log_loss, rates
from betahat.metrics.scored import Scored

MACRO_AVERAGED = ("auc", "sensitivity", "specificity", "precision", "f1", "average_precision")


class Multiclass:
    """The likeliest class is predicted."""

    def __init__(self, scored: Scored) -> None:
        self.scored = scored
        classes = scored.predicted.shape[1]
        cell = scored.actual.astype(int) * classes + scored.predicted.argmax(axis=1)
        self.counts = np.bincount(cell, scored.weights, classes**2).reshape(classes, classes)
        self.against_rest = [Binary(scored.against_rest(k), 0.5, True) for k in range(classes)]
        self.by_class = [self._class_metrics(k) for k in range(classes)]

    def _class_metrics(self, index: int) -> dict[str, Any]:
        tp = self.counts[index, index]
        fn, fp = self.counts[index].sum() - tp, self.counts[:, index].sum() - tp
        return self.against_rest[index].metrics() | rates(tp, fn, fp, self.counts.sum() - tp - fn - fp)

    def _macro(self, name: str) -> float:
        values = np.array([metrics[name] for metrics in self.by_class], float)
        if name == "precision":
            # A class that is never predicted must pull the average down, not leave it.
            values[np.isnan(values) & self.counts.any(axis=1)] = 0
        values = values[~np.isnan(values)]
        return values.mean() if len(values) else np.nan

    def metrics(self) -> dict[str, Any]:
        scored = self.scored
        of_actual = scored.predicted[np.arange(len(scored.actual)), scored.actual.astype(int)]
        return {
            "accuracy": np.trace(self.counts) / self.counts.sum(),
            **{name: self._macro(name) for name in MACRO_AVERAGED},
            "log_loss": log_loss(scored, of_actual),
            "brier": sum(metrics["brier"] for metrics in self.by_class),
        }

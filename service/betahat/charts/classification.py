"""The curves of an evaluation: ROC, precision and recall, calibration and lift."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from betahat.charts.canvas import GUIDE, PALETTE, Chart, Key
from betahat.charts.lettering import fitted
from betahat.charts.words import number


class Series(NamedTuple):
    """A model or one of its classes. `figures` is its part of an evaluation: `metrics` and the curves."""

    name: str
    figures: Mapping[str, Any]
    colour: str = PALETTE[0]
    style: str = "-"


def roc(series: Sequence[Series], note: str) -> Chart:
    chart, axes = _frame("ROC curve", f"{note} The dashed line is chance.", series, "auc", "AUC")
    for own in series:
        curve = own.figures["roc"]
        axes.plot(curve["fpr"], curve["tpr"], color=own.colour, linestyle=own.style)
        if len(series) == 1:
            axes.fill_between(curve["fpr"], curve["tpr"], color=own.colour, alpha=0.07, linewidth=0)
    axes.plot([0, 1], [0, 1], **GUIDE)
    chart.name_axes(axes, "False positive rate", "True positive rate")
    return chart


def precision_recall(series: Sequence[Series], note: str) -> Chart:
    chart, axes = _frame("Precision and recall", note, series, "average_precision", "average precision")
    for own in series:
        curve = own.figures["precision_recall"]
        recall, precision = np.r_[0, curve["recall"]], np.r_[curve["precision"][0], curve["precision"]]
        axes.step(recall, precision, where="pre", color=own.colour, linestyle=own.style)
    chart.name_axes(axes, "Recall", "Precision")
    return chart


def calibration(series: Sequence[Series], note: str) -> Chart:
    note += " Honest probabilities follow the dashed line; larger dots hold more rows."
    chart, axes = _frame("Calibration", note, series, "brier", "Brier score")
    for own in series:
        bins = own.figures["calibration"]
        axes.plot(bins["predicted"], bins["observed"], color=own.colour, linestyle=own.style, linewidth=1.2)
        sizes = 10 + 90 * bins["count"] / bins["count"].max()
        axes.scatter(bins["predicted"], bins["observed"], sizes, own.colour, linewidths=0, clip_on=False)
    axes.plot([0, 1], [0, 1], **GUIDE)
    chart.name_axes(axes, "Predicted probability", "Observed share")
    return chart


def lift(series: Sequence[Series], note: str) -> Chart:
    keys = [Key(own.name, own.colour, own.style) for own in series]
    chart = Chart("Lift", f"{note} The dashed line is chance.", keys=keys)
    [axes] = chart.axes
    for own in series:
        curve = own.figures["lift"]
        axes.plot(curve["fraction"], curve["lift"], color=own.colour, linestyle=own.style)
    axes.axhline(1, **GUIDE)
    axes.set(xlim=(-0.02, 1.02), ylim=(0, None))
    chart.name_axes(axes, "Share of rows taken, highest scores first", "Times as many positives as by chance")
    return chart


def _frame(title: str, note: str, series: Sequence[Series], metric: str, name: str) -> tuple[Chart, Axes]:
    keys = []
    for own in series:
        value = own.figures["metrics"][metric]
        figure = "" if value is None else f": {name} {number(value)}"
        keys.append(Key(fitted(own.name, 3) + figure, own.colour, own.style))
    chart = Chart(title, note, keys=keys)
    chart.axes[0].set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return chart, chart.axes[0]


CURVES: dict[str, Callable[[Sequence[Series], str], Chart]] = {
    "roc": roc,
    "precision_recall": precision_recall,
    "calibration": calibration,
    "lift": lift,
}

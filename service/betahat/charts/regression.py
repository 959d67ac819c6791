"""Numeric predictions beside the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from betahat.charts.canvas import (
    BLUE,
    GUIDE,
    MUTED,
    PALETTE,
    RED,
    Chart,
    Key,
    as_logarithmic,
    dots,
    levels_and_room,
    sample_note,
    sample_rows,
    spans_magnitudes,
)
from betahat.charts.distributions import bars, quantiles
from betahat.charts.relations import jitter_note, jittered
from betahat.charts.variable import Variable, mark_axis
from betahat.charts.words import METRICS, metric, number
from betahat.metrics.diagnostics import GROUPS, Deciles
from betahat.metrics.regression import residual_summary
from betahat.metrics.scored import Scored


class Curve(NamedTuple):
    name: str
    chosen: bool
    x: np.ndarray
    y: np.ndarray


def residuals(scored: Scored, errors: np.ndarray, name: str, target: str, note: str, multiplies: bool) -> Chart:
    """`errors` has each row's residual, of the kind that `name` says. `multiplies` allows logarithmic axes."""
    summary = residual_summary(replace(scored, actual=errors, predicted=np.zeros(len(errors))))
    rows = sample_rows(len(errors))
    note += f" Half lie between {number(summary['q1'])} and {number(summary['q3'])}."
    note += f" The middle panel shows a random sample of {len(rows):,}." if len(rows) < len(errors) else ""
    chart = Chart("Residuals", note, panels=3, height=2.5)
    spread, against_fitted, normal = chart.axes
    edges, counts = summary["histogram"]["edges"], summary["histogram"]["counts"]
    if not np.ptp(edges):
        edges, counts = edges[0] + np.array([-0.5, 0.5]), counts.sum(keepdims=True)
    bars(spread, edges, counts[None], [BLUE])
    chart.name_axes(spread, name, "Rows")
    if multiplies and spans_magnitudes(scored.predicted[rows]):
        as_logarithmic(against_fitted, "x")
    dots(against_fitted, scored.predicted[rows], errors[rows])
    against_fitted.axhline(0, **GUIDE)
    chart.name_axes(against_fitted, f"Predicted {target}", name)
    quantiles(normal, errors)
    chart.name_axes(normal, "Normal quantile", name)
    return chart


def predicted(scored: Scored, evaluation: Mapping[str, Any], target: str, note: str, multiplies: bool) -> Chart:
    rows, metrics = sample_rows(len(scored.actual)), evaluation["metrics"]
    names = ("d2", "deviance") if "deviance" in metrics else ("r2", "rmse")
    figures = [f"{METRICS[name]} {metric(metrics, name, evaluation['baseline'])}" for name in names]
    note += f" {', '.join(figures).replace('Mean', 'mean')}."
    note += " The dashed line is a perfect fit."
    actual = Variable(target, scored.actual[rows])
    chart = Chart("Predicted against actual", note + sample_note(len(scored.actual)) + jitter_note([actual]))
    [axes] = chart.axes
    x, y = jittered(actual, seed=1), scored.predicted[rows]
    if multiplies and spans_magnitudes(x) and spans_magnitudes(y):
        as_logarithmic(axes, "x")
        as_logarithmic(axes, "y")
    dots(axes, x, y)
    ends = [actual.values.min(), actual.values.max()]
    axes.plot(ends, ends, **GUIDE)
    chart.name_axes(axes, f"Actual {target}", f"Predicted {target}")
    return chart


def deciles(groups: Deciles, target: str, exposure: str | None, weighted: bool, note: str) -> Chart:
    divided = "exposure" if exposure else "weight" if weighted else "rows"
    note += f" In tenths of the {divided}; equal predictions stay together."
    chart = Chart("Actual against expected", note, keys=[Key("actual", BLUE, "o"), Key("expected", RED)])
    [axes] = chart.axes
    axes.plot(groups.places, groups.expected, color=RED, marker="o", markersize=3.5)
    axes.plot(groups.places, groups.actual, "o", color=BLUE, markersize=6.5)
    axes.set(xticks=range(1, GROUPS + 1), xlim=(0.5, GROUPS + 0.5))
    if exposure:
        chart.name_axes(axes, "Decile of the predicted rate", f"{target} / {exposure}")
    else:
        chart.name_axes(axes, "Decile of the prediction", f"Mean {target}")
    return chart


def fit(x: Variable, y: Variable, curves: Sequence[Curve], note: str) -> Chart:
    rows = sample_rows(len(x.values))
    others = cycle([colour for colour in PALETTE if colour != RED])
    colours = [RED if curve.chosen else next(others) for curve in curves]
    keys = [
        Key(curve.name + (" (chosen)" if curve.chosen else ""), colour)
        for curve, colour in zip(curves, colours, strict=True)
    ]
    levels, room = levels_and_room(y.levels or [])
    note += sample_note(len(x.values)) + jitter_note([shown := y.take(rows)])
    chart = Chart("Fitted curve", note, keys=keys if len(keys) > 1 else [], left=max(0.8, room + 0.2))
    [axes] = chart.axes
    dots(axes, x.values[rows], jittered(shown, seed=1), MUTED if len(curves) > 1 else BLUE)
    for curve, colour in sorted(zip(curves, colours, strict=True), key=lambda pair: not pair[0].chosen):
        style = {"linewidth": 2.4, "zorder": 3} if curve.chosen else {"linewidth": 1.1}
        axes.plot(curve.x, curve.y, color=colour, **style)  # type: ignore[arg-type]
    # A high degree can swing far beyond the data, which must stay readable.
    low, high = axes.get_ylim()
    least, greatest = y.values.min(), y.values.max()
    if reach := 0.35 * (greatest - least):
        axes.set_ylim(max(low, least - reach), min(high, greatest + reach))
    if levels:
        axes.set_yticks([0, 0.5, 1], [levels[0], "0.5", levels[1]])
    mark_axis(axes.xaxis, x)
    chart.name_axes(axes, x.name, y.name)
    return chart

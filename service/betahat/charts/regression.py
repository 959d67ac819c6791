"""Numeric predictions beside the truth."""

from collections.abc import Mapping, Sequence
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
    as_dates,
    dots,
    names_and_room,
    sample_note,
    sample_rows,
)
from betahat.charts.distributions import bars, quantiles
from betahat.charts.relations import jitter_note, jittered
from betahat.charts.variable import Variable
from betahat.charts.words import number
from betahat.metrics.scored import Scored

RESIDUAL = "Actual − predicted"


class Curve(NamedTuple):
    name: str
    chosen: bool
    x: np.ndarray
    y: np.ndarray


def residuals(scored: Scored, summary: Mapping[str, Any], target: str, note: str) -> Chart:
    """`summary` is an evaluation's `residuals`."""
    errors = scored.actual - scored.predicted
    rows = sample_rows(len(errors))
    note += f" Half lie between {number(summary['q1'])} and {number(summary['q3'])}."
    note += f" The middle panel shows a random sample of {len(rows):,}." if len(rows) < len(errors) else ""
    chart = Chart("Residuals", note, panels=3, height=2.5)
    spread, against_fitted, normal = chart.axes
    bars(spread, summary["histogram"]["edges"], summary["histogram"]["counts"][None], [BLUE])
    chart.name_axes(spread, RESIDUAL, "Rows")
    dots(against_fitted, scored.predicted[rows], errors[rows])
    against_fitted.axhline(0, **GUIDE)
    chart.name_axes(against_fitted, f"Predicted {target}", RESIDUAL)
    quantiles(normal, errors)
    chart.name_axes(normal, "Normal quantile", RESIDUAL)
    return chart


def predicted(scored: Scored, metrics: Mapping[str, Any], target: str, note: str) -> Chart:
    rows = sample_rows(len(scored.actual))
    note += f" R² {number(metrics['r2'])}, RMSE {number(metrics['rmse'])}. The dashed line is a perfect fit."
    actual = Variable(target, scored.actual[rows])
    chart = Chart("Predicted against actual", note + sample_note(len(scored.actual)) + jitter_note([actual]))
    [axes] = chart.axes
    dots(axes, jittered(actual, seed=1), scored.predicted[rows])
    ends = [actual.values.min(), actual.values.max()]
    axes.plot(ends, ends, **GUIDE)
    chart.name_axes(axes, f"Actual {target}", f"Predicted {target}")
    return chart


def fit(x: Variable, y: Variable, curves: Sequence[Curve], note: str) -> Chart:
    rows = sample_rows(len(x.values))
    others = cycle([colour for colour in PALETTE if colour != RED])
    colours = [RED if curve.chosen else next(others) for curve in curves]
    keys = [
        Key(curve.name + (" (chosen)" if curve.chosen else ""), colour)
        for curve, colour in zip(curves, colours, strict=True)
    ]
    levels, room = names_and_room(y.levels or [], 0.9)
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
    if x.dates:
        as_dates(axes.xaxis)
    chart.name_axes(axes, x.name, y.name)
    return chart

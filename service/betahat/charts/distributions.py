"""How each column's values are spread: histograms, box plots and Q-Q plots."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtr, ndtri

from betahat.charts.canvas import BLUE, GUIDE, INK, MUTED, Chart, levels_and_room, listed_chart
from betahat.charts.lettering import fitted
from betahat.charts.variable import Variable, colours_of, keys_of, mark_axis, split, titled
from betahat.metrics.quantiles import quartiles_of

MOST_BINS = 40
MOST_OUTLIERS = 20
MOST_QUANTILES = 80


def histograms(columns: Iterable[Variable], panels: int, groups: Variable | None, note: str) -> Chart:
    stacked = " Groups are stacked." if groups else ""
    chart = Chart(titled("Distributions", groups), note + stacked, keys=keys_of(groups), panels=panels)
    # Rows with no group are counted in a spare one, which is not drawn.
    count = len(colours := colours_of(groups))
    codes = np.nan_to_num(groups.values, nan=count).astype(np.intp) if groups else 0
    for axes, column in zip(chart.axes, columns, strict=True):
        edges = _edges(column)
        bins = len(edges) - 1
        places = np.clip((column.values - edges[0]) / (edges[-1] - edges[0]) * bins, 0, bins - 1)
        cells = np.nan_to_num(places, copy=False, nan=bins).astype(np.intp) + codes * (bins + 1)
        counts = np.bincount(cells, minlength=(count + 1) * (bins + 1)).reshape(count + 1, -1)[:count, :bins]
        if column.levels is None:
            bars(axes, edges, counts, colours)
            chart.name_axes(axes, column.name, "Rows")
        else:
            _level_bars(axes, [fitted(level, chart.panel_width) for level in column.levels], counts, colours)
            chart.name_axes(axes, "Rows", column.name)
        mark_axis(axes.xaxis, column)
    return chart


def _edges(column: Variable) -> np.ndarray:
    """Bins of equal width. Those of whole or rounded numbers each hold equally many of the possible values."""
    if column.levels is not None:
        return np.arange(len(column.levels) + 1) - 0.5
    values = column.values
    # A sample may hold none of a sparse column's values.
    low, high = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
    if high - low <= 1e-13 * abs(low) + 1e-290:
        return low + np.array([-0.5, 0.5]) * max(1, abs(low) * 1e-6)
    bins = int(np.clip(np.sqrt(len(values)) * 1.3, 8, MOST_BINS))
    if (unit := _rounded_to(values)) is None:
        return np.linspace(low, high, bins + 1)
    units = np.round((high - low) / unit)
    step = np.ceil((units + 1) / bins)
    return low + unit * (step * np.arange(units // step + 2) - 0.5)


def _rounded_to(values: np.ndarray) -> float | None:
    """The last decimal place that the values use, if it is one of the first few."""
    # A few values rule out most places, which saves a pass over them all.
    likely = (places for places in range(5) if _has_places(values[:100], places))
    return next((10.0**-places for places in likely if _has_places(values, places)), None)


def _has_places(values: np.ndarray, places: int) -> bool:
    return np.array_equal(values.round(places), values, equal_nan=True)


def bars(axes: Axes, edges: np.ndarray, counts: np.ndarray, colours: list[str]) -> None:
    """A histogram with one row of `counts` for each group."""
    tops = counts.cumsum(axis=0)
    # Each bar has a sliver of space on both sides. One outline for them all is far cheaper than a patch each.
    x = (edges[:-1, None] + np.diff(edges)[:, None] * np.array([0.05, 0.05, 0.95, 0.95])).ravel()
    for top, colour in reversed(list(zip(tops, colours, strict=True))):
        axes.fill_between(x, np.outer(top, [0, 1, 1, 0]).ravel(), color=colour, linewidth=0)
    axes.set_ylim(0, max(tops.max(), 1) * 1.05)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.grid(False, axis="x")


def _level_bars(axes: Axes, levels: list[str], counts: np.ndarray, colours: list[str]) -> None:
    rows = np.arange(len(levels))
    for own, end, colour in zip(counts, counts.cumsum(axis=0), colours, strict=True):
        axes.barh(rows, own, 0.3, end - own, color=colour)
    for row, level in enumerate(levels):
        axes.text(0, row - 0.23, level, size=8)
    axes.set(ylim=(len(levels) - 0.6, -0.75), yticks=[], xlim=(0, max(counts.sum(axis=0).max(), 1) * 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.labelpad = 14


class Box(NamedTuple):
    """`marks` are the lower whisker's end, the three quartiles and the upper whisker's end."""

    marks: np.ndarray
    outliers: np.ndarray

    @classmethod
    def of(cls, ordered: np.ndarray, whisker: float) -> "Box":
        """Of sorted values. A whisker reaches at most `whisker` times the box's length beyond it."""
        q1, median, q3 = _quartiles(ordered)
        reach = whisker * (q3 - q1)
        start, stop = ordered.searchsorted(q1 - reach), ordered.searchsorted(q3 + reach, "right")
        inside, outliers = ordered[start:stop], np.unique(np.r_[ordered[:start], ordered[stop:]])
        marks = np.array([min([q1, *inside[:1]]), q1, median, q3, max([q3, *inside[-1:]])])
        spaced = np.linspace(0, len(outliers) - 1, min(len(outliers), MOST_OUTLIERS)).round().astype(int)
        return cls(marks, outliers[spaced])


def _quartiles(ordered: np.ndarray) -> np.ndarray:
    return quartiles_of(len(ordered), ordered.take)


def boxes(named: dict[str, Box], unit: str, note: str) -> Chart:
    chart = listed_chart("Ranges and outliers", note, list(named), unit)
    _draw_boxes(chart, chart.axes[0], dict(enumerate(named.values())), [BLUE] * len(named))
    return chart


def grouped_boxes(named: dict[str, dict[int, Box]], groups: Variable, note: str) -> Chart:
    """A panel for each name, with a box for each group that has values."""
    levels, room = levels_and_room(groups.levels or [])
    colours = colours_of(groups)
    chart = Chart(titled("Ranges and outliers", groups), note, panels=len(named), left=room + 0.25)
    for axes, (name, own) in zip(chart.axes, named.items(), strict=True):
        axes.set_yticks(range(len(levels)), levels)
        axes.set_ylim(len(levels) - 0.4, -0.6)
        axes.grid(False, axis="y")
        if own:
            _draw_boxes(chart, axes, own, [colours[code] for code in own])
        chart.name_axes(axes, name, groups.name)
    return chart


def _draw_boxes(chart: Chart, axes: Axes, by_row: dict[int, Box], colours: list[str]) -> None:
    rows = np.array(list(by_row))
    low, q1, median, q3, high = np.array([box.marks for box in by_row.values()]).T
    points = min(20, 0.62 * 72 * chart.panel_height / np.ptp(axes.get_ylim()))
    axes.hlines(rows, low, high, colours, linewidth=1)
    tints = (to_rgba_array(colours) + 1) / 2
    axes.hlines(rows, q1, q3, tints, linewidth=points)
    axes.plot(median, rows, "|", color=INK, markersize=points, markeredgewidth=1.4)
    outliers = [box.outliers for box in by_row.values()]
    heights = np.repeat(rows, list(map(len, outliers)))
    axes.plot(np.concatenate(outliers), heights, "o", color=MUTED, markersize=2.6)


def qq_plots(columns: Sequence[Variable], groups: Variable | None, note: str) -> Chart:
    note += " Normally distributed values follow the dashed line."
    chart = Chart(titled("Normal Q-Q plots", groups), note, keys=keys_of(groups), panels=len(columns))
    for axes, column in zip(chart.axes, columns, strict=True):
        for values, colour in zip(split(column.values, groups), colours_of(groups), strict=True):
            if len(values):
                quantiles(axes, values, colour)
        mark_axis(axes.yaxis, column)
        chart.name_axes(axes, "Normal quantile", column.name)
    return chart


def quantiles(axes: Axes, values: np.ndarray, colour: str = BLUE) -> None:
    """Sorted values against the normal's quantiles, with a line through the quartiles."""
    ordered, count = np.sort(values), len(values)
    ranks = np.arange(min(count, MOST_QUANTILES))
    reach = -ndtri(0.5 / count)
    if count > MOST_QUANTILES:
        # Evenly spaced along the axis, so that the tails keep their points.
        ranks = np.unique((ndtr(np.linspace(-reach, reach, MOST_QUANTILES)) * count).astype(int))
    axes.plot(ndtri((ranks + 0.5) / count), ordered[ranks], "o", color=colour, markersize=3.2)
    q1, _, q3 = _quartiles(ordered)
    ends = np.array([-reach, reach])
    axes.plot(ends, (q1 + q3) / 2 + ends * (q3 - q1) / (2 * ndtri(0.75)), **GUIDE)

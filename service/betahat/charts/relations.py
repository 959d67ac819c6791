"""How columns go together: scatter plots and parallel coordinates."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array

from betahat.charts.canvas import (
    BLUE,
    FAINT,
    INK,
    MUTED,
    PALETTE,
    RED,
    WIDE,
    Chart,
    dots,
    levels_and_room,
    name_levels,
    names_and_room,
    sample_note,
    sample_rows,
)
from betahat.charts.variable import Variable, keys_of, mark_axis, titled
from betahat.charts.words import datum

JITTER = 0.22
MOST_LINES = 400
# Rendering a collection holds the interpreter, and so any prediction, until it is done.
LINES_A_COLLECTION = 20


def scatters(columns: Sequence[Variable], captions: Sequence[str], target: Variable, note: str) -> Chart:
    """A panel for each column, under its caption."""
    rows = sample_rows(len(target.values))
    shown = [column.take(rows) for column in (target, *columns)]
    note += sample_note(len(target.values)) + jitter_note(shown)
    note += "" if target.levels else " Lines are least-squares fits to all rows."
    levels, room = levels_and_room(target.levels or [])
    left = 1.2 if target.dates else max(0.8, room + 0.1)
    below = 1.05 if any(column.levels for column in columns) else 0.6
    chart = Chart(f"{target.name} against each column", note, panels=len(captions), left=left, below=below)
    y, *xs = (jittered(column, seed) for seed, column in enumerate(shown))
    for axes, column, x, caption in zip(chart.axes, columns, xs, captions, strict=True):
        if target.levels:
            for code, colour in enumerate(PALETTE[: len(levels)]):
                own = target.values[rows] == code
                dots(axes, x[own], y[own], colour)
            axes.set_yticks(range(len(levels)), levels)
        else:
            dots(axes, x, y)
            if not column.levels:
                _fitted_line(axes, column.values, target.values)
        if column.levels:
            name_levels(axes, column.levels, chart.panel_width)
        for axis, variable in ((axes.xaxis, column), (axes.yaxis, target)):
            mark_axis(axis, variable)
        axes.set_title(caption, loc="right", color=MUTED, pad=4)
        chart.name_axes(axes, column.name, target.name)
    return chart


def _piles_up(variable: Variable) -> bool:
    """Whether its dots would hide one another: a category, or a few whole numbers that are often repeated."""
    values = variable.present()
    if variable.levels or variable.dates or len(values) < 100:
        return bool(variable.levels)
    return bool(0 < np.ptp(values) <= 10 and (values % 1 == 0).all())


def jitter_note(variables: Sequence[Variable]) -> str:
    return " Repeated values are jittered." if any(map(_piles_up, variables)) else ""


def jittered(variable: Variable, seed: int) -> np.ndarray:
    if not _piles_up(variable):
        return variable.values
    return variable.values + np.random.default_rng(seed).uniform(-JITTER, JITTER, len(variable.values))


def _fitted_line(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    if (missing := np.isnan(x + y)).any():
        x, y = x[~missing], y[~missing]
    if len(x) and (span := np.ptp(x)):
        centred = (x - x.mean()) / span
        slope = centred @ (y - y.mean()) / (centred @ centred)
        axes.plot([x.min(), x.max()], y.mean() + slope * np.array([centred.min(), centred.max()]), color=RED)


def parallel(columns: Sequence[Variable], ranges: np.ndarray, target: Variable | None, note: str) -> Chart:
    """A line for each row. `ranges` holds each column's least and greatest value."""
    names, room = names_and_room([column.name for column in columns], 1.8)
    upright = len(names) > 20
    slant = 0 if room < (WIDE - 2) / len(names) + 0.2 else 90 if upright else 30
    scaled_by_number = target is not None and target.levels is None
    chart = Chart(
        titled("Parallel coordinates", target),
        f"{note} Each line is a row.",
        keys=keys_of(target),
        width=WIDE,
        left=max(0.7, room * 0.8) if slant == 30 else 0.7,
        below=0.3 + room * np.sin(np.radians(slant)),
        right=1.1 if scaled_by_number else 0.3,
    )
    [axes] = chart.axes
    values = np.array([column.values for column in columns]).T
    low, high = ranges.T
    heights = np.where(high > low, (values - low) / np.where(high > low, high - low, 1), 0.5)
    lines = np.stack([np.broadcast_to(np.arange(len(names)), heights.shape), heights], axis=-1)
    colours = _colours(chart, target, len(values))
    alpha = np.interp(len(values), (30, MOST_LINES), (0.8, 0.3)) / (1 if target else 2)
    for start in range(0, len(lines), LINES_A_COLLECTION):
        run = slice(start, start + LINES_A_COLLECTION)
        axes.add_collection(
            LineCollection(list(lines[run]), colors=colours[run], linewidths=0.7, alpha=alpha, rasterized=True),
            autolim=False,
        )
    axes.vlines(range(len(names)), 0, 1, FAINT if upright else MUTED, linewidth=0.7, zorder=1 if upright else 3)
    if not upright:
        for place, (least, greatest) in enumerate(ranges):
            axes.text(place, -0.06, datum(least, greatest - least), ha="center", size=8, color=MUTED)
            axes.text(place, 1.025, datum(greatest, greatest - least), ha="center", size=8, color=MUTED)
    axes.set_xticks(range(len(names)), names, rotation=slant, rotation_mode="xtick", color=INK)
    axes.set(xlim=(-0.3, len(names) - 0.7), ylim=(-0.08, 1.06), yticks=[], frame_on=False)
    axes.grid(False)
    chart.name_axes(axes, "", "From least to greatest")
    return chart


def _colours(chart: Chart, target: Variable | None, rows: int) -> np.ndarray:
    if target is None:
        return to_rgba_array([BLUE] * rows)
    if target.levels is not None:
        return to_rgba_array([*PALETTE, FAINT])[np.nan_to_num(target.values, nan=-1).astype(int)]
    scale = ScalarMappable(Normalize(), "viridis")
    scale.set_array(np.ma.masked_invalid(target.values))
    chart.add_scale(scale, target.name)
    return np.where(np.isnan(target.values)[:, None], to_rgba_array(FAINT), scale.to_rgba(target.values))

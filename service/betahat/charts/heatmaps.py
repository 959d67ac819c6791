"""Square tables as colours: correlations and confusion matrices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from betahat.charts.canvas import BLUE, GRID, INK, NARROW, Chart, names_and_room
from betahat.charts.words import number

MOST_WRITTEN = 14
MOST_NAMES = 60

_DIVERGING = LinearSegmentedColormap.from_list("diverging", ["#b34a00", "#f9f9f9", "#00619a"])
_SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#f3f7fb", BLUE])


def correlation(names: Sequence[str], matrix: np.ndarray, note: str) -> Chart:
    colours = ScalarMappable(Normalize(-1, 1), _DIVERGING.with_extremes(bad=GRID))
    chart = _heat_map("Correlations", note, names, matrix, colours, spare=0)
    chart.add_scale(colours, "Pearson's r")
    if len(names) <= MOST_WRITTEN:
        for (row, column), r in np.ndenumerate(matrix):
            text = "" if np.isnan(r) else f"{r:z.2f}".replace("-", "−")
            _write(chart, row, column, text, abs(r), size=8)
    return chart


def confusion(classes: Sequence[str], counts: np.ndarray, note: str) -> Chart:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    if len(classes) > MOST_NAMES:
        note += f" The first {MOST_NAMES} of {len(classes)} classes."
        classes, shares = classes[:MOST_NAMES], shares[:MOST_NAMES, :MOST_NAMES]
    colours = ScalarMappable(Normalize(0, 1), _SEQUENTIAL)
    chart = _heat_map("Confusion matrix", note, classes, shares, colours, spare=0.3)
    chart.add_scale(colours, "Share of the actual class")
    chart.name_axes(chart.axes[0], "Predicted", "Actual")
    if len(classes) <= MOST_WRITTEN:
        for (row, column), share in np.ndenumerate(shares):
            text = number(counts[row, column].item())
            _write(chart, row, column, text, share, size=13 if len(classes) <= 4 else 8)
    return chart


def _heat_map(
    title: str, note: str, names: Sequence[str], values: np.ndarray, colours: ScalarMappable, spare: float
) -> Chart:
    """`spare` is the room for the axes' own names."""
    count = len(names)
    names, room = names_and_room(names, 2.0)
    side = max(2.6, count * (0.44 if count <= MOST_WRITTEN else 0.15))
    width = max(NARROW, room + spare + side + 1.05)
    cell = (width - room - spare - 1.05) / count
    slant = 0 if room - 0.25 < cell else 45 if count <= 30 else 90
    below = spare + max(0.3, room * np.sin(np.radians(slant)))
    chart = Chart(title, note, width=width, height=side, left=room + spare, below=below, right=1.05)
    [axes] = chart.axes
    places = np.arange(count + 1) - 0.5
    style = {"edgecolors": "white", "linewidth": 1.5} if count <= MOST_WRITTEN else {"rasterized": True}
    axes.pcolormesh(places, places, values, cmap=colours.cmap, norm=colours.norm, **style)  # type: ignore[arg-type]
    size = 9 if count <= 30 else 8
    axes.set_xticks(range(count), names, rotation=slant, rotation_mode="xtick", color=INK, size=size)
    axes.set_yticks(range(count), names, color=INK, size=size)
    axes.set(ylim=(count - 0.5, -0.5), frame_on=False)
    axes.grid(False)
    return chart


def _write(chart: Chart, row: int, column: int, text: str, depth: float, size: int) -> None:
    colour = "white" if depth > 0.65 else INK
    chart.axes[0].text(column, row, text, ha="center", va="center", color=colour, size=size)

"""A model's prediction against each of its inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from betahat.charts.canvas import PALETTE, Chart, Key, as_dates, as_logarithmic, name_levels, spans_magnitudes
from betahat.charts.lettering import fitted
from betahat.charts.variable import Variable

MOST_LEVELS = 12
# How far a band may stretch the axis, as a share of the predictions' range.
BAND_REACH = 0.5


class Effect(NamedTuple):
    x: Variable
    # Shapes (series, values) and (2, values).
    predictions: np.ndarray
    band: np.ndarray | None
    caption: str = ""


def effects(panels: Sequence[Effect], y: str, classes: Sequence[str], note: str, multiplies: bool) -> Chart:
    """All panels share one scale. `classes` names the series, if there are several."""
    if any(panel.band is not None for panel in panels):
        note += " Bands and bars are 95% intervals of the mean."
    if len(classes) > len(PALETTE):
        note += f" The first {len(PALETTE)} of {len(classes)} classes."
    keys = [Key(fitted(name, 2.2), colour) for name, colour in zip(classes, PALETTE, strict=False)]
    has_levels = any(panel.x.levels for panel in panels)
    chart = Chart("Effects", note, keys=keys, panels=len(panels), left=0.95, below=1.05 if has_levels else 0.6)
    predictions = np.concatenate([panel.predictions[: len(PALETTE)].ravel() for panel in panels])
    is_logarithmic = multiplies and spans_magnitudes(predictions)
    for axes, panel in zip(chart.axes, panels, strict=True):
        if is_logarithmic:
            as_logarithmic(axes, "y")
        if panel.x.levels:
            _points(axes, panel)
            name_levels(axes, panel.x.levels, chart.panel_width)
            axes.set_xlim(-0.6, len(panel.x.levels) - 0.4)
            axes.grid(False, axis="x")
        else:
            _curves(axes, panel)
        axes.set_title(panel.caption, loc="right", pad=4)
        chart.name_axes(axes, panel.x.name, y)
    _share_scale(chart.axes, predictions, is_logarithmic)
    return chart


def _curves(axes: Axes, panel: Effect) -> None:
    x = panel.x.values
    for series, colour in zip(panel.predictions, PALETTE, strict=False):
        axes.plot(x, series, color=colour, marker="o" if len(x) == 1 else "")
    if panel.band is not None:
        axes.fill_between(x, *panel.band, color=PALETTE[0], alpha=0.16, linewidth=0)
    if panel.x.dates:
        as_dates(axes.xaxis)


def _points(axes: Axes, panel: Effect) -> None:
    shown = panel.predictions[: len(PALETTE)]
    for place, (series, colour) in enumerate(zip(shown, PALETTE, strict=False)):
        axes.plot(panel.x.values + 0.5 * ((place + 0.5) / len(shown) - 0.5), series, "o", color=colour, markersize=5.5)
    if panel.band is not None:
        axes.vlines(panel.x.values, panel.band[0], panel.band[1], PALETTE[0], linewidth=2, alpha=0.55)


def _share_scale(panels: Sequence[Axes], predictions: np.ndarray, is_logarithmic: bool) -> None:
    """A band can flare far beyond the curves, which must stay readable."""
    limits = np.array([axes.get_ylim() for axes in panels])
    low, high, least, greatest = limits.min(), limits.max(), predictions.min(), predictions.max()
    if is_logarithmic:
        factor = (greatest / least) ** BAND_REACH
        low, high = max(low, least / factor), min(high, greatest * factor)
    elif len(panels) > 1 and (reach := BAND_REACH * (greatest - least)) > 1e-9 * abs(greatest):
        low, high = max(low, least - reach), min(high, greatest + reach)
    for axes in panels:
        axes.set_ylim(low, high)

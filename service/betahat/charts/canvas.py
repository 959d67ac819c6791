"""What all charts share: the style, the heading, the key and the grid of panels.

Margins are set in inches from the text, as matplotlib's layout engines would draw everything twice.
matplotlib's fonts and settings are global, so only one thread at a time may make or render a chart.
"""

import io
import logging
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from betahat.charts.kinds import Format
from betahat.charts.lettering import FAMILIES, SIZE, fitted, in_two_lines, width_of, wrapped
from betahat.charts.ruler import Ruler, tick_labels
from betahat.charts.svg import Window, embeddable, pieces
from betahat.charts.ticks import Ticks, short

INK, MUTED, FAINT, GRID = "#1b2430", "#5b6675", "#b9c1cc", "#e9ecf0"
# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999999"]
BLUE, RED = PALETTE[:2]
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (4, 3))}

# A narrow chart, or one panel of a wide one, is legible on a phone.
NARROW, WIDE = 4.8, 12.0
EDGE, LINE, CAPTION, BELOW = 0.18, 0.19, 0.22, 0.6
LONGEST_NAME, LONGEST_LEVEL, NARROWEST_PLOT = 2.6, 0.95, 1.7
DPI = 150
MOST_DOTS = 3000
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

matplotlib.rcParams.update(
    {
        "font.family": FAMILIES,
        "font.size": SIZE,
        "text.parse_math": False,
        "text.color": INK,
        "svg.fonttype": "none",
        "svg.hashsalt": "betahat",
        "axes.edgecolor": FAINT,
        "axes.labelcolor": INK,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.spines.left": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlesize": SIZE,
        "axes.titley": 1.0,
        "axes.formatter.limits": (-4, 6),
        "axes.formatter.offset_threshold": 6,
        "grid.color": GRID,
        "lines.linewidth": 1.8,
        "lines.markeredgewidth": 0,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "xtick.bottom": False,
        "ytick.left": False,
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "xtick.major.pad": 5,
        "ytick.major.pad": 5,
    }
)
# It reports each fallback font that has no bold face.
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


class Key(NamedTuple):
    """An entry of the legend. `mark` is one of matplotlib's line styles, or `s` or `o` for a marker."""

    text: str
    colour: Any
    mark: str = "-"


class Heading(NamedTuple):
    title: str
    note: str
    keys: Sequence[Key]


class Chart:
    """A heading over `panels` axes, each `height` inches high with `left` and `below` inches for labels."""

    def __init__(
        self,
        title: str,
        note: str,
        *,
        keys: Sequence[Key] = (),
        panels: int = 1,
        width: float | None = None,
        height: float | None = None,
        left: float = 0.8,
        below: float = BELOW,
        right: float = 0.3,
    ) -> None:
        rows = -(-panels // 4)
        self.across = across = -(-panels // rows)
        self.width = width = width or min(WIDE, across * NARROW)
        self.panel_height = height = height or (2.6 if across < 4 and rows == 1 else 1.7)
        self._left, self._below = left, below
        self.heading = Heading(title, note.strip(), keys)
        self.panel_width = (width - right) / across - left
        room = width - 2 * EDGE
        # The title is bold, and larger than the text that `fitted` measures.
        self.title = fitted(title, room / 1.5)
        notes = wrapped(note, room)
        keys = [key._replace(text=fitted(key.text, room - 0.6)) for key in keys]
        key_columns = max(1, int(room // (max((width_of(key.text) for key in keys), default=0) + 0.5)))
        key_top = 0.48 + LINE * len(notes)
        top = key_top + LINE * -(-len(keys) // key_columns) + CAPTION
        self.height = top + rows * (height + below + 0.15) - 0.1
        self.figure = Figure((width, self.height), dpi=DPI)

        self._write(0.34, self.title, size=11.5, weight="bold")
        for line, text in enumerate(notes):
            self._write(0.56 + LINE * line, text, color=MUTED)
        if keys:
            self._add_keys(keys, key_columns, key_top + 0.04)
        self.axes = [
            self._add_axes(
                left + (panel % across) * (self.panel_width + left),
                top + (panel // across) * (height + below + 0.15),
                self.panel_width,
            )
            for panel in range(panels)
        ]
        for axes in self.axes:
            for axis, inches in ((axes.xaxis, self.panel_width / 0.5), (axes.yaxis, height / 0.33)):
                axis.set_major_locator(MaxNLocator(min(int(inches), 7), steps=[1, 2, 5, 10], min_n_ticks=3))
                axis.set_major_formatter(Ticks())
                axes.add_artist(Ruler(axis))

    def _write(self, down: float, text: str, **style: Any) -> None:
        self.figure.text(EDGE / self.width, 1 - down / self.height, text, **style)

    def _add_keys(self, keys: Sequence[Key], columns: int, down: float) -> None:
        handles = [
            Line2D([], [], color=colour, **({"marker": mark, "ls": ""} if mark in "so" else {"ls": mark}))  # type: ignore[arg-type]
            for _, colour, mark in keys
        ]
        self.figure.legend(
            handles,
            [key.text for key in keys],
            loc="upper left",
            bbox_to_anchor=(EDGE / self.width, 1 - down / self.height),
            ncols=columns,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=1.4,
            handletextpad=0.5,
            columnspacing=1.5,
        )

    def _add_axes(self, left: float, down: float, width: float) -> Axes:
        bottom = 1 - (down + self.panel_height) / self.height
        return self.figure.add_axes((left / self.width, bottom, width / self.width, self.panel_height / self.height))

    def name_axes(self, axes: Axes, x: str, y: str = "") -> None:
        axes.set_xlabel(fitted(x, self.panel_width + 0.4))
        axes.set_ylabel(fitted(y, self.panel_height + 0.5))

    def add_scale(self, colours: ScalarMappable, name: str) -> None:
        """A colour bar, in a right margin of an inch."""
        down = (1 - self.axes[0].get_position().y1) * self.height
        bar = self.figure.colorbar(colours, self._add_axes(self.width - 0.88, down, 0.11))
        bar.formatter = Ticks()
        bar.set_label(fitted(name, self.panel_height))
        bar.ax.spines["outline"].set_visible(False)

    def render(self, format: Format) -> bytes:
        if format == "png":
            return self._saved("png", pil_kwargs={"compress_level": 3})
        return embeddable(self._saved("svg", metadata=NO_METADATA), self.title)

    def render_panels(self) -> list[str]:
        """An SVG of each panel, without the heading, for a page to arrange as its width allows."""
        for part in (*self.figure.texts, *self.figure.legends):
            part.set_visible(False)
        for panel, axes in enumerate(self.axes):
            axes.set_gid(f"panel-{panel}")
        document = self._saved("svg", metadata=NO_METADATA, transparent=True)
        return pieces(document, {str(axes.get_gid()): self._window(axes) for axes in self.axes})

    def _window(self, axes: Axes) -> Window:
        """A panel with its labels. A lone one keeps the right margin, where a colour bar may be."""
        box = axes.get_position()
        left, top = box.x0 * self.width - self._left, (1 - box.y1) * self.height - CAPTION
        if len(self.axes) == 1:
            return Window(left, top, self.width, CAPTION + self.panel_height + self._below)
        is_slanted = axes.xaxis.majorTicks[0].label1.get_rotation()
        is_deep = is_slanted or any("\n" in label for label in tick_labels(axes.xaxis).values())
        below = self._below if is_deep else BELOW
        return Window(left, top, self._left + self.panel_width + EDGE, CAPTION + self.panel_height + below)

    def _saved(self, format: Format, **options: Any) -> bytes:
        for axes in self.axes:
            self._keep_ticks_apart(axes.xaxis)
            # A factor such as 1e9 is written where the axis's name would be.
            axes.xaxis.labelpad = 14 if axes.xaxis.get_major_formatter().get_offset() else 4
        file = io.BytesIO()
        self.figure.savefig(file, format=format, **options)
        return file.getvalue()

    def _keep_ticks_apart(self, axis: Axis) -> None:
        """Long figures, as those of a narrow range are, get fewer ticks."""
        locator = axis.get_major_locator()
        labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
        if isinstance(locator, MaxNLocator) and labels:
            room = int(self.panel_width / (max(map(width_of, labels)) + 0.1))
            if room < len(labels) - 2:
                locator.set_params(nbins=max(room, 1), min_n_ticks=2)
                axis.get_major_formatter().set_locs(list(axis.get_majorticklocs()))


def names_and_room(names: Sequence[str], inches: float = LONGEST_NAME) -> tuple[list[str], float]:
    """Names cut to fit beside an axis, and the margin that they need."""
    names = [fitted(name, inches) for name in names]
    return names, _room_for(names)


def levels_and_room(levels: Sequence[str]) -> tuple[list[str], float]:
    """As `names_and_room`, for the levels beside a panel. A few have room for two lines each."""
    names = [(in_two_lines if len(levels) <= 5 else fitted)(level, LONGEST_LEVEL) for level in levels]
    return names, _room_for(names)


def _room_for(names: Sequence[str]) -> float:
    return max(map(width_of, names), default=0) + EDGE + 0.12


def name_levels(axes: Axes, levels: Sequence[str], inches: float) -> None:
    """Name the places 0, 1, ... along an x axis of this length: upright if they fit, or else slanted."""
    room = inches / len(levels) - 0.05
    names = [in_two_lines(level, room) for level in levels]
    if any("…" in name for name in names) and room < LONGEST_LEVEL:
        names = [fitted(level, LONGEST_LEVEL) for level in levels]
        axes.set_xticks(range(len(names)), names, rotation=40, rotation_mode="xtick", size=8)
    else:
        axes.set_xticks(range(len(names)), names)


def listed_chart(
    title: str, note: str, names: Sequence[str], x: str, keys: Sequence[Key] = (), right: float = 0.3
) -> Chart:
    """A chart with a row for each name, at 0, 1, ... from the top."""
    names, left = names_and_room(names)
    height = max(len(names) * (0.17 + 0.04 * len(keys)), min(2.6, 0.5 + 0.6 * len(names)))
    width = WIDE if len(names) > 30 else max(NARROW, left + NARROWEST_PLOT + right)
    chart = Chart(title, note, keys=keys, width=width, height=height, left=left, right=right)
    [axes] = chart.axes
    axes.set_yticks(range(len(names)), names, color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    if keys:
        axes.hlines(np.arange(1, len(names)) - 0.5, 0, 1, GRID, linewidth=0.8, transform=axes.get_yaxis_transform())
    chart.name_axes(axes, x)
    return chart


def sample_rows(rows: int, most: int = MOST_DOTS) -> np.ndarray:
    """At most this many row numbers, in a random order that is the same each time."""
    return np.random.default_rng(0).choice(rows, min(rows, most), replace=False)


def sample_note(rows: int, most: int = MOST_DOTS) -> str:
    return f" Drawn from a random sample of {most:,} rows." if rows > most else ""


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str = BLUE) -> None:
    """Smaller and fainter as they get more. In an SVG they are one image, which keeps it small."""
    size, alpha = (np.interp(len(x), (50, 400, MOST_DOTS), steps) for steps in ((5, 3.8, 2.8), (0.8, 0.5, 0.25)))
    axes.plot(x, y, "o", color=colour, markersize=size, alpha=alpha, rasterized=True)


def spans_magnitudes(values: np.ndarray) -> bool:
    """Whether a logarithmic axis can show them, and a plain one would crush the small ones."""
    return bool(0 < values.min() < values.max() / 100)


def as_logarithmic(axes: Axes, which: Literal["x", "y"]) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: short(value))


def as_whole(axis: Axis) -> None:
    """Where the axis has room for ticks between whole numbers, leave those out."""
    if isinstance(locator := axis.get_major_locator(), MaxNLocator):
        locator.set_params(integer=True, min_n_ticks=2)


def as_dates(axis: Axis) -> None:
    """Label days since 1970. matplotlib's own date axes fail near the years 1 and 9999."""
    axis.set_major_locator(MaxNLocator(2))

    def day(value: float, _: float) -> str:
        stamp = np.datetime64(round(value * 1440), "m")
        return str(stamp)[:10] if np.ptp(axis.get_view_interval()) > 3 else str(stamp)[5:].replace("T", " ")

    axis.set_major_formatter(day)

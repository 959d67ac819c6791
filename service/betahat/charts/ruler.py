"""Drawing an axis: its grid lines, its tick labels and its name."""

from matplotlib.artist import Artist
from matplotlib.axis import Axis, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.transforms import Bbox

from betahat.charts.lettering import width_of

# The share of an axis's length by which a tick at its end may miss it through rounding.
SLACK = 1e-10


def tick_labels(axis: Axis) -> dict[float, str]:
    """The text of each tick that is in view, by its place."""
    places = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(places)
    scale = axis.get_transform().transform
    low, high = sorted(scale(axis.get_view_interval()))
    slack = SLACK * (high - low)
    ticks = zip(places, labels, scale(places), strict=True)
    return {place: label for place, label, scaled in ticks if low - slack <= scaled <= high + slack}


class Ruler(Artist):
    """Takes the place of an axis in the picture, and follows that axis's locator, formatter and style.

    An axis makes five artists for every tick and lays out each label three times, which is most of the work in a
    chart of many panels. A ruler moves the first tick from place to place, so all ticks have that one's style.
    """

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self._axis = axis
        self.set_zorder(axis.get_zorder())
        axis.set_visible(False)

    def draw(self, renderer: RendererBase) -> None:
        axis, labels = self._axis, tick_labels(self._axis)
        tick, taken = axis.majorTicks[0], [axis.axes.bbox]
        outermost = self._outermost(list(labels.values()))
        for place, label in labels.items():
            tick.update_position(place)
            tick.label1.set_text(label)
            tick.draw(renderer)
            if label in outermost:
                taken.append(tick.label1.get_window_extent(renderer))
        self._write_beyond(Bbox.union(taken), renderer)

    def _outermost(self, labels: list[str]) -> set[str]:
        """The labels that may reach furthest from the axis: the widest, and the one with most lines."""
        widest = max(labels, key=width_of, default="")
        return {widest, max([widest, *labels], key=lambda label: label.count("\n"))}

    def _write_beyond(self, taken: Bbox, renderer: RendererBase) -> None:
        """The axis's name and any factor such as 1e9, outside the pixels that the panel and its labels have taken."""
        axis = self._axis
        name, factor = axis.label, axis.offsetText
        name_gap, factor_gap = (renderer.points_to_pixels(pad) for pad in (axis.labelpad, axis.OFFSETTEXTPAD))
        if isinstance(axis, XAxis):
            name.set_y(taken.y0 - name_gap)
            factor.set_y(taken.y0 - factor_gap)
        else:
            name.set_x(taken.x0 - name_gap)
            factor.set_y(axis.axes.bbox.y1 + factor_gap)
        factor.set_text(axis.get_major_formatter().get_offset())
        name.draw(renderer)
        factor.draw(renderer)

"""A column as charts take it."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import to_hex

from betahat.charts.canvas import BLUE, PALETTE, Key, as_dates, as_whole
from betahat.charts.lettering import fitted
from betahat.charts.words import datum


@dataclass(frozen=True)
class Variable:
    """`values` are numbers, days since 1970 for `dates`, or positions in `levels`. NaN is missing."""

    name: str
    values: np.ndarray
    levels: list[str] | None = None
    dates: bool = False
    ordered: bool = False

    def take(self, rows: np.ndarray) -> "Variable":
        return replace(self, values=self.values[rows])

    def present(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    def grouped(self) -> "Variable":
        """As a category: a number's few values, or else its quarters."""
        if self.levels is not None:
            return self
        ranked = np.sort(self.present())
        tops = ranked[np.r_[ranked[1:] != ranked[:-1], True]]
        if len(tops) <= len(PALETTE):
            levels = [f"{value:.12g}" for value in tops]
        else:
            tops = np.unique(ranked[np.arange(1, 5) * (len(ranked) - 1) // 4])
            cuts = [datum(top, float(np.ptp(tops))) for top in tops[:-1]]
            between = [f"{low} to {high}" for low, high in pairwise(cuts)]
            levels = [f"up to {cuts[0]}", *between, f"over {cuts[-1]}"] if cuts else ["any"]
        codes = np.where(np.isnan(self.values), np.nan, 0)
        for top in tops[:-1]:
            codes += self.values > top
        return Variable(self.name, codes, levels, ordered=len(levels) > 2)


def split(values: np.ndarray, groups: Variable | None) -> list[np.ndarray]:
    """Each group's values, without the missing ones."""
    known = ~np.isnan(values)
    if groups is None:
        return [values[known]]
    return [values[known & (groups.values == code)] for code in range(len(groups.levels or ()))]


def colours_of(groups: Variable | None) -> list[str]:
    if groups is None or groups.levels is None:
        return [BLUE]
    if groups.ordered:
        return list(map(to_hex, colormaps["viridis"](np.linspace(0.05, 0.92, len(groups.levels)))))
    return PALETTE[: len(groups.levels)]


def keys_of(groups: Variable | None) -> list[Key]:
    levels = groups.levels if groups and groups.levels else []
    return [Key(fitted(level, 2.2), colour, "s") for level, colour in zip(levels, colours_of(groups), strict=False)]


def mark_axis(axis: Axis, variable: Variable) -> None:
    """Dates are named as dates, and whole numbers such as years get no tick between two of them."""
    if variable.dates:
        as_dates(axis)
    elif variable.levels is None and not (np.floor(variable.values) < variable.values).any():
        as_whole(axis)


def titled(title: str, groups: Variable | None) -> str:
    return f"{title}, by {groups.name}" if groups else title

"""A model's terms: their coefficients, importances, bootstrap spreads and paths."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from betahat.charts.canvas import BLUE, FAINT, GUIDE, MUTED, PALETTE, Chart, Key, listed_chart
from betahat.charts.lettering import fitted
from betahat.charts.tuning import along
from betahat.charts.words import PARAMETERS, ratio_text
from betahat.metrics.plain import label_text

# An entry of a model's `coefficients` or `importances`, or of its path.
Term = Mapping[str, Any]

STANDARDIZED = "Coefficient × the term's SD"
MOST_PATHS = 200
NAMED_PATHS = 7
PATH_REACH = 6


def coefficients(terms: Sequence[Term], most: int, scale: str = "") -> Chart:
    """`terms` are those with an effect. `scale` names what they add to, unless that is the target itself."""
    note = f" They add to {scale}." if scale else ""
    note += " Lines are 95% intervals." if any(term.get("interval") for term in terms) else ""
    has_ratios = "class" not in terms[0] and any("ratio" in term for term in terms)
    if has_ratios:
        note += f" At the right is the {'odds ratio' if 'odds_ratio' in terms[0] else 'ratio'} for one more unit."
    intervals = [term.get("interval") for term in terms]
    chart, rows = _terms_chart("Coefficients", note, terms, intervals, most, right=0.85 if has_ratios else 0.3)
    if has_ratios:
        _write_beside(chart, rows, {term["term"]: f"× {ratio_text(term.get('ratio'))}" for term in terms})
    return chart


def _write_beside(chart: Chart, rows: Mapping[str, int], texts: Mapping[str, str]) -> None:
    [axes] = chart.axes
    for name, row in rows.items():
        axes.text(1.02, row, texts[name], transform=axes.get_yaxis_transform(), va="center", color=MUTED)


def bootstrap(terms: Sequence[Term], resamples: int, most: int) -> Chart:
    note = f" Lines hold the middle 95% of {resamples:,} resamples."
    intervals = [term["bootstrap"]["interval"] for term in terms]
    sometimes_zero = "class" not in terms[0] and any(term["bootstrap"]["selected"] < 1 for term in terms)
    if sometimes_zero:
        note += " At the right is the share of resamples that kept the term."
    chart, rows = _terms_chart("Bootstrap", note, terms, intervals, most, right=0.7 if sometimes_zero else 0.3)
    if sometimes_zero:
        _write_beside(chart, rows, {term["term"]: f"{term['bootstrap']['selected']:.0%}" for term in terms})
    return chart


def _terms_chart(
    title: str, note: str, terms: Sequence[Term], intervals: Sequence[Any], most: int, right: float = 0.3
) -> tuple[Chart, dict[str, int]]:
    """The chart, and the row of each term that it has room for."""
    sizes: dict[str, float] = defaultdict(float)
    for term in terms:
        sizes[term["term"]] = max(sizes[term["term"]], abs(term["standardized"]))
    names = sorted(sizes, key=lambda name: -sizes[name])[:most]
    classes = list(dict.fromkeys(term.get("class") for term in terms))
    lead = _largest(len(names), len(sizes), "non-zero terms")
    if len(classes) > len(PALETTE):
        lead += f" The first {len(PALETTE)} of {len(classes)} classes."
    colours = dict(zip(classes, PALETTE, strict=False))
    keys = [Key(label_text(name), colour, "o") for name, colour in colours.items() if name is not None]
    chart = listed_chart(title, lead + note, names, STANDARDIZED, keys, right)
    [axes] = chart.axes
    axes.axvline(0, color=MUTED, linewidth=0.9)
    rows = {name: row for row, name in enumerate(names)}
    shown = [pair for pair in zip(terms, intervals, strict=True) if pair[0]["term"] in rows]
    for place, (name, colour) in enumerate(colours.items()):
        own = [(term, interval) for term, interval in shown if term.get("class") == name]
        y = np.array([rows[term["term"]] for term, _ in own]) + 0.7 * ((place + 0.5) / len(colours) - 0.5)
        x = np.array([term["standardized"] for term, _ in own])
        spreads = x / np.array([term["estimate"] for term, _ in own])
        ends = np.array([interval or (None, None) for _, interval in own], float).reshape(-1, 2).T * spreads
        if np.isnan(ends).all():
            axes.hlines(y, 0, x, colour, linewidth=1, alpha=0.3)
        else:
            axes.hlines(y, ends[0], ends[1], colour, linewidth=2, alpha=0.55)
        axes.plot(x, y, "o", color=colour, markersize=5.5)
    return chart, rows


def _largest(shown: int, count: int, things: str) -> str:
    return f"{things.capitalize()}, largest first." if shown == count else f"The {shown} largest of {count:,} {things}."


def importances(features: Sequence[Term], most: int) -> Chart:
    shown = sorted(features, key=lambda feature: -feature["importance"])[:most]
    note, names = _largest(len(shown), len(features), "inputs"), [feature["feature"] for feature in shown]
    chart = listed_chart("Importances", note, names, "Share of the gain of all splits")
    chart.axes[0].barh(range(len(shown)), [feature["importance"] for feature in shown], 0.6, color=BLUE)
    return chart


def path(parameter: str, values: np.ndarray, chosen: int, terms: Sequence[Term]) -> Chart:
    terms = [term for term in terms if term["standardized"].any()]
    terms.sort(key=lambda term: (-abs(term["standardized"][chosen]), -abs(term["standardized"]).max()))
    keys = [Key(_path_name(term), colour) for term, colour in zip(terms[:NAMED_PATHS], PALETTE, strict=False)]
    note = "The dashed line marks the model."
    if len(terms) > NAMED_PATHS:
        keys.append(Key(f"{min(len(terms), MOST_PATHS) - NAMED_PATHS} more", FAINT))
    if len(terms) > MOST_PATHS:
        note += " " + _largest(MOST_PATHS, len(terms), "paths")
    chart = Chart("Coefficient path", note, keys=keys)
    [axes] = chart.axes
    parameter, [x] = along(axes, parameter, [values])
    _draw_paths(axes, x, [term["standardized"] for term in terms[:MOST_PATHS]])
    axes.axvline(x[chosen], **GUIDE)
    # The weakly penalised end can dwarf the model's own coefficients.
    if reach := PATH_REACH * max((abs(term["standardized"][chosen]) for term in terms), default=0):
        axes.set_ylim(*np.clip(axes.get_ylim(), -reach, reach))
    chart.name_axes(axes, PARAMETERS[parameter], STANDARDIZED)
    return chart


def _path_name(term: Term) -> str:
    name = fitted(term["term"], 1.3 if "class" not in term else 1.5)
    return f"{name} ({fitted(label_text(term['class']), 0.7)})" if "class" in term else name


def _draw_paths(axes: Axes, x: np.ndarray, paths: list[np.ndarray]) -> None:
    order = np.argsort(x)
    for own, colour in zip(paths[:NAMED_PATHS], PALETTE, strict=False):
        axes.plot(x[order], own[order], color=colour, zorder=3)
    if rest := paths[NAMED_PATHS:]:
        # One line, broken by NaN, costs far less than a line each.
        broken = np.concatenate([np.r_[own[order], np.nan] for own in rest])
        axes.plot(np.tile(np.r_[x[order], np.nan], len(rest)), broken, color=FAINT, linewidth=0.8)

"""Each candidate's score, with the choice marked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from betahat.charts.canvas import BLUE, GUIDE, INK, MUTED, PALETTE, Chart, Key
from betahat.charts.ticks import short
from betahat.charts.words import METRICS, PARAMETERS, number

# Each value of these has a search of its own, and so a line.
SEARCHES = ("degree", "l1_ratio")
SCORED = {"cv": "Cross-validated {}", "holdout": "Holdout {}"}


def along(axes: Axes, parameter: str, runs: Sequence[np.ndarray]) -> tuple[str, Sequence[np.ndarray]]:
    """Scale the x axis for runs of a parameter's values. Returns what it shows, and where they lie on it."""
    if parameter == "size" and any(len(np.unique(run)) < len(run) for run in runs):
        # A stepwise search that turns back meets a size twice.
        parameter, runs = "step", [np.arange(len(run)) for run in runs]
    if parameter in ("alpha", "C") and min(run.min() for run in runs) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        if np.ptp(np.log10(np.concatenate(runs))) < 1.5:
            axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(lambda value, _: short(value))
    elif parameter not in ("alpha", "l1_ratio"):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return parameter, runs


def tuning(search: Mapping[str, Any]) -> Chart:
    """`search` is a model's `tuning`."""
    candidates = search["candidates"]
    best = candidates[search["chosen"]]
    varying = [name for name in PARAMETERS if len({own.get(name) for own in candidates}) > 1]
    parameter = next(iter(varying), None) or next(name for name in PARAMETERS if name in best)
    apart = [name for name in SEARCHES if name in varying and name != parameter]
    lines: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for candidate in candidates:
        lines[", ".join(f"{name} {candidate[name]:g}" for name in apart)].append(candidate)
    searched = len(lines)
    # There are only so many colours. The chosen candidate's line goes first, so it always has one.
    lines = dict(sorted(lines.items(), key=lambda pair: best not in pair[1])[: len(PALETTE)])
    overfitting = parameter == "degree" and not apart and search["by"] in SCORED
    keys = [Key(name, colour) for name, colour in zip(lines, PALETTE, strict=False) if name]
    if overfitting:
        keys = [Key("rows left out", BLUE), Key("training rows", MUTED, ":")]
    metric = METRICS[search["metric"]].replace("Log", "log").replace("Mean", "mean")
    chosen = ", ".join(f"{name} {number(best[name])}" for name in (parameter, *apart))
    note = f"Chosen: {chosen}, with {metric} {number(best['score'])}."
    note += " The band is ±1 standard error." if best["std_error"] else ""
    note += f" {len(lines)} of {searched} searches are drawn." if searched > len(lines) else ""
    chart = Chart("Tuning", note, keys=keys)
    [axes] = chart.axes
    shown, runs = along(axes, parameter, [_field(line, parameter) for line in lines.values()])
    for line, x, colour in zip(lines.values(), runs, PALETTE, strict=False):
        order = np.argsort(x)
        score, error = (_field(line, name)[order] for name in ("score", "std_error"))
        axes.plot(x[order], score, color=colour, marker="o" if len(x) <= 30 else "", markersize=4.5)
        if overfitting:
            axes.plot(x[order], _field(line, "train_score")[order], ":", color=MUTED)
        if best in line:
            axes.fill_between(x[order], score - error, score + error, color=colour, alpha=0.13, linewidth=0)
            axes.axvline(at := x[line.index(best)], **GUIDE)
            axes.plot(at, best["score"], "o", markersize=10, mfc="none", mec=INK, mew=1.4, zorder=4)
    _keep_the_best_in_view(axes, _field(candidates, "score"), search["metric"])
    chart.name_axes(axes, PARAMETERS[shown], SCORED.get(search["by"], "{}").format(metric))
    return chart


def _field(candidates: Sequence[Mapping[str, Any]], name: str) -> np.ndarray:
    return np.array([candidate.get(name) for candidate in candidates], float)


def _keep_the_best_in_view(axes: Axes, scores: np.ndarray, metric: str) -> None:
    """An overfitted polynomial's error can be thousands of times the rest, and would flatten them."""
    least, greatest = np.fmin.reduce(scores), np.fmax.reduce(scores)
    if metric in ("mse", "mae", "deviance") and 0 < 100 * least < greatest:
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(lambda value, _: short(value))

"""The `effects` chart: which inputs get a panel, and what each one shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.charts import effects as drawing
from betahat.charts.canvas import Chart
from betahat.charts.effects import MOST_LEVELS, Effect
from betahat.charts.lettering import fitted
from betahat.charts.variable import Variable
from betahat.errors import Invalid, listing
from betahat.metrics.plain import label_text
from betahat.models.effects import effects
from betahat.models.scorer import Scorer
from betahat.models.terms import name_of

MOST_PANELS = 12


def effects_chart(scorer: Scorer, model: Mapping[str, Any], names: Sequence[str] = ()) -> Chart:
    """For the inputs with those names, or else for those that matter most. `model` is the description."""
    candidates = list(dict.fromkeys(names)) or _predictors(scorer)
    if not names and len(candidates) > MOST_PANELS:
        sizes = _sizes(scorer, model)
        candidates.sort(key=lambda name: -sizes[name])
    found = effects(scorer, candidates if names else candidates[:MOST_PANELS])["effects"]
    panels = [_panel(scorer, effect) for effect in found if len(effect["values"])]
    if not panels:
        detail = "The formula has no value where the other inputs are at their average."
        raise Invalid("chart_not_applicable", detail)
    note = "The prediction against each input"
    note += ", with the others at their training average." if len(scorer.inputs) > 1 else "."
    if undefined := [effect["input"] for effect in found if not len(effect["values"])]:
        note += f" The formula has no value along {listing(undefined)}."
    if not names and len(candidates) > MOST_PANELS:
        note += f" The {MOST_PANELS} that matter most, of {len(candidates):,} inputs."
    classes = list(map(label_text, scorer.classes or ()))
    several = classes if len(classes) > 2 else []
    return drawing.effects(panels, _predicted_name(scorer, classes), several, note, scorer.link.name == "log")


def _predictors(scorer: Scorer) -> list[str]:
    """The inputs, without an exposure: all that its panel could show is proportion."""
    spec, names = scorer.model.spec, [variable.name for variable in scorer.inputs]
    if spec.offset is None:
        return names
    in_terms = {name for term in spec.terms for factor in term for name in spec.variables[factor.variable].columns}
    exposures = set(spec.variables[spec.offset].columns) - in_terms
    return [name for name in names if name not in exposures] or names


def _sizes(scorer: Scorer, model: Mapping[str, Any]) -> dict[str, float]:
    """By input: its importance, or the sum of its terms' squared standardised coefficients."""
    variables = scorer.model.spec.variables
    columns = {variable.name: variable.columns for variable in variables}
    for term in scorer.model.spec.terms:
        columns[name_of(term, variables)] = [name for factor in term for name in variables[factor.variable].columns]
    parts = [(own["feature"], own["importance"]) for own in model["importances"] or ()]
    parts += [(own["term"], np.square(own.get("standardized") or 0.0)) for own in model["coefficients"]]
    sizes: dict[str, float] = defaultdict(float)
    for part, size in parts:
        for name in set(columns.get(part, ())):
            sizes[name] += size
    return sizes


def _predicted_name(scorer: Scorer, classes: list[str]) -> str:
    if not classes:
        return scorer.model.spec.target.name
    measure = "Probability" if scorer.outcome.probabilities else "Score"
    return f"{measure} of {fitted(classes[1], 1)}" if len(classes) == 2 else measure


def _panel(scorer: Scorer, effect: dict[str, Any]) -> Effect:
    name, values, caption = effect["input"], effect["values"], ""
    index, profile = scorer.layout.index_of_input[name], scorer.model.profile
    shown = np.arange(len(values))
    if effect["kind"] == "categorical":
        shares, positions = profile.shares[index], scorer.inputs[index].positions
        shown = np.sort(np.argsort([-shares[positions[value]] for value in values], kind="stable")[:MOST_LEVELS])
        if len(shown) < len(values):
            caption = f"{len(shown)} commonest of {np.count_nonzero(shares[: len(positions)]):,}"
        x = Variable(name, np.arange(len(shown)), [label_text(values[place]) for place in shown])
    elif effect["kind"] == "boolean":
        shown = np.unique([0, len(values) - 1])
        x = Variable(name, np.arange(len(shown)), [label_text(bool(values[place])) for place in shown])
    elif effect["kind"] == "datetime":
        stamps = np.array([value.removesuffix("Z") for value in values], "datetime64[s]")
        x = Variable(name, stamps.astype(float) / 86_400, dates=True)
    else:
        x = Variable(name, np.array(values, float))
    band = None if effect["lower"] is None else np.array([effect["lower"], effect["upper"]])[:, shown]
    return Effect(x, np.atleast_2d(np.asarray(effect["predictions"]).T)[:, shown], band, caption)

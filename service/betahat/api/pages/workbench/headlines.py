"""One metric for all the listed models of a target, so that their figures can be compared."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from betahat.errors import NotFound
from betahat.store import Store

# In order of preference. A 0/1 target has an AUC whether it was taken for a number or for classes.
HEADLINE_METRICS = ("auc", "r2", "accuracy")


def align_headlines(store: Store, models: list[dict[str, Any]]) -> None:
    """Where the headlines of a target's models differ, give them the metric that most of them have."""
    by_target = defaultdict(list)
    for model in models:
        by_target[model["target"]].append(model)
    for rivals in by_target.values():
        if len({model["headline"]["metric"] for model in rivals}) == 1:
            continue
        figures = [figures_of(store, model) for model in rivals]
        shared = max(HEADLINE_METRICS, key=lambda metric: sum(metric in own for own in figures))
        for model, own in zip(rivals, figures, strict=True):
            if shared in own:
                model["headline"] |= {"metric": shared, "value": own[shared]}


def figures_of(store: Store, model: dict[str, Any]) -> dict[str, Any]:
    """The metrics that are defined on the headline's rows. A model deleted since it was listed has none."""
    with suppress(NotFound):
        measured = store.models.get(model["id"])["metrics"][model["headline"]["on"]]
        return {metric: value for metric, value in measured.items() if value is not None}
    return {}

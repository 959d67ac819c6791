"""Features: the parts of a linear model that are selected and tested whole, such as a category or an interaction."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

from betahat.models.terms import Factor, TermGroup, name_of
from betahat.models.variables import MISSING, Variable


class Feature(NamedTuple):
    name: str
    groups: tuple[TermGroup, ...]
    # What it is a product of. A feature is a margin of another if its parts are among the other's.
    parts: frozenset[Hashable]
    # The categories that keep every level in it, with no baseline.
    every_level: frozenset[int] = frozenset()


def margins_of(features: Sequence[Feature]) -> list[list[int]]:
    """For each feature, the indices of its margins: those that R's hierarchy wants in any model that has it."""
    holding: dict[Hashable, list[int]] = {}
    for index, feature in enumerate(features):
        for part in feature.parts:
            holding.setdefault(part, []).append(index)
    return [
        sorted({index for part in feature.parts for index in holding[part] if features[index].parts < feature.parts})
        if len(feature.parts) > 1
        else []
        for feature in features
    ]


def polynomial_features(
    variables: Sequence[Variable],
    degree: int = 1,
    interactions: Sequence[Sequence[str]] = (),
    without_baseline: Literal["none", "first", "all"] = "none",
) -> list[Feature]:
    """Each variable with its indicator of missing values, then powers and products by degree, then interactions.

    Without an intercept the first category takes its place, as in R. A flag does so only if there is no other.
    """
    categories = [index for index, variable in enumerate(variables) if variable.is_category]
    categories.sort(key=lambda index: variables[index].kind == "boolean")
    every_level = {"none": [], "first": categories[:1], "all": categories}[without_baseline]
    features = []
    for index, variable in enumerate(variables):
        groups: tuple[TermGroup, ...] = ((Factor(index),),)
        if variable.nullable and not variable.is_category:
            groups += ((Factor(index, level=MISSING),),)
        kept_whole = frozenset([index] if index in every_level else [])
        features.append(Feature(variable.name, groups, frozenset(groups[0]), kept_whole))
    numbers = [index for index, variable in enumerate(variables) if not variable.is_category]
    products = [c for power in range(2, degree + 1) for c in combinations_with_replacement(numbers, power)]
    if interactions:
        index_of = {variable.name: index for index, variable in enumerate(variables)}
        products += [tuple(index_of[name] for name in pair) for pair in interactions]
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for members in products:
        distinct.setdefault(tuple(sorted(members)), members)
    for members in distinct.values():
        group = tuple(Factor(*power) for power in Counter(members).items())
        features.append(Feature(name_of(group, variables), (group,), frozenset(group)))
    return features

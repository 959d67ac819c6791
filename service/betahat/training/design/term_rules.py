"""A request's `limits` and `penalty_factors`, from names to the positions of a design."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from betahat.errors import Invalid, did_you_mean, quote
from betahat.models.variables import MISSING
from betahat.training.design.design import Design


class TermRules(NamedTuple):
    """Arrays with an entry for each position. Limits are in the terms' own units."""

    penalty_factors: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(
        cls, design: Design, penalty_factors: Mapping[str, float], limits: Mapping[str, Sequence[float | None]]
    ) -> "TermRules":
        rules = cls(np.ones(design.size), np.full(design.size, -np.inf), np.full(design.size, np.inf))
        rules.penalty_factors[0] = 0
        if not penalty_factors and not limits:
            return rules
        named = _positions_by_name(design)

        def widest_first(names: Mapping[str, object]) -> list[str]:
            return sorted((name for name in names if name in named), key=lambda name: -len(named[name]))

        for name in widest_first(penalty_factors):
            rules.penalty_factors[named[name]] = penalty_factors[name]
        for name in widest_first(limits):
            lower, upper = limits[name]
            rules.lower[named[name]] = -np.inf if lower is None else lower
            rules.upper[named[name]] = np.inf if upper is None else upper
        return rules

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @property
    def has_factors(self) -> bool:
        return bool((self.penalty_factors[1:] != 1).any())


def _positions_by_name(design: Design) -> dict[str, list[int]]:
    """A name means a term if there is one, else a feature's terms, else all the terms that use that column."""
    every = np.arange(1, len(design.terms))
    named: dict[str, list[int]] = {}
    for position in every.tolist():
        if not any(factor.level == MISSING for factor in design.terms[position]):
            for column in design.columns_behind(np.array([position])):
                named.setdefault(column, []).append(position)
    named |= {feature.name: design.positions(feature.groups).tolist() for feature in design.features}
    return named | {name: [position] for position, name in zip(every.tolist(), design.names(every), strict=True)}


def check_names(design: Design, names: Mapping[str, object], option: str) -> None:
    named = _positions_by_name(design) if names else {}
    for name in names:
        if name not in named:
            detail = f"{quote(name)} is not a term or a column of this model.{did_you_mean(name, list(named)[:2000])}"
            raise Invalid("unknown_column", detail, f"/{option}")

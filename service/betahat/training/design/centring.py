"""Powers of a number far from zero are nearly collinear. Powers of its distance from a centre span the same fits."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from betahat.models.terms import TermGroup, expanded
from betahat.training.design.design import Design
from betahat.training.rows.rows import TrainingRows

CENTRING_ROWS = 257


def _lowered(group: TermGroup, place: int) -> frozenset:
    factor = group[place]
    lower = [factor._replace(power=factor.power - 1)] if factor.power > 1 else []
    return frozenset([*group[:place], *lower, *group[place + 1 :]])


def centres_for(design: Design, rows: TrainingRows) -> dict[int, float]:
    """A centre for each variable that has a power, if every term that holds it has its lower terms beside it."""
    powered = {factor.variable for group in design.groups for factor in group if factor.power > 1}
    if not powered:
        return {}
    coding = {frozenset(group): feature.every_level for feature in design.features for group in feature.groups}
    coding[frozenset()] = frozenset()
    for group in design.groups:
        for place, factor in enumerate(group):
            if factor.level is None and coding.get(_lowered(group, place)) != coding[frozenset(group)]:
                powered.discard(factor.variable)
    training = np.flatnonzero(rows.partition.trains)
    numbers = rows.values(training[:: -(-len(training) // CENTRING_ROWS)]).numbers
    centres = {}
    for variable in powered:
        values = numbers[design.layout.row_of[variable]]
        values = values[np.isfinite(values)]
        if len(values) and (spread := values.std()) > 0 and np.isfinite(spread):
            # A round centre is subtracted with no rounding error from most values.
            unit = 2.0 ** np.floor(np.log2(spread) - 3)
            centres[variable] = float(np.round(values.mean() / unit) * unit)
    return centres


def expansion(design: Design, offsets: Mapping[int, float]) -> sparse.csr_array:
    """Column j holds term j, with the `offsets` added to its variables, as a combination of the plain terms."""
    position_of = {frozenset(term): position for position, term in design.terms.unabsorbed()}
    entries = [
        (position_of[frozenset(part)], position, multiple)
        for position, term in design.terms.unabsorbed()
        for part, multiple in expanded(term, offsets)
    ]
    rows, columns, values = zip(*entries, strict=True)
    levels = np.r_[design.level_span]
    places = np.r_[rows, levels], np.r_[columns, levels]
    return sparse.csr_array((np.r_[values, np.ones(len(levels))], places), (design.size, design.size))

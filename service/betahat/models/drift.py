"""Drift: how far counted rows lie from a model's training rows, by the population stability index (PSI)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.models.distributions import Distribution, Distributions, Tally
from betahat.models.variables import MISSING, UNSEEN

PSI_LIMIT = 0.2
FEWEST_ROWS = 100
# The chance that rows like the training rows pass the test of significance in any input or in the prediction.
FALSE_ALARMS = 0.001


class Shift(NamedTuple):
    """The figures are None where there are no rows. `missing` and `unseen` are shares of the rows."""

    name: str
    psi: float | None = None
    missing: float | None = None
    unseen: float | None = None
    drifted: bool = False


class Drift(NamedTuple):
    rows: int
    inputs: list[Shift]
    prediction: Shift


def measure_drift(distributions: Distributions, tally: Tally | None) -> Drift:
    parts = distributions.parts
    if tally is None:
        return Drift(0, [Shift(part.name) for part in distributions.inputs], Shift(distributions.prediction.name))
    counted = np.split(tally.counts, np.cumsum([len(part.counts) for part in parts[:-1]], dtype=int))
    level = FALSE_ALARMS / len(parts) if tally.rows >= FEWEST_ROWS else 0.0
    *inputs, prediction = (
        _shift(part, part.counts, counts, tally.effective_rows, level)
        for part, counts in zip(parts, counted, strict=True)
    )
    if distributions.validated:
        # A close fit is surer of its own rows than of new ones, whose predictions are more like the out-of-fold ones.
        other = _shift(parts[-1], distributions.validated, counted[-1], tally.effective_rows, level)
        nearer = min(prediction, other, key=lambda shift: shift.psi or 0)
        prediction = nearer._replace(drifted=prediction.drifted and other.drifted)
    return Drift(tally.rows, inputs, prediction)


def _shift(part: Distribution, training: list[int], counts: np.ndarray, rows: float, level: float) -> Shift:
    """`rows` is the effective size of the sample behind `counts`, and `level` that of the test."""
    if not counts.any():
        return Shift(part.name)
    training_rows = sum(training)
    before, now = np.array(training) / training_rows, counts / counts.sum()
    usual = min(part.usual_unseen, max(0.0, now[UNSEEN] - before[UNSEEN]))
    before *= 1 - usual
    before[UNSEEN] += usual
    used = before + now > 0
    psi = _psi(before[used], training_rows, now[used], rows)
    drifted = psi > PSI_LIMIT and _p_value(before[used] * training_rows, now[used] * rows) < level
    return Shift(part.name, psi, float(now[MISSING]), float(now[UNSEEN]), drifted)


def _psi(before: np.ndarray, rows_before: float, now: np.ndarray, rows_now: float) -> float:
    """The sum of (now - before) log(now / before), over shares of the rows.

    An empty bin counts as half a row, or as the other side's share if that is less.
    """
    before = np.where(before > 0, before, np.minimum(0.5 / rows_before, now))
    now = np.where(now > 0, now, np.minimum(0.5 / rows_now, before))
    return float(np.sum((now - before) * np.log(now / before)))


def _p_value(before: np.ndarray, now: np.ndarray) -> float:
    """Of the likelihood-ratio test that two sets of counts come from one distribution."""
    observed = np.array([before, now])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    return float(special.chdtrc(len(now) - 1, 2 * special.rel_entr(observed, expected).sum()))

"""How a model's inputs and predictions were distributed in training, and the counting of other rows in those bins."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from betahat.errors import Invalid
from betahat.models.fitted import RowResults
from betahat.models.samples import read_at, spread_sample
from betahat.models.scorer import Scorer
from betahat.models.variables import MISSING, UNSEEN, Values
from betahat.tables.stored import StoredTable

# Only a model's first inputs are watched, which bounds what is kept of a very wide one.
MOST_INPUTS = 1000
BINS = 10
FEWEST_ROWS_A_BIN = 10
MOST_LEVEL_BINS = 20
# A sample of this many rows adds about 0.002 to a PSI. A wide table gets fewer.
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_CELLS = 5000, 500, 5_000_000

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Ranges(msgspec.Struct, frozen=True, tag="ranges"):
    """Bins of a number, which end at the rising `edges`."""

    edges: Annotated[list[float], msgspec.Meta(max_length=BINS)]

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def slots(self, numbers: np.ndarray) -> np.ndarray:
        slots = np.array(self.edges).searchsorted(numbers)
        slots[np.isnan(numbers)] = self.size + 1
        return slots


class Levels(msgspec.Struct, frozen=True, tag="levels"):
    """Bins of a category. The `common` levels have one each, and the others share some with their neighbours."""

    levels: Count
    common: Annotated[list[Count], msgspec.Meta(max_length=MOST_LEVEL_BINS)]

    @property
    def size(self) -> int:
        return len(self.common) + (BINS if len(self.common) < self.levels else 0)

    def slots(self, codes: np.ndarray) -> np.ndarray:
        by_code = len(self.common) + np.arange(self.levels + 2) * BINS // max(self.levels, 1)
        by_code[self.common] = range(len(self.common))
        by_code[UNSEEN], by_code[MISSING] = self.size, self.size + 1
        return by_code[codes]


class Distribution(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    bins: Ranges | Levels
    # The training rows in each bin, then at UNSEEN and at MISSING. All counts have this order.
    counts: list[Count]
    # The share of new rows that is expected to have an unseen level even if nothing has changed.
    usual_unseen: Share = 0.0


class Distributions(msgspec.Struct, frozen=True):
    inputs: Annotated[list[Distribution], msgspec.Meta(max_length=MOST_INPUTS)]
    # Past two classes, it is of the predicted class.
    prediction: Distribution
    # The counts of the out-of-fold or holdout predictions, in the same bins.
    validated: list[Count] | None

    @property
    def parts(self) -> list[Distribution]:
        return [*self.inputs, self.prediction]


class Tally(msgspec.Struct, frozen=True):
    """Rows counted in a model's bins. Where they were sampled, each has a weight: the rows that it stands for."""

    rows: int
    # The counts of each of `Distributions.parts`, one after another.
    counts: np.ndarray
    weight: float
    squared_weight: float

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Tally(*(ours + theirs for ours, theirs in pairs))

    @property
    def effective_rows(self) -> float:
        """The size of a plain sample that is as precise (Kish's formula)."""
        return self.weight**2 / self.squared_weight if self.weight else 0.0


def learn_distributions(scorer: Scorer, table: StoredTable, results: RowResults) -> Distributions:
    """From the table that the model was trained on.

    Rows that the fit dropped or held out count too, since callers go on sending such rows.
    """
    most = min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_CELLS // max(len(scorer.inputs), 1)))

    def sample_of(positions: np.ndarray, repeats: np.ndarray | None) -> Values:
        return read_at(scorer.input_layout, table.blocks, positions[spread_sample(len(positions), most, repeats)])

    selected = np.arange(table.rows) if results.selected_positions is None else results.selected_positions
    values = sample_of(selected, _repeats(scorer, table, selected))
    fitted, fitted_repeats = results.training_positions, results.training_repeats
    training_rows = len(fitted) if fitted_repeats is None else fitted_repeats.sum()
    inputs = []
    for index, (variable, column) in enumerate(zip(scorer.inputs, _watched(scorer, values), strict=False)):
        if variable.levels is None:
            inputs.append(_distribution(variable.name, _ranges(column), column))
        else:
            # Good and Turing: a new level is as likely as one of those that came only once.
            shares = scorer.model.profile.shares[index][:UNSEEN]
            once = min(1.0, float(shares[shares * training_rows < 1.5].sum()))
            inputs.append(_distribution(variable.name, _levels(len(variable.levels), column), column, once))

    try:
        scores = scorer.score([values], "average")
    except Invalid:
        # A row that was not fitted may lie outside the domain of a formula's functions.
        scores = scorer.score([sample_of(fitted, fitted_repeats)], "average")
    outputs, predicted = scorer.model.family.outputs, _as_column(scores.predicted)
    bins = _ranges(predicted) if outputs == 1 else _levels(outputs, predicted)
    validated = None
    if validation := results.validation.get("cv") or results.validation.get("holdout"):
        scored = validation.scored
        sample = spread_sample(len(scored.predicted), most, scored.weights if scored.counted else None)
        validated = _count(bins, _as_column(scored.predicted[sample])).tolist()
    return Distributions(inputs, _distribution("prediction", bins, predicted), validated)


def _repeats(scorer: Scorer, table: StoredTable, positions: np.ndarray) -> np.ndarray | None:
    """How many rows each of these stands for, where weights count rows. One with no weight counts for nothing."""
    spec = scorer.model.spec
    if spec.weights is None or spec.weights_are != "frequency":
        return None
    return np.fmax(table.numbers(spec.weights)[positions], 0)


def tally(
    distributions: Distributions,
    scorer: Scorer,
    values: Values,
    predicted: np.ndarray | None,
    weights: np.ndarray,
    rows: int,
) -> Tally:
    """Count a sample of that many `rows`. Without `predicted`, the prediction's bins stay empty."""
    columns = zip(distributions.inputs, _watched(scorer, values), strict=True)
    counts = [_count(distribution.bins, column, weights) for distribution, column in columns]
    bins = distributions.prediction.bins
    counts.append(np.zeros(bins.size + 2) if predicted is None else _count(bins, _as_column(predicted), weights))
    return Tally(rows, np.concatenate(counts), float(weights.sum()), float(np.square(weights).sum()))


def _watched(scorer: Scorer, values: Values) -> Iterator[np.ndarray]:
    row_of = scorer.input_layout.row_of
    for index, variable in enumerate(scorer.inputs[:MOST_INPUTS]):
        yield (values.codes if variable.is_category else values.numbers)[row_of[index]]


def _as_column(predicted: np.ndarray) -> np.ndarray:
    return predicted if predicted.ndim == 1 else predicted.argmax(axis=1)


def _count(bins: Ranges | Levels, column: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(bins.slots(column), weights, bins.size + 2)


def _distribution(name: str, bins: Ranges | Levels, column: np.ndarray, usual_unseen: float = 0.0) -> Distribution:
    return Distribution(name, bins, _count(bins, column).tolist(), usual_unseen)


def _ranges(numbers: np.ndarray) -> Ranges:
    """Deciles, each moved to the nearest gap between two different values.

    An edge lies halfway across its gap, so that a common value stays in its bin when it is rounded to 32 bits.
    """
    ordered = np.sort(numbers)
    present = int(ordered.searchsorted(np.inf))
    if not present:
        return Ranges([])
    bins = min(BINS, max(2, present // FEWEST_ROWS_A_BIN))
    places = [present * step // bins for step in range(1, bins)]
    at_places = ordered[places]
    ties = zip(
        places, ordered.searchsorted(at_places).tolist(), ordered.searchsorted(at_places, "right").tolist(), strict=True
    )
    cuts = {
        first if last == present or (first > 0 and place - first <= last - place) else last
        for place, first, last in ties
    }
    return Ranges([ordered.item(cut - 1) / 2 + ordered.item(cut) / 2 for cut in sorted(cuts - {0})])


def _levels(levels: int, codes: np.ndarray) -> Levels:
    if levels <= MOST_LEVEL_BINS:
        return Levels(levels, list(range(levels)))
    # Pooling the others by their counts would make bins of those that happened to be rare, which new rows then fill.
    counts = np.bincount(codes[codes >= 0], minlength=levels)
    is_common = counts >= max(FEWEST_ROWS_A_BIN, len(codes) / MOST_LEVEL_BINS)
    return Levels(levels, np.flatnonzero(is_common).tolist())

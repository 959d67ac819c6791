"""A stored model, ready to score rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from betahat.cancellation import checkpoint
from betahat.errors import Invalid, Notice, quote
from betahat.families.links import Link, from_logarithm
from betahat.models.checks import MOST_LISTED_ROWS, InputChecker, OnUnknown, OrdinaryValues
from betahat.models.derived import OnOutside, refuse_outside, shares_of_inputs, with_derived
from betahat.models.fitted import Coefficients, FittedModel
from betahat.models.linear import LinearPredictor
from betahat.models.records import RecordReader
from betahat.models.trees import TreePredictor
from betahat.models.variables import BatchReader, Values, Variable, VariableLayout
from betahat.tables.inputs import Expected
from betahat.tables.schema import ReadAs
from betahat.tables.stored import joined_numbers

# Python's objects for one variable, level or term, roughly.
BYTES_AN_ENTRY = 600
MOST_LIGHT_TABLES = 200
# Rows are scored in tiles of about this many values, which stay in the processor's cache.
TILE_VALUES = 1 << 19
FEWEST_TILE_ROWS = 16
MOST_ROWS = 1 << 40


@dataclass(frozen=True)
class Scores:
    # Shape (rows,): a number, a score or the positive class's probability. Or (rows, classes) past two classes.
    predicted: np.ndarray
    skipped: np.ndarray
    warnings: list[Notice]
    # Shape (2, rows): the lower and the upper end of each row's interval, or NaN where it has none.
    bounds: np.ndarray | None = None
    baselines: np.ndarray | None = None
    # Shape (inputs, rows).
    contributions: np.ndarray | None = None


class Interval(NamedTuple):
    level: float
    # Otherwise it is for a new row's own value.
    of_mean: bool
    # Whether an unknown level asks for the average over all levels. Otherwise it hides the row's own value.
    of_average_row: bool = False


def rows_a_tile(values_a_row: int) -> int:
    return max(FEWEST_TILE_ROWS, TILE_VALUES // values_a_row)


def expectation(variable: Variable, zero_to_one: bool) -> Expected:
    return Expected(variable.kind, () if variable.kind == "boolean" else variable.positions, zero_to_one)


class Scorer:
    def __init__(self, model_id: str, model: FittedModel, threads: int) -> None:
        self.id = model_id
        self.model = model
        self.link = model.link
        self.read_as = ReadAs(**model.read_as)
        self.classes = model.classes
        self.outcome = model.outcome
        self.inputs = model.spec.inputs
        zero_to_one = ((model.profile.lows == 0) & (model.profile.highs == 1)).tolist()
        self.expected = {variable.name: expectation(variable, zero_to_one[i]) for i, variable in enumerate(self.inputs)}
        self.layout = layout = VariableLayout(model.spec.variables)
        self.input_layout = layout.of_inputs
        self._ordinary = OrdinaryValues(layout, model.profile)
        self.predictor: LinearPredictor | TreePredictor
        if isinstance(model.predictor, Coefficients):
            self.predictor = LinearPredictor(model, model.predictor, layout)
        else:
            self.predictor = TreePredictor(model, model.predictor, layout, threads)
        self.linear = self.predictor if isinstance(self.predictor, LinearPredictor) else None
        # A marker such as -999 is a number to JSON, so such models leave every value to the table reader.
        self.records = None if self.read_as.missing else RecordReader.of(self._ordinary, self.linear, self.link)
        only_numbers = {variable.kind for variable in self.inputs} == {"numeric"} and not self.input_layout.categories
        self.takes_only_numbers = only_numbers and not self.read_as.missing
        # Whether scoring costs about as much as reading the rows does.
        self.is_light = self.linear is not None and len(self.linear.tables) <= MOST_LIGHT_TABLES
        entries = 10 + len(model.spec.terms) + sum(1 + variable.width for variable in layout.variables)
        self.size = BYTES_AN_ENTRY * entries + self.predictor.memory_bytes

    def score(
        self,
        rows: pa.Table | Iterable[Values],
        on_unknown: OnUnknown,
        interval: Interval | None = None,
        explain: bool = False,
    ) -> Scores:
        """Predict for a table that has the inputs, or for values that are already read."""
        table = rows if isinstance(rows, pa.Table) else None
        checker = InputChecker(self._ordinary, on_unknown, table)
        outputs = self.model.family.outputs
        values_a_row = len(self.layout.variables) * (outputs if explain else 1) + outputs
        if interval is not None and self.linear:
            values_a_row += self.linear.values_for_interval
            weights = self._new_row_weights(table)
        predicted, bounds, baselines, contributions = [], [], [], []
        # Finite inputs can still overflow; that is refused below.
        with np.errstate(over="ignore", invalid="ignore"):
            for values in self.tiles(rows, rows_a_tile(values_a_row), checker.check_outside):
                checkpoint()
                linear = self.predictor.linear_predictors(values, any_missing=checker.check(values))
                means = self.link.inverse(linear)
                for numbers in (linear,) if means is linear else (linear, means):
                    _refuse_overflow(numbers, first_row=checker.rows - values.rows)
                predicted.append(means[0] if outputs == 1 else means.T)
                if interval is not None and self.linear:
                    run = slice(checker.rows - values.rows, checker.rows)
                    margins = self.linear.margins(values, interval.level, None if interval.of_mean else weights[run])
                    if not interval.of_average_row:
                        # The error of a stand-in depends on why the value is unknown, which the fit cannot estimate.
                        margins[self.linear.has_stand_ins(values)] = np.nan
                    bounds.append(self._link_of(interval).inverse(linear + np.outer([-1, 1], margins)))
                if explain:
                    baseline, parts = self.predictor.explain(values, linear.argmax(axis=0))
                    baselines.append(baseline)
                    contributions.append(shares_of_inputs(self.layout) @ parts if self.layout.derived else parts)
        ends, *explained = (np.hstack(parts) if parts else None for parts in (bounds, baselines, contributions))
        skipped, warnings = checker.skipped(), checker.warnings()
        if ends is not None and len(unbounded := np.setdiff1d(np.flatnonzero(np.isnan(ends[0])), skipped)):
            warnings.append(_no_interval(unbounded, checker.rows))
        return Scores(np.concatenate(predicted), skipped, warnings, ends, *explained)

    @property
    def has_intervals(self) -> bool:
        return bool(self.linear and self.linear.uncertainty and self.model.family.outputs == 1)

    def _link_of(self, interval: Interval) -> Link:
        """A new row's bounds are quantiles, which need no smearing."""
        logarithm = self.model.spec.logarithm
        return from_logarithm(logarithm, 1.0) if logarithm and not interval.of_mean else self.link

    @property
    def precision_column(self) -> str | None:
        """The column of weights, if a new row's spread depends on its own."""
        spec, is_recorded = self.model.spec, self.model.mean_weight is not None
        return spec.weights if is_recorded and spec.weights_are == "precision" else None

    def _new_row_weights(self, table: pa.Table | None) -> np.ndarray:
        """Each row's own weight where it brings one, and else the training mean. The array may be longer."""
        column = self.precision_column
        usual = (self.model.mean_weight or 1.0) if column else 1.0
        if table is None or column not in table.column_names:
            return np.broadcast_to(usual, MOST_ROWS)
        weights = joined_numbers(table.column(column).chunks)
        if (wrong := weights <= 0).any():
            detail = f"An interval needs a positive weight, but {quote(column)} is not in row {wrong.argmax()}."
            raise Invalid("invalid_weights", detail)
        return np.where(np.isnan(weights), usual, weights)

    def tiles(
        self, rows: pa.Table | Iterable[Values], tile_rows: int, on_outside: OnOutside = refuse_outside
    ) -> Iterator[Values]:
        """The values of all the variables, a few rows at a time. `on_outside` gets the rows of one tile."""
        return (with_derived(self.layout, inputs, on_outside) for inputs in self._input_tiles(rows, tile_rows))

    def _input_tiles(self, rows: pa.Table | Iterable[Values], tile_rows: int) -> Iterator[Values]:
        if isinstance(rows, pa.Table):
            for batch in rows.to_batches():
                reader = BatchReader(self.input_layout, batch)
                yield from (reader[start : start + tile_rows] for start in range(0, len(batch), tile_rows))
            return
        for numbers, codes in rows:
            for start in range(0, numbers.shape[1], tile_rows):
                yield Values(numbers[:, start : start + tile_rows], codes[:, start : start + tile_rows])


def _no_interval(rows: np.ndarray, total: int) -> Notice:
    message = (
        f"{len(rows)} of {total} rows have null for `lower` and `upper`, because an interval would leave out some "
        "uncertainty: an input is missing, or is a level that the fit had no rows for or, under robust or clustered "
        "errors, only one row or cluster. Send the value, or use a model without that input."
    )
    return Notice(code="no_interval", message=message, rows=rows[:MOST_LISTED_ROWS].tolist())


def _refuse_overflow(predictions: np.ndarray, first_row: int) -> None:
    if not np.isfinite(predictions).all():
        row = first_row + np.isfinite(predictions).all(axis=0).argmin()
        raise Invalid("invalid_value", f"The values of row {row} are so large that the prediction overflows.")

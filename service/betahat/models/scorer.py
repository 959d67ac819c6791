"""A stored model, ready to score rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from betahat.errors import Invalid, Notice
from betahat.models.artifact import check_format, outcome_of
from betahat.models.linear import LinearPredictor
from betahat.models.records import RecordReader
from betahat.models.trees import TreePredictor
from betahat.models.values import InputChecker, Layout, OnUnknown, Values
from betahat.models.variables import Variable
from betahat.tables.inputs import Expected
from betahat.tables.schema import ReadAs
from betahat.training.design.profile import Profile
from betahat.training.linear.scoring import respond

# Python's objects for one input or level, roughly.
BYTES_AN_ENTRY = 600
MOST_LIGHT_GROUPS = 200


@dataclass(frozen=True)
class Scores:
    """`predicted` is a number, a score or the positive class's probability; or each class's, by column."""

    predicted: np.ndarray
    skipped: np.ndarray
    warnings: list[Notice]
    margins: np.ndarray | None = None
    baselines: np.ndarray | None = None
    # Inputs by rows.
    contributions: np.ndarray | None = None


def expectation(column: Variable) -> Expected:
    return Expected(column.kind, column.positions if column.kind == "categorical" else ())


class Scorer:
    """It holds no array that grows with the training rows, so many fit in memory."""

    def __init__(self, model_id: str, artifact: dict[str, Any], threads: int) -> None:
        check_format(artifact)
        self.id = model_id
        self.dataset: str = artifact["dataset"]
        self.read_as = ReadAs(**artifact["read_as"])
        target = artifact["target"]
        self.classes: list[Any] | None = target["classes"]
        self.target = Variable(target["name"], target["kind"], None if self.classes is None else tuple(self.classes))
        self.weights_column: str | None = artifact["weights"]
        self.outcome = outcome_of(artifact)
        self.constant: np.ndarray = artifact["constant"]
        self.layout = layout = Layout(Profile.from_plain(artifact["profile"]))
        self.expected = {column.name: expectation(column) for column in layout.inputs}
        plain = artifact["predictor"]
        self.predictor: LinearPredictor | TreePredictor = (
            LinearPredictor(layout, plain) if plain["type"] == "linear" else TreePredictor(layout, plain, threads)
        )
        self.linear = self.predictor if isinstance(self.predictor, LinearPredictor) else None
        # A marker such as -999 is a number to JSON, so such models leave every value to the table reader.
        self.records = None if self.read_as.missing else RecordReader.of(layout, self.linear)
        kinds = {column.kind for column in layout.inputs}
        self.takes_only_numbers = kinds == {"numeric"} and not layout.categories and not self.read_as.missing
        # Whether scoring costs about as much as reading the rows does.
        self.is_light = self.linear is not None and len(self.linear.groups) <= MOST_LIGHT_GROUPS
        entries = len(layout.inputs) + sum(column.width for column in layout.inputs)
        self.size = BYTES_AN_ENTRY * (10 + entries) + 3 * len(plain.get("text", ""))
        if self.linear:
            self.size += sum(group.table.nbytes for group in self.linear.groups) + BYTES_AN_ENTRY * len(
                self.linear.terms
            )
            self.size += self.linear.uncertainty["root"].nbytes if self.linear.uncertainty else 0

    def score(
        self,
        rows: pa.Table | Iterable[Values],
        on_unknown: OnUnknown,
        interval: float | None = None,
        explain: bool = False,
    ) -> Scores:
        """A table starts with the inputs, in order."""
        table = rows if isinstance(rows, pa.Table) else None
        screen = InputChecker(self.layout, on_unknown, table)
        predicted, margins, baselines, contributions = [], [], [], []
        # Finite inputs can still overflow; that is refused below.
        with np.errstate(over="ignore", invalid="ignore"):
            for values in rows if table is None else self.layout.tiles(table):
                raw = self.predictor.raw(values, screen.check(values))
                if not np.isfinite(raw).all():
                    row = screen.rows - values.rows + np.isfinite(raw).all(axis=0).argmin()
                    raise Invalid(
                        "invalid_value",
                        f"The values of row {row} are so large that the prediction overflows.",
                    )
                responses = respond(raw, self.outcome.probabilities)
                predicted.append(responses[0] if len(raw) == 1 else responses.T)
                if interval is not None and self.linear:
                    margins.append(self.linear.margins(values, interval))
                if explain:
                    baseline, parts = self.predictor.explain(values, raw.argmax(axis=0))
                    baselines.append(baseline)
                    contributions.append(parts)
        optional = (np.hstack(parts) if parts else None for parts in (margins, baselines, contributions))
        return Scores(np.concatenate(predicted), screen.skipped(), screen.warnings(), *optional)

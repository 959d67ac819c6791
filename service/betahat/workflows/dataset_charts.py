"""A dataset's charts: choose the columns, and draw them with the figures that the JSON routes give."""

from functools import cached_property

import numpy as np

from betahat.charts import distributions, heatmaps, relations
from betahat.charts.canvas import Chart, sample_note, sample_rows
from betahat.charts.distributions import MOST_OUTLIERS, Box
from betahat.charts.kinds import DatasetKind
from betahat.charts.variable import Variable, split
from betahat.charts.words import counted, number
from betahat.errors import Invalid, listing, quote
from betahat.store.datasets import StoredDataset
from betahat.tables.correlations import MOST_COLUMNS, correlate
from betahat.tables.schema import Column, Relation
from betahat.tables.summary import QUARTILES, WHISKER, summarise
from betahat.workflows.chart_columns import (
    MOST_NAMED,
    flaw_of,
    is_relatable,
    named_columns,
    range_of,
    read_variable,
    target_column,
)

USUAL_PANELS = 12
# Left to choose, a chart reads no more cells than this, so that it stays quick however long the table is.
USUAL_CELLS = 16_000_000
SAMPLED_ROWS = 100_000
# On an axis this many times a typical column's range, most raw boxes would be slivers.
UNLIKE_RANGES = 10

ANY = ("numeric", "boolean", "categorical", "datetime")
TAKES: dict[DatasetKind, tuple[str, ...]] = {
    "histogram": ANY,
    "box": ("numeric",),
    "qq": ("numeric",),
    "scatter": ANY,
    "correlation": ("numeric", "boolean"),
    "parallel": ("numeric",),
}
MEASURES = {"pearson": "r", "correlation_ratio": "correlation ratio", "cramers_v": "Cramér's V"}


class DatasetCharts:
    def __init__(
        self, dataset: StoredDataset, columns: list[str], target: str | None, standardize: bool | None = None
    ) -> None:
        """Each of `columns` is a name, or names with commas between."""
        self.info = dataset.info
        self.table = dataset.table()
        self.standardize = standardize
        self._known = {column.name: column for column in self.info.columns}
        self.named = named_columns(self._known, columns)
        self.target = None if target is None else target_column(self._known, target)

    @cached_property
    def _drawable(self) -> list[Column]:
        return [c for c in self.info.columns if not (c.identifier or c is self.target or flaw_of(c))]

    def _usable(self, kind: DatasetKind) -> list[Column]:
        return [column for column in self._drawable if column.kind in TAKES[kind]]

    def kinds(self) -> list[DatasetKind]:
        """The charts that the named columns allow, or else the dataset's."""
        return [kind for kind in TAKES if self._applies(kind)]

    def _applies(self, kind: DatasetKind) -> bool:
        columns = self.named or self._usable(kind)
        if any(column.kind not in TAKES[kind] for column in columns):
            return False
        with_target = bool(self.target and self.target not in self.named and self.target.kind in TAKES[kind])
        needed = {"scatter": 2 - with_target, "correlation": 2 - with_target, "parallel": 2}
        return len(columns) >= needed.get(kind, 1)

    def draw(self, kind: DatasetKind) -> Chart:
        if not self._applies(kind):
            count = "two or more " if kind in ("scatter", "correlation", "parallel") else ""
            takes = "" if TAKES[kind] == ANY else " or ".join(TAKES[kind]) + " "
            others = listing(self.kinds()) or "none"
            detail = f"{quote(kind)} takes {count}{takes}columns. The charts that apply here: {others}."
            raise Invalid("chart_not_applicable", detail)
        return getattr(self, f"_{kind}")()

    def _relations(self, columns: list[Column], target: Column) -> list[Relation]:
        names = [column.name for column in columns if is_relatable(column)]
        return correlate(self.table, self.info, names, target.name).relations if names and is_relatable(target) else []

    def _affordable(self, columns: list[Column], most: int) -> list[Column]:
        return columns[: min(most, max(4, USUAL_CELLS // self.info.rows))]

    @cached_property
    def ranking(self) -> dict[str, Relation]:
        """Columns by their relation to the target, strongest first."""
        columns = self.named or self._affordable(self._usable("scatter"), MOST_COLUMNS)
        found = self._relations(columns, self.target) if self.target else []
        return {relation.column: relation for relation in found}

    def _choose(self, kind: DatasetKind, most: int) -> tuple[list[Column], str]:
        """The columns to draw, and a note that counts the rows and owns up to what was left out."""
        note = f"{counted(self.info.rows, 'row')}."
        if self.named:
            return self.named, note
        usable = self._usable(kind)
        chosen = self._affordable(usable, most)
        if len(chosen) == len(usable):
            return chosen, note
        ranked = [self._known[name] for name in self.ranking if self._known[name].kind in TAKES[kind]]
        if len(ranked) > len(chosen):
            why = f"The {len(chosen)} of {len(ranked):,} columns most related to the target."
            return ranked[: len(chosen)], f"{note} {why}"
        return chosen, f"{note} The first {len(chosen)} of {len(usable):,} columns."

    def _read(self, column: Column) -> Variable:
        return read_variable(self.table, column)

    def _groups(self) -> Variable | None:
        return self._read(self.target).grouped() if self.target else None

    def _sample(self, columns: list[Column], most: int) -> tuple[np.ndarray, list[Variable], str]:
        rows = sample_rows(self.info.rows, most)
        return rows, [self._read(column).take(rows) for column in columns], sample_note(self.info.rows, most)

    def _histogram(self) -> Chart:
        columns, note = self._choose("histogram", USUAL_PANELS)
        variables, groups = map(self._read, columns), self._groups()
        if self._affordable(columns, len(columns)) != columns:
            rows, sampled, sample = self._sample(columns, SAMPLED_ROWS)
            return distributions.histograms(sampled, len(columns), groups and groups.take(rows), note + sample)
        return distributions.histograms(variables, len(columns), groups, note)

    def _qq(self) -> Chart:
        columns, note = self._choose("qq", USUAL_PANELS)
        rows, variables, sampled = self._sample(columns, SAMPLED_ROWS)
        groups = self._groups()
        classes = groups.take(rows) if groups and not groups.ordered else None
        return distributions.qq_plots(variables, classes, note + sampled)

    def _box(self) -> Chart:
        groups = self._groups()
        columns, note = self._choose("box", USUAL_PANELS if groups else MOST_NAMED)
        note += f" Boxes hold the middle half; dots mark up to {MOST_OUTLIERS} outliers each."
        return self._boxes_by_group(columns, groups, note) if groups else self._boxes(columns, note)

    def _boxes(self, columns: list[Column], note: str) -> Chart:
        ranges = np.array(list(map(range_of, columns)))
        unlike = np.ptp(ranges) > UNLIKE_RANGES * np.median(np.ptp(ranges, axis=1))
        standardize = unlike if self.standardize is None else self.standardize
        boxes = {}
        for own in summarise(self.table, self.info.model_copy(update={"columns": columns})).columns:
            box = Box.of(self._read(own).present(), [getattr(own, name) for name in QUARTILES], WHISKER)
            boxes[own.name] = _standardized(box, own) if standardize else box
        return distributions.boxes(boxes, "SDs from the mean" if standardize else "Value", note)

    def _boxes_by_group(self, columns: list[Column], groups: Variable, note: str) -> Chart:
        rows, variables, sampled = self._sample(columns, SAMPLED_ROWS)
        groups = groups.take(rows)
        panels: dict[str, dict[int, Box]] = {column.name: {} for column in columns}
        for column, variable in zip(columns, variables, strict=True):
            for code, values in enumerate(split(variable.values, groups)):
                if len(values):
                    box = Box.of(values, np.quantile(values, list(QUARTILES.values())).tolist(), WHISKER)
                    panels[column.name][code] = _standardized(box, column) if self.standardize else box
        note += " In SDs from the mean." if self.standardize else ""
        return distributions.grouped_boxes(panels, groups, note + sampled)

    def _scatter(self) -> Chart:
        columns, note = self._choose("scatter", USUAL_PANELS)
        target = self.target or (self.named or self._usable("scatter"))[-1]
        columns = [column for column in columns if column is not target]
        found = self.ranking.values() if self.target else self._relations(columns, target)
        captions = {
            own.column: f"{MEASURES[own.measure]} = {number(own.value)}" for own in found if own.value is not None
        }
        return relations.scatters(
            list(map(self._read, columns)),
            [captions.get(c.name, "") for c in columns],
            self._read(target),
            note,
        )

    def _correlation(self) -> Chart:
        last = [self.target] if self.target and self.target.kind in TAKES["correlation"] else []
        columns, note = self._choose("correlation", MOST_NAMED - len(last))
        found = correlate(self.table, self.info, [column.name for column in columns + last], None)
        return heatmaps.correlation(found.columns, np.array(found.matrix, float), note)

    def _parallel(self) -> Chart:
        columns, note = self._choose("parallel", MOST_NAMED)
        rows, variables, sampled = self._sample(columns, relations.MOST_LINES)
        target = self._read(self.target).take(rows) if self.target else None
        return relations.parallel(variables, np.array(list(map(range_of, columns))), target, note + sampled)


def _standardized(box: Box, column: Column) -> Box:
    return Box(*((values - (column.mean or 0)) / (column.std or 1) for values in box))

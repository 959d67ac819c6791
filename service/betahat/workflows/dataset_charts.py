"""A dataset's charts: choose the columns, and draw them with the figures that the JSON routes give."""

from functools import cached_property

import numpy as np

from betahat.charts import distributions, heatmaps, relations
from betahat.charts.canvas import Chart, sample_note, sample_rows
from betahat.charts.distributions import MOST_OUTLIERS, Box
from betahat.charts.kinds import DatasetKind
from betahat.charts.variable import Variable, split
from betahat.charts.words import MEASURES, counted, number, rows_note
from betahat.errors import Invalid, listing, quote
from betahat.store.datasets import StoredDataset
from betahat.tables.correlations import correlate, relate
from betahat.tables.schema import Column
from betahat.tables.summary import WHISKER
from betahat.workflows.chart_columns import (
    MOST_NAMED,
    USUAL_CELLS,
    blocks_at,
    flaw_of,
    is_relatable,
    named_columns,
    range_of,
    read_variable,
    target_column,
)
from betahat.workflows.column_ranking import Ranking, rank_columns

USUAL_PANELS = 12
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
        for_a_pair = 1 if with_target else 2
        needed = {"scatter": for_a_pair, "correlation": for_a_pair, "parallel": 2}
        return len(columns) >= needed.get(kind, 1)

    def draw(self, kind: DatasetKind) -> Chart:
        if not self._applies(kind):
            count = "two or more " if kind in ("scatter", "correlation", "parallel") else ""
            takes = "" if TAKES[kind] == ANY else " or ".join(TAKES[kind]) + " "
            others = listing(self.kinds()) or "none"
            detail = f"{quote(kind)} takes {count}{takes}columns. The charts that apply here: {others}."
            raise Invalid("chart_not_applicable", detail)
        return getattr(self, f"_{kind}")()

    @cached_property
    def _rows(self) -> np.ndarray:
        """The rows that are drawn: with a target, those that have one."""
        if self.target and self.target.missing:
            return np.flatnonzero(~np.isnan(read_variable(self.table.blocks, self.target).values))
        return np.arange(self.info.rows)

    def _affordable(self, columns: list[Column], most: int) -> list[Column]:
        return columns[: min(most, max(4, USUAL_CELLS // self.info.rows))]

    @cached_property
    def ranking(self) -> Ranking:
        if self.target is None:
            return Ranking({})
        return rank_columns(self.table, self.named or self._drawable, self.target, self._rows)

    def _choose(self, kind: DatasetKind, most: int) -> tuple[list[Column], str]:
        """The columns to draw, the most related first, and a note that owns up to what was left out."""
        if self.named:
            return self.named, ""
        usable, places = self._usable(kind), {name: place for place, name in enumerate(self.ranking.relations)}
        chosen = self._affordable(sorted(usable, key=lambda column: places.get(column.name, len(places))), most)
        if len(chosen) == len(usable):
            return chosen, ""
        if not places:
            return chosen, f" The first {len(chosen)} of {len(usable):,} columns."
        return chosen, f" The {len(chosen)} of {len(usable):,} columns most related to the target."

    def _count(self, columns: list[Column]) -> str:
        """How many rows are drawn of these columns."""
        counts = [len(self._read(column).present()) if column.missing else len(self._rows) for column in columns]
        return rows_note(counts, self.info.rows)

    def _read(self, column: Column) -> Variable:
        variable = read_variable(self.table.blocks, column)
        return variable if len(self._rows) == self.info.rows else variable.take(self._rows)

    def _groups(self) -> Variable | None:
        return self._read(self.target).grouped() if self.target else None

    def _sample(self, columns: list[Column], most: int) -> tuple[np.ndarray, list[Variable], str]:
        """The sample's places among the rows that are drawn, the columns' values there, and a note on it."""
        places = sample_rows(len(self._rows), most)
        rising, drawn_order = np.unique(self._rows[places], return_inverse=True)
        blocks = blocks_at(self.table, [column.name for column in columns], rising)
        variables = [read_variable(blocks, column).take(drawn_order) for column in columns]
        return places, variables, sample_note(len(self._rows), most)

    def _histogram(self) -> Chart:
        columns, left_out = self._choose("histogram", USUAL_PANELS)
        note = self._count(columns) + left_out
        variables, groups = map(self._read, columns), self._groups()
        if self._affordable(columns, len(columns)) != columns:
            rows, sampled, sample = self._sample(columns, SAMPLED_ROWS)
            return distributions.histograms(sampled, len(columns), groups and groups.take(rows), note + sample)
        return distributions.histograms(variables, len(columns), groups, note)

    def _qq(self) -> Chart:
        columns, left_out = self._choose("qq", USUAL_PANELS)
        rows, variables, sampled = self._sample(columns, SAMPLED_ROWS)
        groups = self._groups()
        classes = groups.take(rows) if groups and not groups.ordered else None
        return distributions.qq_plots(variables, classes, self._count(columns) + left_out + sampled)

    def _box(self) -> Chart:
        groups = self._groups()
        columns, left_out = self._choose("box", USUAL_PANELS if groups else MOST_NAMED)
        note = self._count(columns) + left_out
        note += f" Boxes hold the middle half; dots mark up to {MOST_OUTLIERS} outliers each."
        return self._boxes_by_group(columns, groups, note) if groups else self._boxes(columns, note)

    def _boxes(self, columns: list[Column], note: str) -> Chart:
        ranges = np.array(list(map(range_of, columns)))
        unlike = np.ptp(ranges) > UNLIKE_RANGES * np.median(np.ptp(ranges, axis=1))
        standardize = unlike if self.standardize is None else self.standardize
        boxes = {}
        for column in columns:
            values = self.table.numbers(column.name)
            # Missing values go last.
            values.sort()
            box = Box.of(values[: self.info.rows - column.missing], WHISKER)
            boxes[column.name] = _standardized(box, column) if standardize else box
        return distributions.boxes(boxes, "SDs from the mean" if standardize else "Value", note)

    def _boxes_by_group(self, columns: list[Column], groups: Variable, note: str) -> Chart:
        rows, variables, sampled = self._sample(columns, SAMPLED_ROWS)
        groups = groups.take(rows)
        panels: dict[str, dict[int, Box]] = {column.name: {} for column in columns}
        for column, variable in zip(columns, variables, strict=True):
            for code, values in enumerate(split(variable.values, groups)):
                if len(values):
                    box = Box.of(np.sort(values), WHISKER)
                    panels[column.name][code] = _standardized(box, column) if self.standardize else box
        note += " In SDs from the mean." if self.standardize else ""
        return distributions.grouped_boxes(panels, groups, note + sampled)

    def _scatter(self) -> Chart:
        columns, left_out = self._choose("scatter", USUAL_PANELS)
        target = self.target or (self.named or self._usable("scatter"))[-1]
        columns = [column for column in columns if column is not target]
        # The ranking may come from a sample, and a caption is of every row.
        found = relate(self.table.blocks, target, list(filter(is_relatable, columns))) if is_relatable(target) else []
        captions = {
            own.column: f"{MEASURES[own.measure]} {number(own.value, 1)}" for own in found if own.value is not None
        }
        xs, y = list(map(self._read, columns)), self._read(target)
        note = rows_note([int(np.isfinite(x.values + y.values).sum()) for x in xs], self.info.rows)
        return relations.scatters(xs, [captions.get(column.name, "") for column in columns], y, note + left_out)

    def _correlation(self) -> Chart:
        last = [self.target] if self.target and self.target.kind in TAKES["correlation"] else []
        columns, left_out = self._choose("correlation", MOST_NAMED - len(last))
        found = correlate(self.table, self.info, [column.name for column in columns + last], None)
        note = counted(self.info.rows, "row")
        note += "; a pair uses those that have both values." if any(own.missing for own in columns + last) else "."
        return heatmaps.correlation(found.columns, np.array(found.matrix, float), note + left_out)

    def _parallel(self) -> Chart:
        columns, left_out = self._choose("parallel", MOST_NAMED)
        rows, variables, sampled = self._sample(columns, relations.MOST_LINES)
        target = self._read(self.target).take(rows) if self.target else None
        note = self._count(columns) + left_out + sampled
        return relations.parallel(variables, np.array(list(map(range_of, columns))), target, note)


def _standardized(box: Box, column: Column) -> Box:
    return Box(*((values - (column.mean or 0)) / (column.std or 1) for values in box))

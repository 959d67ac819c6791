"""How columns move together, and with a target. Each figure uses the rows where both have a value."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from betahat.cancellation import checkpoint
from betahat.errors import Invalid, Notice, quote
from betahat.tables.describe import finite
from betahat.tables.schema import Column, Correlations, Pair, Relation, TableInfo, find_column
from betahat.tables.stored import StoredTable, as_numbers

MOST_COLUMNS = 500
MOST_LEVELS = 1000
STRONG = 0.7
SLICE_CELLS = 1 << 21
# A variance this small beside the sum of squares that it came from is rounding error.
ROUNDING = 1e-12
RELATED_AT_ONCE = 32

Blocks = Sequence[pa.RecordBatch]


def correlate(table: StoredTable, info: TableInfo, columns: list[str] | None, target: str | None) -> Correlations:
    """By default the matrix has the numeric and boolean columns that are not identifiers."""
    known = {column.name: column for column in info.columns}
    if columns:
        chosen = [_relatable(known, name, "/columns") for name in dict.fromkeys(columns)]
        if len(chosen) > MOST_COLUMNS:
            raise Invalid("too_many_columns", f"Correlations take up to {MOST_COLUMNS} columns. Name fewer.")
    else:
        chosen = [column for column in info.columns if not column.identifier and column.kind != "datetime"]
        chosen = [column for column in chosen if column.kind != "categorical" or (target and _has_levels(column))]
    numbers = [column for column in chosen if column.kind != "categorical"]
    categories = [column for column in chosen if column.kind == "categorical"]
    if categories and target is None:
        raise Invalid(
            "not_numeric",
            f"Column {quote(categories[0].name)} is categorical. Leave it out, or give a `target`.",
        )
    warnings = []
    if len(numbers) > MOST_COLUMNS:
        message = f"The matrix has only the first {MOST_COLUMNS} of {len(numbers)} columns. Choose with `columns`."
        warnings.append(Notice(code="columns_left_out", message=message))
        del numbers[MOST_COLUMNS:]

    relations = [] if target is None else relate(table.blocks, _relatable(known, target, "/target"), chosen)
    names, matrix = [column.name for column in numbers], _pearson(table.blocks, numbers)
    strong = np.argwhere(np.triu(np.abs(matrix) > STRONG, 1))
    pairs = [Pair(columns=(names[i], names[j]), correlation=matrix[i, j]) for i, j in strong]
    return Correlations(
        columns=names,
        matrix=np.where(np.isnan(matrix), np.array(None), matrix).tolist(),
        pairs=sorted(pairs, key=lambda pair: -abs(pair.correlation)),
        target=target,
        relations=sorted(relations, key=lambda relation: -abs(relation.value or 0)),
        warnings=warnings,
    )


def relate(blocks: Blocks, target: Column, columns: Sequence[Column]) -> list[Relation]:
    """Each other column's relation to `target`. The work grows only as the columns do, so they may be many."""
    numbers = [column for column in columns if column.kind != "categorical" and column.name != target.name]
    categories = [column for column in columns if column.kind == "categorical" and column.name != target.name]
    found = []
    for start in range(0, len(numbers), RELATED_AT_ONCE):
        checkpoint()
        found += _of_numbers(blocks, target, numbers[start : start + RELATED_AT_ONCE])
    for category in categories:
        checkpoint()
        found.append(_of_category(blocks, target, category))
    return found


def explained_share(relation: Relation, column: Column, target: Column, rows: int, coverage: float) -> float:
    """About how much of the target's variation a column explains beyond chance, over `rows` rows that have the target.

    `coverage` is the share of rows in which the column has a value. With d degrees of freedom and n rows, each
    measure's square is near d / (n - 1) by chance alone. That is taken off as in the adjusted R², or else noise
    with many levels or few values would outrank a true predictor.
    """
    freedom = max(column.distinct or 0, target.distinct or 0, 2) - 1
    if rows * coverage - 1 <= freedom or relation.value is None:
        return -math.inf
    chance = freedom / (rows * coverage - 1)
    return coverage * (relation.value**2 - chance) / (1 - chance)


def _has_levels(column: Column) -> bool:
    return 0 < (column.distinct or 0) <= MOST_LEVELS


def _relatable(known: dict[str, Column], name: str, pointer: str) -> Column:
    column = find_column(known, name, pointer)
    if column.kind == "categorical" and not _has_levels(column):
        raise Invalid(
            "too_many_levels",
            f"Column {quote(name)} needs 1 to {MOST_LEVELS} levels to be related. Leave it out.",
            pointer,
        )
    return column


def _of_numbers(blocks: Blocks, target: Column, numbers: list[Column]) -> list[Relation]:
    measure: Literal["correlation_ratio", "pearson"]
    if target.kind == "categorical":
        measure, values = "correlation_ratio", _correlation_ratios(blocks, target, numbers)
    else:
        measure, values = "pearson", _pearson(blocks, [target, *numbers])[0, 1:]
    return [
        Relation(column=column.name, measure=measure, value=finite(value))
        for column, value in zip(numbers, values, strict=True)
    ]


def _of_category(blocks: Blocks, target: Column, category: Column) -> Relation:
    if target.kind == "categorical":
        return Relation(column=category.name, measure="cramers_v", value=_cramers_v(blocks, target, category))
    (ratio,) = _correlation_ratios(blocks, category, [target])
    return Relation(column=category.name, measure="correlation_ratio", value=finite(ratio))


def _centred(blocks: Blocks, columns: Sequence[Column]) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Slices of blocks, a row for each column, less its mean so that sums of squares keep their digits."""
    centre = np.array([[column.mean or 0.0] for column in columns])
    step = max(256, SLICE_CELLS // len(columns))
    for index, block in enumerate(blocks):
        arrays = [as_numbers(block.column(column.name)) for column in columns]
        for start in range(0, len(block), step):
            rows = slice(start, start + step)
            values = np.array([array[rows] for array in arrays])
            values -= centre
            yield index, rows, values


@np.errstate(all="ignore")
def _pearson(blocks: Blocks, columns: Sequence[Column]) -> np.ndarray:
    # Entry [i, j] of each is taken over the rows where both i and j have a value; sums are of column i.
    count, sums, squares, products = np.zeros((4, len(columns), len(columns)))
    if not columns:
        return count
    # Columns with no missing values all have the same rows, so the first of them stands for the rest.
    complete = next((index for index, column in enumerate(columns) if not column.missing), 0)
    stand_ins = [index if column.missing else complete for index, column in enumerate(columns)]
    patterns, pattern_of = np.unique(stand_ins, return_inverse=True)
    for _, _, values in _centred(blocks, columns):
        absent = np.isnan(values)
        values[absent] = 0
        present = 1.0 - absent[patterns]
        count += (present @ present.T)[np.ix_(pattern_of, pattern_of)]
        sums += (values @ present.T)[:, pattern_of]
        products += values @ values.T
        squares += (np.square(values, out=values) @ present.T)[:, pattern_of]
    spread = squares - sums**2 / count
    deviation = np.sqrt(np.where((spread > ROUNDING * squares) & np.isfinite(spread), spread, np.nan))
    matrix = np.clip((products - sums * sums.T / count) / (deviation * deviation.T), -1, 1)
    np.fill_diagonal(matrix, np.where(np.isnan(matrix.diagonal()), np.nan, 1))
    return matrix


def _codes(cells: pa.DictionaryArray) -> np.ndarray:
    """Level numbers, with one past the last for a missing value."""
    return cells.indices.fill_null(len(cells.dictionary)).to_numpy().astype(np.intp)


@np.errstate(all="ignore")
def _correlation_ratios(blocks: Blocks, category: Column, columns: Sequence[Column]) -> np.ndarray:
    """For each column, the root of the share of its variance that lies between the category's levels."""
    bins = (category.distinct or 0) + 1
    count, sums = np.zeros((2, len(columns), bins))
    squares = np.zeros(len(columns))
    for index, rows, values in _centred(blocks, columns):
        codes = _codes(blocks[index].column(category.name)[rows])
        absent = np.isnan(values) | (codes == bins - 1)
        values[absent] = 0
        squares += np.einsum("ij,ij->i", values, values)
        everyone = np.bincount(codes, minlength=bins)
        for i, column in enumerate(columns):
            sums[i] += np.bincount(codes, values[i], bins)
            count[i] += np.bincount(codes, ~absent[i], bins) if column.missing else everyone
    count, sums = count[:, :-1], sums[:, :-1]
    overall = sums.sum(axis=1) ** 2 / count.sum(axis=1)
    between, spread = np.nansum(sums**2 / count, axis=1) - overall, squares - overall
    return np.sqrt(np.clip(between / np.where(spread > ROUNDING * squares, spread, np.nan), 0, 1))


def _cramers_v(blocks: Blocks, first: Column, second: Column) -> float | None:
    height, width = (first.distinct or 0) + 1, (second.distinct or 0) + 1
    cells = np.zeros(height * width)
    for block in blocks:
        down, across = block.column(first.name), block.column(second.name)
        cells += np.bincount(_codes(down) * width + _codes(across), minlength=len(cells))
    counts = cells.reshape(height, width)[:-1, :-1]
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return None
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    return float(np.sqrt(np.clip(phi_squared / (min(counts.shape) - 1), 0, 1)))

"""Quartiles, skew and outliers, beside the statistics kept with each column."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from betahat.tables.dates import iso
from betahat.tables.describe import column_groups, finite
from betahat.tables.schema import Column, ColumnSummary, Summary, TableInfo
from betahat.tables.stored import StoredTable

QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}
WHISKER = 1.5


def summarise(table: StoredTable, info: TableInfo) -> Summary:
    """Exact quartiles need a whole column in memory, so long columns are taken one at a time."""
    columns = {column.name: column for column in info.columns if column.missing < table.rows}
    statistics: dict[str, dict[str, Any]] = {}
    numeric = [name for name, column in columns.items() if column.kind == "numeric"]
    for names in column_groups(numeric, table.rows):
        statistics.update(zip(names, _distributions(table, [columns[name] for name in names]), strict=True))
    for name, column in columns.items():
        if column.kind == "datetime":
            stamps = pa.chunked_array(table.chunks(name)).drop_null().cast(pa.int64()).to_numpy()
            quartiles = np.quantile(stamps - stamps[0], list(QUARTILES.values()))
            statistics[name] = {
                key: iso(int(stamps[0]) + round(value)) for key, value in zip(QUARTILES, quartiles, strict=True)
            }
    summaries = [
        ColumnSummary(**dict(column), count=table.rows - column.missing, **statistics.get(column.name, {}))
        for column in info.columns
    ]
    return Summary(rows=table.rows, columns=summaries)


def _distributions(table: StoredTable, columns: Sequence[Column]) -> Iterator[dict[str, Any]]:
    values = np.empty((len(columns), table.rows))
    for row, column in zip(values, columns, strict=True):
        np.concatenate([cells.to_numpy() for cells in table.chunks(column.name)], out=row)
    values.sort(axis=1)  # missing values go last
    count = np.array([[table.rows - column.missing] for column in columns])
    mean, std = np.array([(column.mean, column.std) for column in columns], float).T
    with np.errstate(all="ignore"):
        positions = (count - 1) * np.array(list(QUARTILES.values()))
        below = np.take_along_axis(values, np.floor(positions).astype(int), axis=1)
        above = np.take_along_axis(values, np.ceil(positions).astype(int), axis=1)
        quartiles = below + (above - below) * (positions % 1)
        q1, q3 = quartiles[:, :1], quartiles[:, 2:]
        reach = WHISKER * (q3 - q1)
        outliers = ((values < q1 - reach) | (values > q3 + reach)).sum(axis=1)

        values -= mean[:, None]
        values /= std[:, None]
        values[np.isnan(values)] = 0
        n = count[:, 0].astype(float)
        skew = np.einsum("ij,ij,ij->i", values, values, values) * n / ((n - 1) * (n - 2))
    for i, column in enumerate(columns):
        yield {
            **dict(zip(QUARTILES, map(finite, quartiles[i]), strict=True)),
            "skew": finite(skew[i]) if column.std else None,
            "outliers": int(outliers[i]),
        }

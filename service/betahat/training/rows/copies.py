"""Finding rows that are copies of others, which a model could recite across a split."""

from collections.abc import Iterator

import numpy as np

from betahat.metrics.fingerprints import hashes_of
from betahat.tables.schema import Column
from betahat.tables.stored import StoredTable
from betahat.training.rows.columns import as_category, read_column

# Fewer copies than this, as a share of the rows, cannot flatter a metric by much.
FEWEST_COPIES = 0.02
# Identical pairs of rows are not chance when there are this many times more than independent columns would give,
TIMES_CHANCE = 30
# and when pairs that differ in just one column are no more than this share of them.
NEAR_SHARE = 0.1
SCREENED_ROWS = 20_000


def find_copies(
    table: StoredTable, features: list[Column], actual: np.ndarray, positions: np.ndarray, repeats: np.ndarray | None
) -> np.ndarray | None:
    """If the rows at `positions` hold copies that cannot be chance, a number for each that equal features share.

    Columns that go together give identical rows by chance, but then also give many rows that are nearly identical.
    """
    if repeats is None:
        features = [column for column in features if not _numbers_rows(column, table.rows)] or features
    # Measurements tell rows apart soonest.
    ordered = sorted(features, key=lambda column: column.kind != "numeric" or bool(column.integer))

    def hashed_features() -> Iterator[np.ndarray]:
        for salt, column in enumerate(ordered, 1):
            is_text = column.kind == "categorical"
            values = read_column(table, as_category(table, column.name)) if is_text else table.numbers(column.name)
            yield hashes_of(values if len(positions) == table.rows else values[positions], salt)

    of_rows = hashes_of(actual, 0)
    for done, hashes in enumerate(hashed_features(), 1):
        of_rows += hashes
        if repeats is None and done.bit_count() == 1 and _are_plainly_distinct(of_rows):
            return None
    sizes = _sizes(of_rows, repeats)
    total, identical = sizes.sum(), _pairs(sizes)
    if total - len(sizes) < FEWEST_COPIES * total:
        return None

    of_target = hashes_of(actual, 0)
    all_pairs = total * (total - 1) / 2
    by_chance, nearly = all_pairs, _pairs(_sizes(of_rows - of_target, repeats)) - identical
    for hashes in hashed_features():
        by_chance *= _pairs(_sizes(hashes, repeats)) / all_pairs
        nearly += _pairs(_sizes(of_rows - hashes, repeats)) - identical
        if nearly > NEAR_SHARE * identical:
            return None
    if any(column.kind == "numeric" and not column.integer for column in features):
        # Categories may decide a target exactly. That a measurement does is as unlikely as any other coincidence.
        by_chance *= _pairs(_sizes(of_target, repeats)) / all_pairs
    if identical < TIMES_CHANCE * by_chance:
        return None
    # Numbered by their hashes, the copies would be split differently for another feature or a renamed level.
    _, first_rows, copy_of_row = np.unique(of_rows - of_target, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[copy_of_row]


def _numbers_rows(column: Column, rows: int) -> bool:
    """A serial number tells copies apart, but does not keep a model from reciting them."""
    return bool(column.integer) and float(column.max or 0) - float(column.min or 0) + 1 == rows


def _are_plainly_distinct(hashes: np.ndarray) -> bool:
    """Copies share their hash, so a sample of the hashes' range keeps them together."""
    share = min(SCREENED_ROWS / len(hashes), 1.0)
    sample = np.sort(hashes if share == 1 else hashes[hashes < np.uint64(share * 2.0**64)])
    repeated = np.count_nonzero(sample[1:] == sample[:-1])
    return bool(len(sample) > 0.9 * share * len(hashes) and repeated < FEWEST_COPIES / 2 * len(sample))


def _sizes(hashes: np.ndarray, repeats: np.ndarray | None) -> np.ndarray:
    """The rows that have each distinct hash."""
    counts = np.unique(hashes, return_counts=True)[1]
    if repeats is None:
        return counts.astype(float)
    # Placing each row takes ten times as long as counting them, and is needless if all differ.
    return repeats if len(counts) == len(hashes) else np.bincount(np.unique(hashes, return_inverse=True)[1], repeats)


def _pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1)) / 2

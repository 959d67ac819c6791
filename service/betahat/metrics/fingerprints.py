"""Telling whether a model was trained on some rows, without keeping those rows."""

import numpy as np

from betahat.metrics.scored import Scored

# Training and scoring sum in different orders, so the last bits of a prediction are left out.
UNSURE_BITS = 22
# A smaller share of seen rows cannot flatter a metric by much.
FEWEST_SEEN = 0.01
# If a larger share than this could pass for chance, the fingerprints cannot tell.
MOST_HIDDEN = 0.1
MOST_TESTED_ROWS = 20_000
# Working in runs saves a copy of every row.
RUN_ROWS = 1 << 16


def hashes_of(values: np.ndarray, salt: int) -> np.ndarray:
    """A 64-bit hash of each number, by the finaliser of SplitMix64. Sums of hashes with different salts hash rows."""
    bits = (values + 0.0).astype(np.float64, copy=False).view(np.uint64)
    return _mixed(bits, salt)


def _mixed(bits: np.ndarray, salt: int) -> np.ndarray:
    """It overwrites `bits`."""
    bits += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def fingerprints(scored: Scored) -> np.ndarray:
    """A number for each row, from its target and its prediction, which stands for all its inputs."""
    predicted = scored.predicted
    if predicted.ndim == 2:
        predicted = predicted[np.arange(len(predicted)), scored.actual]
    rounded = np.ascontiguousarray(predicted, np.float64).view(np.uint64) >> np.uint64(UNSURE_BITS)
    rounded *= np.uint64(0x9E3779B97F4A7C15)
    for run in (slice(start, start + RUN_ROWS) for start in range(0, len(rounded), RUN_ROWS)):
        rounded[run] += np.add(scored.actual[run], 0.0, dtype=np.float64).view(np.uint64)
    return rounded


def share_seen(of_training: np.ndarray, of_rows: np.ndarray) -> float | None:
    """The share of the rows that training had, or 0 if no more of them match than new rows would by chance.

    By Good and Turing's estimate, a new row matches as often as a training row matches another. Where that is so
    often that seen rows could hide among the matches, as when all inputs are categories, the answer is None.
    """
    known, counts = np.unique(of_training, return_counts=True)
    tested = np.sort(of_rows[:: -(-len(of_rows) // MOST_TESTED_ROWS)])
    matching = np.mean(known.take(np.searchsorted(known, tested), mode="clip") == tested)
    chance = 1 - np.count_nonzero(counts == 1) / len(of_training)
    error = np.sqrt(chance * (1 - chance) * (1 / len(tested) + 2 / len(of_training)))
    is_same_table = len(of_rows) == len(of_training) and np.array_equal(np.sort(of_rows), np.repeat(known, counts))
    if is_same_table or matching > chance + 3 * error + FEWEST_SEEN:
        return float(matching)
    # With a share s of seen rows, s + (1 - s) * chance of them match.
    with_hidden = MOST_HIDDEN + (1 - MOST_HIDDEN) * chance
    return None if matching >= max(MOST_HIDDEN, with_hidden - 3 * error - FEWEST_SEEN) else 0.0

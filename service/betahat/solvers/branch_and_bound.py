"""The best subset of each size, exactly, by branch and bound (after Furnival and Wilson, 1974).

Features are decided in a fixed order, strongest first. A node is the fit on every feature not yet dropped,
so its RSS bounds all that lies below it. Nodes at one depth have the same undecided features, which lets
NumPy advance thousands together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Criterion = Callable[[np.ndarray, np.ndarray], np.ndarray]

NODES_A_BATCH = 2048
# Keeps the inverse finite when terms are collinear. The chosen subset is then fitted without it.
RIDGE = 1e-10


class Nodes(NamedTuple):
    """`cross` covers what the kept terms leave of the undecided ones and, last, of the target.

    `kept` has a bit for each feature kept so far.
    """

    cross: np.ndarray
    kept: np.ndarray
    size: np.ndarray
    df: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Nodes":
        return Nodes(*(part[which] for part in self))


def best_subsets(
    gram: np.ndarray,
    xy: np.ndarray,
    yy: float,
    features: list[np.ndarray],
    criterion: Criterion,
    known: list[tuple[int, ...]],
    on_batch: Callable[[], None],
) -> list[tuple[int, ...]]:
    """For each size below `len(known)`, the features that minimise `criterion(rss, df)`.

    `known` holds a good subset of each size, to prune against from the start; the last is the largest wanted.
    `features` lists the terms of each feature, and `on_batch` is called after each batch of nodes.
    """
    lengths = np.sqrt(gram.diagonal())
    gram, xy = gram / np.outer(lengths, lengths) + RIDGE * np.eye(len(xy)), xy / lengths

    def score(subset: tuple[int, ...]) -> float:
        terms = np.concatenate([np.empty(0, int), *(features[f] for f in subset)])
        rss = yy - xy[terms] @ np.linalg.solve(gram[np.ix_(terms, terms)], xy[terms])
        return float(criterion(np.array(rss), np.array(len(terms))))

    order = list(dict.fromkeys([f for subset in known for f in subset] + list(range(len(features)))))
    widths = np.array([len(features[f]) for f in order])
    best = np.full(len(order) + 1, -np.inf)
    best[: len(known)] = [score(subset) for subset in known]
    best_kept = [sum(1 << order.index(f) for f in subset) for subset in known]

    terms = np.concatenate([features[f] for f in order])
    cross = np.block([[gram[np.ix_(terms, terms)], xy[terms, None]], [xy[terms], yy]])
    stack = [(0, Nodes(cross[None], *np.zeros((3, 1), np.int64)))]
    while stack:
        on_batch()
        depth, nodes = stack.pop()
        undecided = widths[depth:]
        rss, costs = _fit_all(nodes.cross)
        # Each node is itself a subset: all that is kept or undecided.
        sizes, scores = nodes.size + len(undecided), criterion(rss, nodes.df + undecided.sum())
        for index in np.flatnonzero(scores < best[sizes] - 1e-9):
            if scores[index] < best[sizes[index]] - 1e-9:
                best[sizes[index]] = scores[index]
                best_kept[sizes[index]] = int(nodes.kept[index]) | (1 << len(order)) - (1 << depth)
        if len(undecided):
            nodes = nodes.take(_promising(nodes, rss, costs, undecided, best, criterion))
            children = _branch(nodes, depth, int(undecided[0]))
            starts = range(0, len(children.kept), NODES_A_BATCH)
            stack += [(depth + 1, children.take(slice(s, s + NODES_A_BATCH))) for s in reversed(starts)]
    return [tuple(sorted(f for bit, f in enumerate(order) if kept >> bit & 1)) for kept in best_kept]


def _fit_all(cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's RSS, and what dropping each undecided term alone would add to it.

    Updating the parent's inverse would be quicker, but loses every digit when terms are collinear.
    """
    gram, xy = cross[:, :-1, :-1], cross[:, :-1, -1:]
    solved = np.linalg.solve(gram, np.concatenate([np.broadcast_to(np.eye(xy.shape[1]), gram.shape), xy], axis=2))
    weights = solved[:, :, -1]
    return cross[:, -1, -1] - np.vecdot(weights, xy[:, :, 0]), weights**2 / np.diagonal(solved, axis1=1, axis2=2)


def _promising(
    nodes: Nodes,
    rss: np.ndarray,
    costs: np.ndarray,
    widths: np.ndarray,
    best: np.ndarray,
    criterion: Criterion,
) -> np.ndarray:
    """Dropping k more features costs at least the k-th smallest cost of dropping one."""
    if widths.max() > 1:
        costs = np.maximum.reduceat(costs, np.cumsum(widths) - widths, axis=1)
    costs.sort(axis=1)
    staying = np.arange(len(widths))[::-1]
    fewest_terms = np.r_[0, np.cumsum(np.sort(widths))][staying]
    bounds = criterion(rss[:, None] + costs, nodes.df[:, None] + fewest_terms)
    return (bounds < best[nodes.size[:, None] + staying] - 1e-9).any(axis=1)


def _branch(nodes: Nodes, depth: int, width: int) -> Nodes:
    """Each node with the next feature kept, then with it dropped."""
    cross = nodes.cross
    for _ in range(width):
        column = cross[:, 1:, 0] / np.sqrt(np.maximum(cross[:, :1, 0], RIDGE))
        cross = cross[:, 1:, 1:] - column[:, :, None] * column[:, None, :]
    kept = Nodes(cross, nodes.kept | 1 << depth, nodes.size + 1, nodes.df + width)
    dropped = nodes._replace(cross=nodes.cross[:, width:, width:])
    return Nodes(*map(np.concatenate, zip(kept, dropped, strict=True)))

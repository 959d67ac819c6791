"""The best subset of each size, exactly, by branch and bound (after Furnival and Wilson, 1974).

Features are decided in a fixed order, strongest first. A node is the fit on every feature not yet dropped,
so its RSS bounds all that lies below it. Nodes at one depth have the same undecided features, which lets
NumPy advance thousands together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

NODES_A_BATCH = 4096
# Keeps the inverse finite when terms are collinear. The chosen subset is then fitted without it.
RIDGE = 1e-10


class Nodes(NamedTuple):
    """`inverse` and `weights` cover the undecided terms; `kept` has a bit for each feature kept so far."""

    inverse: np.ndarray
    weights: np.ndarray
    rss: np.ndarray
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
    criterion: Callable[[np.ndarray, np.ndarray], np.ndarray],
    known: list[tuple[int, ...]],
) -> list[tuple[int, ...]]:
    """For each size below `len(known)`, the features that minimise `criterion(rss, df)`.

    `known` holds a good subset of each size, to prune against from the start; the last is the largest wanted.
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
    inverse = np.linalg.inv(gram[np.ix_(terms, terms)])
    weights = inverse @ xy[terms]
    none = np.zeros(1, np.int64)
    stack = [(0, Nodes(inverse[None], weights[None], np.array([yy - weights @ xy[terms]]), none, none, none))]
    while stack:
        depth, nodes = stack.pop()
        undecided = widths[depth:]
        # Each node is itself a subset: all that is kept or undecided.
        sizes, scores = nodes.size + len(undecided), criterion(nodes.rss, nodes.df + undecided.sum())
        for index in np.flatnonzero(scores < best[sizes] - 1e-9):
            if scores[index] < best[sizes[index]] - 1e-9:
                best[sizes[index]] = scores[index]
                best_kept[sizes[index]] = int(nodes.kept[index]) | (1 << len(order)) - (1 << depth)
        if len(undecided):
            nodes = nodes.take(_promising(nodes, undecided, best, criterion))
            children = _branch(nodes, depth, int(undecided[0]))
            starts = range(0, len(children.rss), NODES_A_BATCH)
            stack += [(depth + 1, children.take(slice(s, s + NODES_A_BATCH))) for s in reversed(starts)]
    return [tuple(sorted(f for bit, f in enumerate(order) if kept >> bit & 1)) for kept in best_kept]


def _promising(
    nodes: Nodes,
    widths: np.ndarray,
    best: np.ndarray,
    criterion: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Dropping k more features costs at least the k-th smallest cost of dropping one."""
    costs = nodes.weights**2 / np.maximum(np.diagonal(nodes.inverse, axis1=1, axis2=2), 1e-300)
    if widths.max() > 1:
        costs = np.maximum.reduceat(costs, np.cumsum(widths) - widths, axis=1)
    costs.sort(axis=1)
    staying = np.arange(len(widths))[::-1]
    fewest_terms = np.r_[0, np.cumsum(np.sort(widths))][staying]
    bounds = criterion(nodes.rss[:, None] + costs, nodes.df[:, None] + fewest_terms)
    return (bounds < best[nodes.size[:, None] + staying] - 1e-9).any(axis=1)


def _branch(nodes: Nodes, depth: int, width: int) -> Nodes:
    """Each node with the next feature kept, then with it dropped."""
    inverse, weights, rss = nodes.inverse, nodes.weights, nodes.rss
    for _ in range(width):
        pivot, column = np.maximum(inverse[:, :1, 0], 1e-300), inverse[:, 1:, 0]
        rss = rss + weights[:, 0] ** 2 / pivot[:, 0]
        weights = weights[:, 1:] - column * (weights[:, :1] / pivot)
        inverse = inverse[:, 1:, 1:] - column[:, :, None] * (column / pivot)[:, None, :]
    dropped = Nodes(inverse, weights, rss, nodes.kept, nodes.size, nodes.df)
    kept = Nodes(
        nodes.inverse[:, width:, width:],
        nodes.weights[:, width:],
        nodes.rss,
        nodes.kept | 1 << depth,
        nodes.size + 1,
        nodes.df + width,
    )
    return Nodes(*map(np.concatenate, zip(kept, dropped, strict=True)))

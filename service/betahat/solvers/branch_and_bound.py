"""The best subset of each size, exactly, by branch and bound (after Furnival and Wilson, 1974).

Features are decided in a fixed order, strongest first. A node is the fit on every feature not yet dropped,
so its RSS bounds all that lies below it. Nodes at one depth have the same undecided features, which lets
NumPy advance thousands together.
"""

from collections.abc import Callable, Sequence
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


class Features(NamedTuple):
    """What is chosen among, and which subsets are allowed. Features go by their index."""

    # The indices of each feature's terms.
    terms: list[np.ndarray]
    # The features that a subset must have if it has this one, and those that it must have in any case.
    margins: list[list[int]]
    forced: Sequence[int] = ()
    # Features whose terms each sum to the same constant, which therefore counts only once.
    spanning_constant: Sequence[int] = ()


def best_subsets(
    gram: np.ndarray,
    xy: np.ndarray,
    yy: float,
    features: Features,
    criterion: Criterion,
    known: list[tuple[int, ...]],
    on_batch: Callable[[], None],
) -> list[tuple[int, ...]]:
    """For the size of each of the `known` subsets, the allowed one that minimises `criterion(rss, df)`.

    The known ones are good subsets to prune against from the start. `on_batch` is called after each batch of nodes.
    """
    lengths = np.sqrt(gram.diagonal())
    gram, xy = gram / np.outer(lengths, lengths) + RIDGE * np.eye(len(xy)), xy / lengths
    order = list(dict.fromkeys([f for subset in known for f in subset] + list(range(len(features.terms)))))
    widths = np.array([len(features.terms[f]) for f in order])
    dfs = np.where(np.isin(order, features.spanning_constant), widths - 1, widths)

    def mask(subset: Sequence[int]) -> int:
        return sum(1 << order.index(f) for f in subset)

    everything, constant = mask(order), mask(features.spanning_constant)
    forced, needs = mask(features.forced), [(mask([f]), mask(m)) for f, m in enumerate(features.margins) if m]

    def allows(kept: np.ndarray, available: np.ndarray) -> np.ndarray:
        allowed = available & forced == forced
        for feature, margins in needs:
            allowed &= (kept & feature == 0) | (available & margins == margins)
        return allowed

    def score(rss: np.ndarray, df: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return np.where(allows(kept, kept), criterion(rss, np.where(kept & constant, df + 1, df)), np.inf)

    best, best_kept = np.full(len(order) + 1, -np.inf), {len(subset): mask(subset) for subset in known}
    for subset in known:
        terms = np.concatenate([np.empty(0, int), *(features.terms[f] for f in subset)])
        rss = yy - xy[terms] @ np.linalg.solve(gram[np.ix_(terms, terms)], xy[terms])
        best[len(subset)] = score(np.array(rss), dfs[np.isin(order, subset)].sum(), np.array(mask(subset)))

    terms = np.concatenate([features.terms[f] for f in order])
    cross = np.block([[gram[np.ix_(terms, terms)], xy[terms, None]], [xy[terms], yy]])
    stack = [(0, Nodes(cross[None], *np.zeros((3, 1), np.int64)))]
    while stack:
        on_batch()
        depth, nodes = stack.pop()
        undecided = everything >> depth << depth
        nodes = nodes.take(allows(nodes.kept, nodes.kept | undecided)) if forced or needs else nodes
        rss, costs = _fit_all(nodes.cross)
        # Each node is itself a subset: all that is kept or undecided.
        whole, sizes = nodes.kept | undecided, nodes.size + len(order) - depth
        scores = score(rss, nodes.df + dfs[depth:].sum(), whole)
        for index in np.flatnonzero(scores < best[sizes] - 1e-9):
            if scores[index] < best[sizes[index]] - 1e-9:
                best[sizes[index]], best_kept[int(sizes[index])] = scores[index], int(whole[index])
        if undecided:
            nodes = nodes.take(_promising(nodes, rss, costs, widths[depth:], dfs[depth:], best, criterion))
            children = _branch(nodes, depth, int(widths[depth]), int(dfs[depth]))
            starts = range(0, len(children.kept), NODES_A_BATCH)
            stack += [(depth + 1, children.take(slice(s, s + NODES_A_BATCH))) for s in reversed(starts)]
    return [tuple(sorted(f for bit, f in enumerate(order) if kept >> bit & 1)) for kept in best_kept.values()]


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
    dfs: np.ndarray,
    best: np.ndarray,
    criterion: Criterion,
) -> np.ndarray:
    """Dropping k more features costs at least the k-th smallest cost of dropping one."""
    if widths.max() > 1:
        costs = np.maximum.reduceat(costs, np.cumsum(widths) - widths, axis=1)
    costs.sort(axis=1)
    staying = np.arange(len(widths))[::-1]
    fewest_terms = np.r_[0, np.cumsum(np.sort(dfs))][staying]
    bounds = criterion(rss[:, None] + costs, nodes.df[:, None] + fewest_terms)
    return (bounds < best[nodes.size[:, None] + staying] - 1e-9).any(axis=1)


def _branch(nodes: Nodes, depth: int, width: int, df: int) -> Nodes:
    """Each node with the next feature kept, then with it dropped."""
    cross = nodes.cross
    for _ in range(width):
        column = cross[:, 1:, 0] / np.sqrt(np.maximum(cross[:, :1, 0], RIDGE))
        cross = cross[:, 1:, 1:] - column[:, :, None] * column[:, None, :]
    kept = Nodes(cross, nodes.kept | 1 << depth, nodes.size + 1, nodes.df + df)
    dropped = nodes._replace(cross=nodes.cross[:, width:, width:])
    return Nodes(*map(np.concatenate, zip(kept, dropped, strict=True)))

"""The best subset of each size, exactly, by branch and bound (after Furnival and Wilson, 1974).

Features are decided in a fixed order, strongest first. A node is the fit on every feature not yet dropped,
so its RSS bounds all that lies below it. Nodes at one depth have the same undecided features, which lets
NumPy advance thousands together.

A bound costs as much as the RSS of a thousand subsets, each updated from its neighbour's. So the last dozen features
or so are not bounded: all their subsets are tried. Even where nothing can be pruned, a subset then costs only a few
dozen operations.

Work is counted in arithmetic operations on one array element, or in what takes as long.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Criterion = Callable[[np.ndarray, np.ndarray], np.ndarray]

# The most values in the cross-products of one batch of nodes, and the work of one batch of whole subtrees.
VALUES_A_BATCH, WORK_A_BATCH = 1 << 19, 1 << 22
# Every subset below a node is tried when that is no more work than this many bounds.
BOUNDS_A_SUBTREE = 8
# The nodes of each depth that stand for the rest, in an estimate of the work.
SAMPLED_NODES = 256
# Keeps the inverse finite when terms are collinear. The chosen subset is then fitted without it.
RIDGE = 1e-10
# A subset must beat the best of its size by more than rounding.
IMPROVEMENT = 1e-9


class Nodes(NamedTuple):
    """`cross` covers what the kept terms leave of the undecided ones and, last, of the target.

    `kept` has a bit for each feature kept so far. Every array has the nodes along its last axis.
    """

    cross: np.ndarray
    kept: np.ndarray
    size: np.ndarray
    df: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Nodes":
        return Nodes(*(part[..., which] for part in self))

    def batches(self, most: int) -> list["Nodes"]:
        step = max(most, 1)
        return [self.take(slice(start, start + step)) for start in range(0, len(self.kept), step)]


class Features(NamedTuple):
    """What is chosen among, and which subsets are allowed. Features go by their index."""

    # The indices of each feature's terms.
    terms: list[np.ndarray]
    # The features that a subset must have if it has this one, and those that it must have in any case.
    margins: list[list[int]]
    forced: Sequence[int] = ()
    # Features whose terms each sum to the same constant, which therefore counts only once.
    spanning_constant: Sequence[int] = ()


class Endings(NamedTuple):
    """The subsets of the last features, grouped so that those of a group differ only in their RSS."""

    # Their places in the order of `_split`, group after group, and their bits in the same order as the places.
    places: np.ndarray
    kept: np.ndarray
    groups: list[slice]
    # For each group: the bits of its first member, its size and its df.
    first: np.ndarray
    size: np.ndarray
    df: np.ndarray


class SubsetTree:
    """For the size of each of the `known` subsets, finds the allowed one that minimises `criterion(rss, df)`.

    The known ones are good subsets to prune against from the start. Within, a feature goes by its depth in the tree.
    """

    def __init__(
        self,
        gram: np.ndarray,
        xy: np.ndarray,
        yy: float,
        features: Features,
        criterion: Criterion,
        known: list[tuple[int, ...]],
    ) -> None:
        lengths = np.sqrt(gram.diagonal())
        gram, xy = gram / np.outer(lengths, lengths) + RIDGE * np.eye(len(xy)), xy / lengths
        self._criterion = criterion
        self._order = order = _strongest_first(features, known)
        self._widths = np.array([len(features.terms[f]) for f in order])
        self._dfs = self._widths - np.isin(order, features.spanning_constant)
        self._constant, self._forced = self._bits(features.spanning_constant), self._bits(features.forced)
        self._needs = [self._bits(features.margins[f]) for f in order]
        self._bound_work, self._subtree_work = _work_by_depth(self._widths, self._needs)
        # From this depth on, every subset is tried.
        self._cut = int(np.argmax(self._subtree_work <= BOUNDS_A_SUBTREE * self._bound_work))
        self._endings = self._group_endings()

        terms = np.concatenate([features.terms[f] for f in order])
        cross = np.block([[gram[np.ix_(terms, terms)], xy[terms, None]], [xy[terms], yy]])
        self._root = Nodes(cross[..., None], *np.zeros((3, 1), np.int64))
        self._best = np.full(len(order) + 1, -np.inf)
        self._best_kept = {len(subset): self._bits(subset) for subset in known}
        for subset in known:
            terms = np.concatenate([np.empty(0, int), *(features.terms[f] for f in subset)])
            rss = yy - xy[terms] @ np.linalg.solve(gram[np.ix_(terms, terms)], xy[terms])
            df = self._dfs[np.isin(order, subset)].sum()
            self._best[len(subset)] = self._scores(np.array(rss), df, np.array(self._bits(subset)))

    def _bits(self, subset: Sequence[int]) -> int:
        return sum(1 << self._order.index(f) for f in subset)

    def _scores(self, rss: np.ndarray, df: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return self._criterion(rss, df + (kept & self._constant != 0))

    def _group_endings(self) -> Endings:
        kept, size, df = np.zeros((3, 1), np.int64)
        for depth in range(self._cut, len(self._order)):
            kept, size, df = np.r_[kept | 1 << depth, kept], np.r_[size + 1, size], np.r_[df + self._dfs[depth], df]
        keys = np.array([kept & self._constant != 0, df, size])
        places = np.lexsort(keys)
        starts = np.flatnonzero(np.diff(keys[:, places], prepend=-1).any(axis=0))
        groups, firsts = list(map(slice, starts, [*starts[1:], None])), places[starts, None]
        return Endings(places, kept[places], groups, kept[firsts], size[firsts], df[firsts])

    @property
    def most_work(self) -> float:
        """That of a search which prunes nothing."""
        nodes = 2.0 ** np.arange(self._cut + 1)
        return nodes @ self._bound_work[: self._cut + 1] + nodes[-1] * self._subtree_work[self._cut]

    def likely_work(self) -> float:
        """An estimate from a sample of the nodes at each depth, after Knuth (1975)."""
        random, nodes, stands_for, work = np.random.default_rng(0), self._root, 1.0, 0.0
        for depth in range(self._cut + 1):
            if (count := len(nodes.kept)) > SAMPLED_NODES:
                nodes = nodes.take(random.choice(count, SAMPLED_NODES, replace=False))
                stands_for *= count / SAMPLED_NODES
            work += stands_for * len(nodes.kept) * self._bound_work[depth]
            nodes = self._prune(nodes, depth)
            if depth < self._cut:
                nodes = self._branch(nodes, depth)
        return work + stands_for * len(nodes.kept) * self._subtree_work[self._cut]

    def search(self, on_work: Callable[[float], None]) -> list[tuple[int, ...]]:
        """`on_work` is told the work of each batch. Going depth first bounds the memory."""
        stack = [(0, self._root)]
        while stack:
            depth, nodes = stack.pop()
            on_work(len(nodes.kept) * self._bound_work[depth])
            nodes = self._prune(nodes, depth)
            if depth < self._cut:
                children = self._branch(nodes, depth)
                batches = children.batches(VALUES_A_BATCH // len(children.cross) ** 2)
                stack += [(depth + 1, batch) for batch in reversed(batches)]
                continue
            for batch in nodes.batches(int(WORK_A_BATCH // self._subtree_work[depth])):
                on_work(len(batch.kept) * self._subtree_work[depth])
                self._try_every_ending(batch)
        return [
            tuple(sorted(f for bit, f in enumerate(self._order) if kept >> bit & 1))
            for kept in self._best_kept.values()
        ]

    def _offer(self, score: float, size: int, kept: int) -> None:
        if score < self._best[size] - IMPROVEMENT:
            self._best[size], self._best_kept[int(size)] = score, int(kept)

    def _prune(self, nodes: Nodes, depth: int) -> Nodes:
        """Those below which a subset may be the best of its size.

        Dropping k more features costs at least the k-th smallest cost of dropping one.
        """
        widths, dfs = self._widths[depth:], self._dfs[depth:]
        rss, costs = _fit_all(nodes.cross)
        if widths.max() > 1:
            costs = np.maximum.reduceat(costs, np.cumsum(widths) - widths, axis=1)
        costs.sort(axis=1)
        staying = np.arange(len(widths) + 1)[::-1]
        fewest_terms = np.r_[0, np.cumsum(np.sort(dfs))][staying]
        bounds = self._criterion(np.column_stack([rss, rss[:, None] + costs]), nodes.df[:, None] + fewest_terms)
        return nodes.take((bounds < self._best[nodes.size[:, None] + staying] - IMPROVEMENT).any(axis=1))

    def _branch(self, nodes: Nodes, depth: int) -> Nodes:
        """Each node with the next feature kept, then with it dropped, as far as that is allowed."""
        kept, size, df, needs = nodes.kept, nodes.size, nodes.df, self._needs[depth]
        children = Nodes(
            _split(nodes.cross, self._widths[depth]),
            np.concatenate([kept | 1 << depth, kept]),
            np.concatenate([size + 1, size]),
            np.concatenate([df + self._dfs[depth], df]),
        )
        allowed = np.concatenate([kept & needs == needs, np.full(len(kept), not self._forced >> depth & 1)])
        return children if allowed.all() else children.take(allowed)

    def _try_every_ending(self, nodes: Nodes) -> None:
        """A subset that is not allowed gets an infinite RSS."""
        cross, kept, endings = nodes.cross, nodes.kept, self._endings
        for depth in range(self._cut, len(self._order)):
            count, cross = cross.shape[2], _split(cross, self._widths[depth])
            if self._forced >> depth & 1:
                cross[-1, -1, count:] = np.inf
            if needs := self._needs[depth]:
                cross[-1, -1, :count][kept & needs != needs] = np.inf
            if any(self._needs[depth + 1 :]):
                kept = np.concatenate([kept | 1 << depth, kept])
        rss = cross.reshape(-1, len(nodes.kept)).take(endings.places, axis=0)
        least = np.array([rss[group].min(axis=0) for group in endings.groups])
        scores = self._scores(least, nodes.df + endings.df, nodes.kept | endings.first)
        sizes = nodes.size + endings.size
        for group, node in zip(*np.nonzero(scores < self._best[sizes] - IMPROVEMENT), strict=True):
            members = endings.groups[group]
            ending = endings.kept[members][rss[members, node].argmin()]
            self._offer(scores[group, node], sizes[group, node], nodes.kept[node] | ending)


def _strongest_first(features: Features, known: list[tuple[int, ...]]) -> list[int]:
    """In the order in which the known subsets take them up, but never before a margin."""
    by_strength = [*features.forced, *(f for subset in known for f in subset), *range(len(features.terms))]

    def after_margins(feature: int) -> list[int]:
        return [*(f for margin in features.margins[feature] for f in after_margins(margin)), feature]

    return list(dict.fromkeys(f for feature in dict.fromkeys(by_strength) for f in after_margins(feature)))


def _work_by_depth(widths: np.ndarray, needs: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """For a node at each depth: the work to bound and branch it, and to try every subset below it."""
    undecided = np.cumsum(widths[::-1])[::-1].astype(float)
    splits = 3 * widths * undecided**2 + widths * undecided + 4 * np.count_nonzero([needs], axis=0)
    subtrees, below = np.empty(len(widths)), 4.0
    for depth in reversed(range(len(widths))):
        subtrees[depth] = below = splits[depth] + 2 * below
    return 3000 + 100 * undecided**2 + undecided**3 / 2 + splits, subtrees


def _fit_all(cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's RSS, and what dropping each undecided term alone would add to it: (nodes,) and (nodes, terms).

    Updating the parent's inverse would be quicker, but loses every digit when terms are collinear.
    """
    cross = cross.transpose(2, 0, 1)
    gram, xy = cross[:, :-1, :-1], cross[:, :-1, -1:]
    solved = np.linalg.solve(gram, np.concatenate([np.broadcast_to(np.eye(xy.shape[1]), gram.shape), xy], axis=2))
    weights = solved[:, :, -1]
    return cross[:, -1, -1] - np.vecdot(weights, xy[:, :, 0]), weights**2 / np.diagonal(solved, axis1=1, axis2=2)


def _split(cross: np.ndarray, width: int) -> np.ndarray:
    """The cross-products of twice the nodes: with the first `width` terms eliminated, then with them left out."""
    rest, count = len(cross) - width, cross.shape[2]
    both = np.empty((rest, rest, 2 * count))
    both[..., count:] = cross[width:, width:]
    for term in range(width):
        column = cross[0, 1:]
        ratios = column / np.maximum(cross[0, 0], RIDGE)
        explained = np.multiply(ratios[:, None], column, out=both[..., :count] if term == width - 1 else None)
        cross = np.subtract(cross[1:, 1:], explained, out=explained)
    return both

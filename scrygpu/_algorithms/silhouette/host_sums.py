"""Sums distances by cluster on the CPU, in float64, measuring each pair once."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from scrygpu._algorithms.neighbors.host_scan import MEASURING_COST
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import Products
from scrygpu._algorithms.silhouette.clusters import Clusters
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

_SIDE = 512
_TILES_AT_ONCE = 512
# The proven relative error of a squared distance from products.
_TOLERANCE = 1e-8
# Up to this many differences, measuring them costs less than preparing products.
_MEASURE_ALL = 2**18
# Up to this many features, a second copy of the rows saves passes over each tile.
_NARROW = 192
# A square root and the passes around it take as long as this many features of a product.
_ROOT = 40

Rows = slice | HostArray


class Block(NamedTuple):
    """Consecutive sorted rows: whole clusters, or else a part of one."""

    rows: slice
    first: int
    """Its first cluster."""
    members: Any
    """A sparse matrix of ones, clusters by rows, if it has several clusters."""


def host_cost(metric: Metric, rows: int, width: int) -> Cost:
    depth = width + _ROOT if metric.p == 2 else width * MEASURING_COST / 4
    return Cost(rows * rows * depth, 8 * rows * width).on_cpu(8)


def means_on_host(clusters: Clusters, rows: HostArray | None = None) -> tuple[HostArray, HostArray]:
    """Return the mean distances to the own and the nearest other cluster, of all or some rows."""
    blocks, sums = list(_blocks(clusters)), _Sums(clusters)
    if rows is None:
        # In this order every row meets the blocks from first to last, whichever side it is on.
        sums.add((a.rows, a, b) for i, a in enumerate(blocks) for b in blocks[i:])
    else:
        sums.add((rows[part], None, b) for part in spans(len(rows), _SIDE) for b in blocks)
    picked = slice(None) if rows is None else rows
    return clusters.mean_within(sums.own[picked], picked), sums.nearest[picked]


def _blocks(clusters: Clusters) -> Iterator[Block]:
    ends, start, first = clusters.ends, 0, 0
    while first < len(ends):
        stop = max(first + 1, int(np.searchsorted(ends, start + _SIDE, "right")))
        size = int(ends[stop - 1]) - start
        if stop > first + 1:
            edges = np.concatenate([[0], ends[first:stop] - start])
            members = csr_array((np.ones(size), np.arange(size), edges))
            yield Block(slice(start, start + size), first, members)
        else:
            parts = ceil_div(size, _SIDE)
            for low, high in pairwise(start + size * i // parts for i in range(parts + 1)):
                yield Block(slice(low, high), first, None)
        start, first = start + size, stop


class _Sums:
    """Holds three numbers for each row, however many clusters there are."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters, values = clusters, clusters.values
        self.own, self.nearest = np.zeros(len(values)), np.full(len(values), np.inf)
        self._unfinished = np.zeros(len(values))
        self._products: Products | None = None
        self._right: HostArray | None = None
        if clusters.metric.p == 2 and len(values) * values.size > _MEASURE_ALL:
            self._products = Products(clusters.metric, values, values, _TOLERANCE)
            self._operand = own = self._products.operand(values)
            if values.shape[1] <= _NARROW:
                self._right = np.hstack([own.coordinates, own.marks, own.terms])

    def add(self, tiles: Iterable[tuple[Rows, Block | None, Block]]) -> None:
        """Take in tiles of (rows, their block if it is to be summed too, the other block).

        Threads only summarise them. The sums are added in order, whatever the number of threads.
        """
        waiting = iter(tiles)
        while batch := list(islice(waiting, _TILES_AT_ONCE)):
            for summaries in parallel_map(self._summarise, batch):
                for summary in summaries:
                    self._fold(*summary)

    def _summarise(self, tile: tuple[Rows, Block | None, Block]) -> list[tuple[Any, ...]]:
        rows, own, other = tile
        distances = self._distances(rows, other.rows, on_diagonal=own is other)
        sides: list[tuple[slice | HostArray, Block, HostArray]]
        sides = [] if own is None else [(other.rows, own, distances)]
        if own is not other:
            sides.append((rows, other, distances.T))
        return [(rows, block, *self._reduced(rows, block, side)) for rows, block, side in sides]

    def _distances(self, down: Rows, across: slice, *, on_diagonal: bool) -> HostArray:
        metric, values = self.clusters.metric, self.clusters.values
        if self._products is None:
            return metric.between_all(values[down], values[across])
        a, b = self._operand[down], self._operand[across]  # type: ignore[index]
        if self._right is None:
            squares = self._products.sums(a, a if on_diagonal else b)
        else:
            squares = np.hstack([-2 * a.coordinates, a.terms, a.marks]) @ self._right[across].T
        if on_diagonal:
            np.fill_diagonal(squares, np.inf)
        distances = self._products.distances(
            squares, a, b, lambda i, j: metric.between_pairs(values[down], i, values[across], j)
        )
        if on_diagonal:
            np.fill_diagonal(distances, 0)
        return distances

    def _reduced(self, rows: Rows, block: Block, distances: HostArray) -> tuple[HostArray, Any]:
        """Sum (block, rows) distances. Several clusters give the own sums and the least means."""
        if block.members is None:
            return np.ones(len(distances)) @ distances, None
        sums, own = block.members @ distances, np.zeros(distances.shape[1])
        places = self.clusters.labels[rows] - block.first
        inside = np.flatnonzero((places >= 0) & (places < len(sums)))
        own[inside] = sums[places[inside], inside]
        sums[places[inside], inside] = np.inf
        sums /= self.clusters.sizes[block.first : block.first + len(sums), None]
        return own, sums.min(axis=0)

    def _fold(self, rows: Rows, block: Block, sums: HostArray, means: HostArray | None) -> None:
        if means is None:
            self._unfinished[rows] += sums
            if block.rows.stop < self.clusters.ends[block.first]:
                return
            total, is_own = self._unfinished[rows], self.clusters.labels[rows] == block.first
            sums = np.where(is_own, total, 0)
            means = np.where(is_own, np.inf, total / self.clusters.sizes[block.first])
            self._unfinished[rows] = 0
        self.own[rows] += sums
        self.nearest[rows] = np.minimum(self.nearest[rows], means)

"""DBSCAN where rows have many neighbours: a byte for each pair of a block, and no list of pairs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.density.cores import Cores, Forest, Listing
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.ranking import true_counts, unravel
from scrygpu._algorithms.neighbors.table_search import masks_within
from scrygpu._algorithms.neighbors.tables import Table
from scrygpu._algorithms.neighbors.trees import TreeSearch
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_MASK_BYTES = 2**22
_NEARBY_ROWS = 128
_MARGIN = 1 + 1e-9
# One link for each row usually joins all that a block can. After this many rounds, all are taken.
_ROUNDS = 4
_UNJUDGED, _CORE, _NOT_CORE = range(3)


class Block(NamedTuple):
    """Which of ``columns`` are neighbours of each of ``rows``. No other row is."""

    rows: HostArray
    columns: HostArray
    mask: HostArray


def blocks_of_table(table: Table, X: HostArray, radius: float) -> Iterator[Block]:
    numbers = np.arange(len(X))

    def measure(part: slice) -> Block:
        queries = table.metric.embed(X[part], as_queries=True)
        return Block(numbers[part], numbers, _mask(table, queries, radius))

    size = min(table.most_queries, max(32, min(len(X) // 16, _MASK_BYTES // len(X))))
    parts = list(spans(len(X), size))
    for batch in spans(len(parts), 2 * thread_count()):
        yield from parallel_map(measure, parts[batch])


def blocks_of_tree(
    search: TreeSearch, metric: Metric, X: HostArray, radius: float
) -> Iterator[Block]:
    """Measure from the rows of each small node to all that are within reach of its box."""
    X, (_, order, nodes, _) = np.asarray(X, np.float64), search.tree.get_arrays()
    level = min(((len(X) - 1) // _NEARBY_ROWS).bit_length(), len(nodes).bit_length() - 1)
    origin, drift = np.zeros((1, X.shape[1])), 1e-12 * np.ptp(X, axis=0).sum()
    for node in nodes[2**level - 1 : 2 ** (level + 1) - 1]:
        members = order[node["idx_start"] : node["idx_end"]]
        for part in spans(len(members), _NEARBY_ROWS):
            own = X.take(members[part], 0)
            low, high = own.min(axis=0), own.max(axis=0)
            centre = (low + (high - low) / 2)[None]
            reach = (metric.between_all(centre, own).max() + radius) * _MARGIN + drift
            columns = search.tree.query_radius(centre, reach)[0]
            others = X.take(columns, 0)
            near = (
                metric.between_all(origin, others - others.clip(low, high))[0] <= radius * _MARGIN
            )
            table = Table(metric, others.compress(near, 0))
            yield Block(members[part], columns[near], _mask(table, own, radius))


def _mask(table: Table, queries: HostArray, radius: float) -> HostArray:
    masks = [inside for _, _, inside in masks_within(table, queries, radius)]
    return masks[0] if len(masks) == 1 else np.hstack(masks)


def label_blocks(
    blocks: Iterable[Block],
    cores: Cores,
    listed: Listing | None = None,
) -> tuple[HostArray, HostArray]:
    """Return the labels and the cores' numbers. ``listed`` gives a tree's own lists.

    Each pair comes up twice, and by the second time both of its rows have been judged.
    """
    count = len(cores.unpaired)
    forest, states = Forest(count), np.zeros(count, np.int8)
    borders, waiting = [np.empty(0, np.intp)], 0
    for block in blocks:
        (rows, columns, mask), is_core = block, _judge(block, cores, listed)
        states[rows] = np.where(is_core, _CORE, _NOT_CORE)
        judged, from_cores = states.take(columns), mask if is_core.all() else mask[is_core]
        to_cores = judged == _CORE
        _join_cores(forest, rows[is_core], columns, from_cores & to_cores)
        i, j = unravel(np.flatnonzero(mask[~is_core] & to_cores), len(columns))
        borders.append(_distinct(rows[~is_core][i] * count + forest.roots(columns[j])))
        outer = np.flatnonzero(judged == _NOT_CORE)
        i, j = unravel(np.flatnonzero(from_cores.T[outer]), max(1, len(from_cores)))
        borders.append(_distinct(columns[outer][i] * count + forest.roots(rows[is_core])[j]))
        waiting += len(borders[-1]) + len(borders[-2])
        if waiting > count + len(borders[0]):
            i, j = np.divmod(np.concatenate(borders), count)
            borders, waiting = [np.unique(i * count + forest.roots(j))], 0
    return forest.labels(states == _CORE, *np.divmod(np.concatenate(borders), count))


def _judge(block: Block, cores: Cores, listed: Listing | None) -> HostArray:
    rows, columns, mask = block
    return cores.among(
        rows,
        true_counts(mask),
        lambda weights: np.einsum("ij,j->i", mask, weights[columns]),
        lambda own: listed(rows[own]) if listed else (columns[row] for row in mask[own]),
    )


def _distinct(keys: HostArray) -> HostArray:
    """Drop repeats that stand side by side. A row's neighbours are mostly of one cluster."""
    return np.asarray(keys[np.r_[True, keys[1:] != keys[:-1]]]) if len(keys) else keys


def _join_cores(forest: Forest, rows: HostArray, columns: HostArray, links: HostArray) -> None:
    for _ in range(_ROUNDS):
        linked = links.any(axis=1)
        if not linked.all():
            rows, links = rows[linked], links[linked]
        if not len(rows):
            return
        forest.join(rows, columns[links.argmax(axis=1)])
        links &= forest.roots(columns) != forest.roots(rows)[:, None]
    i, j = unravel(np.flatnonzero(links), len(columns))
    forest.join(rows[i], columns[j])

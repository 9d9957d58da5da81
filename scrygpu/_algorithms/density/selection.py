"""Condenses a single-linkage tree, selects its clusters and labels the rows, in linear time.

A *density* is one over a distance. Clusters are numbered breadth-first from the root, 0, so each
comes after its parent, and siblings are neighbours.
"""

from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.density import loops
from scrygpu._runtime.program import HostArray

NOISE = -1


class Selection(NamedTuple):
    min_cluster_size: int
    max_cluster_size: int | None
    takes_leaves: bool
    """If not, the clusters with the greatest excess of mass are taken."""
    allows_root: bool
    epsilon: float


class _Clusters(NamedTuple):
    parents: list[int]
    sizes: list[int]
    stabilities: list[float]
    births: HostArray
    """The distance at which each splits from its parent."""


def label_rows(
    children: HostArray, distances: HostArray, sizes: HostArray, rule: Selection
) -> tuple[HostArray, HostArray]:
    """Return the labels and the probabilities, given each merge's two nodes, distance and size."""
    rows, nodes = len(children) + 1, 2 * len(children) + 1
    sizes = np.concatenate([np.ones(rows, np.intp), sizes])
    with np.errstate(divide="ignore", over="ignore"):
        densities = 1 / distances
    homes, exits = np.empty(nodes, np.intp), np.full(nodes, -1.0)
    tops, stabilities = np.empty(rows, np.intp), np.zeros(rows)
    least = min(rule.min_cluster_size, rows + 1)
    count = loops.condense(children, sizes, densities, least, homes, exits, tops, stabilities)

    merges = np.zeros(nodes, np.intp)
    merges[children] = np.arange(rows - 1)[:, None]
    splits = merges[tops[:count]]
    parents, homes, exits = homes[rows + splits], homes[:rows], exits[:rows]
    deaths = np.zeros(count)
    np.maximum.at(deaths, homes, exits)
    np.maximum.at(deaths, parents[1:], densities[splits[1:]])
    sizes = sizes[tops[:count]]
    sizes[0] = sizes[1:3].sum()  # scikit-learn counts the root's rows where it splits
    with np.errstate(divide="ignore", over="ignore"):
        births = 1 / densities[splits]
    tree = _Clusters(parents.tolist(), sizes.tolist(), stabilities[:count].tolist(), births)

    chosen = _leaves(tree) if rule.takes_leaves else _most_stable(tree, rule)
    if rule.epsilon:
        chosen = _merged_below_epsilon(tree, chosen, rule)
    owners = _nearest_chosen(tree, chosen)[homes]
    if chosen[0]:
        # The root holds every row, so only its densest count.
        threshold = 1 / rule.epsilon if rule.epsilon else deaths[0]
        owners[(owners == 0) & ((exits < threshold) | (sum(chosen) > 1))] = NOISE
    labels = np.where(owners == NOISE, NOISE, np.cumsum(chosen)[owners] - 1)
    peaks = deaths[owners]
    with np.errstate(invalid="ignore", under="ignore"):
        shares = np.where((peaks == 0) | np.isinf(exits), 1, np.minimum(exits, peaks) / peaks)
    return labels, np.where(owners == NOISE, 0, shares)


def _leaves(tree: _Clusters) -> list[bool]:
    parents = {0, *tree.parents[1:]}
    return [cluster not in parents for cluster in range(len(tree.parents))]


def _most_stable(tree: _Clusters, rule: Selection) -> list[bool]:
    """Choose each cluster that is as stable as the best below it, unless one above it is."""
    count, most = len(tree.parents), rule.max_cluster_size or np.inf
    wins, below = [False] * count, [0.0] * count
    for cluster in reversed(range(0 if rule.allows_root else 1, count)):
        own = tree.stabilities[cluster]
        wins[cluster] = not (below[cluster] > own or tree.sizes[cluster] > most)
        below[tree.parents[cluster]] += own if wins[cluster] else below[cluster]
    is_covered = _nearest_chosen(tree, wins)[tree.parents] != NOISE
    is_covered[0] = False
    return list((np.array(wins) & ~is_covered).tolist())


def _merged_below_epsilon(tree: _Clusters, chosen: list[bool], rule: Selection) -> list[bool]:
    """Replace each cluster that splits off within epsilon by its first ancestor that does not."""
    births, count = tree.births.tolist(), len(chosen)
    ancestors, merged = [0] * count, [chosen[0]] + [False] * (count - 1)
    for cluster in range(1, count):
        parent = tree.parents[cluster]
        if parent == 0:
            ancestors[cluster] = 0 if rule.allows_root else cluster
        else:
            ancestors[cluster] = parent if births[parent] > rule.epsilon else ancestors[parent]
        if chosen[cluster]:
            merged[ancestors[cluster] if births[cluster] < rule.epsilon else cluster] = True
    return merged


def _nearest_chosen(tree: _Clusters, chosen: list[bool]) -> HostArray:
    """Return for each cluster the first chosen one on its way up to the root, or ``NOISE``."""
    owners = [NOISE] * len(chosen)
    for cluster, parent in enumerate(tree.parents):
        owners[cluster] = cluster if chosen[cluster] else owners[parent]
    return np.array(owners)

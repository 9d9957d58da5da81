"""Groups equal rows, so that a search visits each only once."""

from typing import Any

import numpy as np

from scrygpu._algorithms.neighbors.ranking import Neighbours, runs
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

_PIECE = 2**16
_ENTRIES = 2**18


class Copies:
    """The groups of equal rows, in the order of their first rows."""

    def __init__(self, rows: Any) -> None:
        originals = originals_of(rows)
        self.firsts = np.flatnonzero(originals == np.arange(len(rows)))
        self._members = np.argsort(originals, kind="stable")
        self._sizes = np.bincount(originals)[self.firsts]
        self._starts = np.cumsum(self._sizes) - self._sizes

    def expand(self, groups: Neighbours, out: Neighbours) -> None:
        """Fill ``out`` with the nearest rows, given as many of the nearest groups, or all."""
        (count, width), k, rows = groups.rows.shape, out.rows.shape[1], len(self._members)
        sizes, distances = self._sizes[groups.rows], groups.distances
        rises = np.ones(sizes.shape, bool)
        rises[:, 1:] = distances[:, 1:] != distances[:, :-1]
        # Groups at one distance share a rank, and their rows take turns by number.
        ranks = np.maximum.accumulate(np.arange(width) * rises, axis=1)
        nearer = np.take_along_axis(np.cumsum(sizes, axis=1) - sizes, ranks, 1)
        taken = np.clip(k - nearer - (np.arange(width) - ranks), 0, sizes)
        totals = taken.sum(axis=1)
        ranks += width * np.arange(count)[:, None]
        for part in spans(count, max(1, _ENTRIES // totals.max())):
            lengths = taken[part].ravel()
            keys = self._members[runs(self._starts[groups.rows[part]].ravel(), lengths)]
            keys += np.repeat(ranks[part].ravel() * rows, lengths)
            keys.sort()
            firsts = np.cumsum(totals[part]) - totals[part]
            places, out.rows[part] = np.divmod(keys[firsts[:, None] + np.arange(k)], rows)
            out.distances[part] = distances.take(places)


def originals_of(rows: Any) -> HostArray:
    """Return for each row the first that equals it, or itself if their hashes mislead."""
    (count, width), hashes = rows.shape, np.empty(len(rows))
    weights = np.sin(np.arange(1.0, width + 1) ** 2)
    parts = list(spans(count, max(1, _PIECE // width)))
    with np.errstate(all="ignore"):
        for part in parts:
            hashes[part] = np.einsum("ij,j->i", np.asarray(rows[part], np.float64), weights)
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    originals: HostArray = firsts[groups]
    for part in parts:
        own = part.start + np.flatnonzero(originals[part] != np.arange(part.start, part.stop))
        own = own[(rows[own] != rows[originals[own]]).any(axis=1)]
        originals[own] = own
    return originals

"""Which rows are DBSCAN's cores, and which of them are connected."""

from collections.abc import Callable, Iterable

import numpy as np

from scrygpu._runtime.program import HostArray

Listing = Callable[[HostArray], Iterable[HostArray]]
"""Gives the neighbours of some rows, in the order in which the search finds them."""


class Cores:
    """Judges rows by their neighbours' number or weight.

    ``unpaired`` marks the rows that are not paired with themselves, but count for themselves all
    the same.
    """

    def __init__(self, weights: HostArray | None, min_samples: int, unpaired: HostArray) -> None:
        self.weights, self.min_samples, self.unpaired = weights, min_samples, unpaired
        self.adds_exactly = weights is None or np.array_equal(weights, np.round(weights))
        if weights is not None:
            self._wide = weights.astype(np.float64)
            self._sizes = np.abs(self._wide) if (weights < 0).any() else None

    def among(
        self,
        rows: slice | HostArray,
        counts: HostArray,
        total: Callable[[HostArray], HostArray],
        listed: Listing,
    ) -> HostArray:
        """Return which of ``rows`` are cores.

        ``total`` adds up a value over each one's neighbours. ``listed`` takes places in ``rows``.
        """
        weights, least = self.weights, self.min_samples
        if weights is None:
            return np.asarray(counts + self.unpaired[rows] >= least)
        mass = total(self._wide).astype(np.float64, copy=False)
        if not self.adds_exactly:
            # Add again by scikit-learn's `np.sum` where rounding decides: ten times 0.1 makes 1.
            sizes = mass if self._sizes is None else total(self._sizes)
            error = counts * sizes * np.finfo(weights.dtype).eps
            if len(close := np.flatnonzero(np.abs(mass - least) <= error)):
                mass[close] = [weights[own].sum() for own in listed(close)]
        return np.asarray(mass + self.unpaired[rows] * weights[rows] >= least)


class Forest:
    """Connected rows, each under the lowest of its component."""

    def __init__(self, count: int) -> None:
        self._parents: HostArray = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)

    def roots(self, rows: HostArray) -> HostArray:
        parents = self._parents
        roots = parents.take(rows)
        while ((further := parents.take(roots)) != roots).any():
            parents[rows] = roots = further
        return roots

    def join(self, i: HostArray, j: HostArray) -> None:
        """Connect each pair, by hooking roots under their lowest neighbours."""
        parents = self._parents
        i, j = self.roots(i), self.roots(j)
        while len(apart := np.flatnonzero(i != j)):
            i, j = i.take(apart), j.take(apart)
            higher = np.maximum(i, j)
            np.minimum.at(parents, higher, np.minimum(i, j))
            # Every hooked row jumps at once, so that each step halves the chains.
            self.roots(higher if len(higher) < len(parents) else np.arange(len(parents)))
            i, j = parents.take(i), parents.take(j)

    def labels(
        self, is_core: HostArray, borders: HostArray, reaching: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Return the labels and the cores' numbers, given border rows and cores that reach them.

        The numbering is scikit-learn's: clusters go in the order of their first core, and a border
        row joins the first cluster that reaches it.
        """
        count = len(is_core)
        firsts = self.roots(np.arange(count))
        numbers = np.cumsum(is_core & (firsts == np.arange(count))) - 1
        labels = np.where(is_core, numbers[firsts], count)
        np.minimum.at(labels, borders, labels[reaching])
        labels[labels == count] = -1
        return labels, np.flatnonzero(is_core)

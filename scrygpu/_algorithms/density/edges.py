"""The graph that HDBSCAN spans: every pair of rows, weighted by its mutual reachability."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scrygpu._runtime.program import HostArray

HEAVIEST = float(np.finfo(np.float64).max)
"""Stands for a distance that overflows, so that infinity can mean that there is no edge."""


@dataclass(frozen=True)
class Edges:
    a: HostArray
    b: HostArray
    weights: HostArray

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: HostArray) -> Self:
        return type(self)(self.a[which], self.b[which], self.weights[which])

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*((x.a, x.b, x.weights) for x in parts), strict=True)))


class Reachability(NamedTuple):
    """An edge weighs the most of its ends' core distances and its length over ``alpha``."""

    cores: HostArray
    alpha: float

    def scaled(self, distances: HostArray) -> HostArray:
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.minimum(distances / self.alpha, HEAVIEST))

    def edges(self, a: HostArray, b: HostArray, distances: HostArray) -> Edges:
        cores = np.maximum(self.cores[a], self.cores[b])
        return Edges(a, b, np.maximum(cores, self.scaled(distances)))


class Found(NamedTuple):
    """What a search for edges to other components found."""

    edges: Edges
    """At most one for each query, with exact weights."""
    floors: HostArray
    """For each query, a weight that none of its other such edges is below, if it is unlisted."""

"""What HDBSCAN's searches cost, and whether a tree serves. Importing this loads no Numba."""

import math

from scrygpu._algorithms.neighbors.index import Index
from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._runtime import jit
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import HostArray

TREE_DIMENSIONS = 8
"""Up to here a tree visits so few rows that no scan of them all can compete."""

# The neighbours take one scan of all pairs, and the rounds from a tenth of one to about three.
_SCANS, _ROUNDS = 2, 8
_SECONDS_PER_LISTED = 2e-7


def list_length(rows: int, min_samples: int, *, by_tree: bool) -> int:
    """Return how many neighbours to list. Those past the core distance spare rows a scan."""
    return min(rows, min_samples + (3 if by_tree else 11))


def has_moderate_range(X: HostArray, metric: Metric) -> bool:
    """Whether no sum of powers of the differences can overflow or vanish."""
    largest = max(float(X.max()), -float(X.min()))
    return largest < 1 / metric.least and not metric.may_vanish(X)


def tree_pays(X: HostArray, metric: Metric, min_samples: int) -> bool:
    """Whether a k-d tree serves, and is quicker than the CPU's scans even on rows that fill space.

    The two can break ties differently, so the number of cores has no say.
    """
    rows, width = X.shape
    scanned = rows * (0.3 if metric.p == 2 else 1.0) / (1 + width / 8 * (metric.p == 2))
    is_quicker = width <= TREE_DIMENSIONS or _visited(math.inf, width, min_samples) < scanned
    return is_quicker and not metric.squared and has_moderate_range(X, metric)


def costs(X: HostArray, metric: Metric, min_samples: int, *, by_tree: bool) -> tuple[Cost, Cost]:
    """Return a fit's cost on a GPU, and on the CPU, where ``by_tree`` applies."""
    (rows, width), length = X.shape, list_length(len(X), min_samples, by_tree=False)
    on_gpu, on_cpu = (cost * _SCANS for cost in Index(X, metric).costs(rows, length))
    shared = Cost(host_seconds=jit.LOAD_SECONDS + rows * length * _SECONDS_PER_LISTED)
    measuring = Cost(host_seconds=rows * length * width * 1e-9)
    if by_tree:
        on_cpu = Cost(host_seconds=rows * _visited(rows, width, min_samples) * (width + 4) * 1e-9)
    else:
        on_cpu += measuring
    return on_gpu + measuring + shared + Cost(readbacks=_ROUNDS), on_cpu + shared


def seconds_for_all_pairs(X: HostArray, *, stored: bool) -> float:
    """Estimate, on the low side, Prim's method on pairs that are measured in turn or ``stored``."""
    rows, width = X.shape
    return float(rows**2 * (12 + 0.02 * width if stored else 2.5 + 0.6 * width) / 1e9)


def _visited(rows: float, width: int, min_samples: int) -> float:
    return min(rows, (40 + 4 * min_samples) * 1.6 ** min(width, 64))

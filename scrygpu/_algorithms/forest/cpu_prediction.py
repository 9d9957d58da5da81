"""A forest's predictions on the host's threads, to the bits of scikit-learn's on one thread.

The trees are read in place on every call, so nothing can go stale when a user edits them.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._algorithms.forest.problem import NODE_LAYOUTS, Tree
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.host import parallel_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

# A chunk of rows and of their sums stays in the cache while all the trees pass over it.
_CHUNK_BYTES, _FEWEST_ROWS = 2**22, 256
# Steps between two looks for Ctrl-C, and the fewest that repay a thread.
_MOST_STEPS, _THREAD_STEPS = 2**26, 2**19
_MALFORMED = "the forest's trees do not fit each other or the rows; fit it again"


def is_loaded() -> bool:
    """Whether a prediction would find its compiled loop in memory."""
    return f"{__package__}.walk_loops" in sys.modules


def sum_values(trees: Sequence[Tree], X: HostArray, threads: int = 1) -> HostArray:
    """Return (rows, outputs, classes or 1): the sums of each row's leaves, in the trees' order."""
    table = _addresses(trees, X)
    sums = np.zeros((len(X), *trees[0].values.shape[1:]))
    for nodes, values, _ in trees:
        is_usable = values.dtype == np.float64 and values.flags.c_contiguous
        if not is_usable or values.shape != (len(nodes), *sums.shape[1:]):
            raise Unsupported(_MALFORMED)
    table[:, 2] = [tree.values.ctypes.data for tree in trees]
    _walk(trees, table, X, sums, threads)
    return sums


def find_leaves(trees: Sequence[Tree], X: HostArray, threads: int = 1) -> HostArray:
    """Return (rows, trees): the number of each row's leaf in each tree."""
    leaves = np.empty((len(X), len(trees)), np.int64)
    _walk(trees, _addresses(trees, X), X, leaves, threads)
    return leaves


def _addresses(trees: Sequence[Tree], X: HostArray) -> HostArray:
    """Return the table that the loop takes, without the values' addresses."""
    if X.dtype != np.float32 or not len(trees) or trees[0].nodes.dtype not in NODE_LAYOUTS:
        raise Unsupported(_MALFORMED)
    for nodes, _, _ in trees:
        if not len(nodes) or nodes.dtype != trees[0].nodes.dtype or not nodes.flags.c_contiguous:
            raise Unsupported(_MALFORMED)
    return np.array([(len(tree.nodes), tree.nodes.ctypes.data, 0) for tree in trees], np.int64)


def _walk(
    trees: Sequence[Tree], table: HostArray, X: HostArray, out: HostArray, threads: int
) -> None:
    from scrygpu._algorithms.forest.walk_loops import walk

    adds_values, width = out.dtype == np.float64, int(np.prod(out.shape[1:]))
    steps = 1 + max(0, *(tree.max_depth for tree in trees)) + adds_values * width // 4
    threads = max(1, min(threads, len(X) * len(trees) * steps // _THREAD_STEPS))
    most = max(_CHUNK_BYTES // (4 * X.shape[1] + 8 * width), _FEWEST_ROWS)
    size = max(1, ceil_div(len(X), threads * max(1, ceil_div(len(X), threads * most))))

    node: Any = trees[0].nodes.dtype
    record = node.itemsize, node.fields["missing_go_to_left"][1]

    def walk_chunk(own: slice) -> None:
        rows = X[own] if X.flags.aligned else X[own].copy()
        for some in until_abandoned(spans(len(trees), max(1, _MOST_STEPS // (size * steps)))):
            target = out[own] if adds_values else out[own, some]
            layout: tuple[int, Any, Any] = rows.ctypes.data, rows.shape, rows.strides
            if not walk(table[some], record, *layout, target.ctypes.data, width, adds_values):
                raise Unsupported(_MALFORMED)

    parallel_map(walk_chunk, spans(len(X), size), threads)

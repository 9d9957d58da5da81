"""Fills a distance matrix on the CPU, a block at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scrygpu._algorithms.neighbors.metric import Metric
from scrygpu._algorithms.neighbors.products import Operand, Products
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray

# The proven relative error, by the size of the output's dtype.
_TOLERANCE = {4: 1e-7, 8: 1e-9}
_BLOCK = 2**18
# With more features than this, the products take longer than all the passes over the result.
_NARROW = 192
_STRIP = 256
# BLAS's own threads serve this many blocks sooner than ours can start.
_FEW_BLOCKS = 4
# Up to this many float64 values may be held beside the result, however small that is.
_HELD = 2**21


def fill_on_host(
    metric: Metric, X: HostArray, Y: HostArray, out: HostArray, *, by_products: bool
) -> None:
    """Fill ``out``. If ``X is Y`` it is symmetric, and its diagonal is the caller's to set."""
    symmetric, features = X is Y, X.shape[1]
    queries = metric.embed(X, as_queries=True, lazily=by_products)
    rows = metric.embed(Y, as_queries=False, lazily=by_products)
    if by_products:
        products = Products(metric, queries, rows, _TOLERANCE[min(out.itemsize, 8)])
        # Under the cosine, a zero vector has one form as a query and another as a row.
        same = symmetric and not (metric.cosine and not X.any(axis=1).all())
        if same and out.dtype == np.float64 and features > _NARROW:
            _fill_by_strips(products, rows, out)
            return
        right = _operands(products, rows, len(queries), out)
        left = right if same else _operands(products, queries, len(rows), out)

    def multiply(down: slice, across: slice) -> HostArray:
        a, on_diagonal = left(down), symmetric and down == across
        b = a if same and on_diagonal else right(across)
        in_place = out.dtype == np.float64 and len(b.error) == len(rows)
        sums = products.sums(a, b, out[down] if in_place else None)
        if on_diagonal:
            if a is not b:
                sums[...] = np.maximum(sums, sums.T)
            np.fill_diagonal(sums, np.inf)

        def measure(i: HostArray, j: HostArray) -> HostArray:
            return metric.between_pairs(queries, i + down.start, rows, j + across.start)

        return products.distances(sums, a, b, measure)

    def fill(block: tuple[slice, slice]) -> None:
        down, across = block
        values = (
            multiply(*block) if by_products else metric.between_all(queries[down], rows[across])
        )
        with np.errstate(over="ignore"):
            out[down, across] = values  # NumPy skips this if they are there already
            if symmetric and down != across:
                out[across, down] = values.T

    side = math.isqrt(_BLOCK) // (1 if by_products else 4)
    if symmetric:
        # Wide rows need larger blocks to repay BLAS's packing. An odd side keeps the columns of a
        # transposed block out of each other's cache sets.
        most = side * 3 // 2 if by_products and features > _NARROW else side
        side = ceil_div(len(X), ceil_div(len(X), most)) | 1
    height = width = side
    if not symmetric:
        longest = max(side, _BLOCK // features)
        height = min(len(queries), longest, side * side // min(len(rows), side))
        width = min(longest, side * side // height)
    blocks = ((d, a) for d in spans(len(queries), height) for a in spans(len(rows), width))
    todo = [(d, a) for d, a in blocks if not symmetric or d.start <= a.start]
    if by_products and len(todo) <= _FEW_BLOCKS:
        for block in todo:
            fill(block)
    else:
        parallel_map(fill, todo)


def _fill_by_strips(products: Products, rows: Any, out: HostArray) -> None:
    """Work out one triangle in place, a strip of rows at a time, and mirror it."""
    own, count, measure = products.operand(rows), len(out), products.metric.between_pairs
    height = ceil_div(count, ceil_div(count, _STRIP))
    for strip in spans(count, height):
        a, later = own[strip], slice(strip.stop, count)
        np.matmul(a.coordinates, a.coordinates.T, out[strip, strip])
        np.matmul(a.coordinates, own.coordinates[later].T, out[strip, later])

    def finish(down: slice) -> None:
        across, size = slice(down.start, count), down.stop - down.start
        sums, a, b = out[down, across], own[down], own[across]
        square, lower = sums[:, :size], np.tri(size, dtype=bool)
        square[lower] = 0  # not all of these were written
        products.complete(sums, a, b)
        square[lower] = np.inf
        products.distances(
            sums, a, b, lambda i, j: measure(rows, i + down.start, rows, j + down.start)
        )
        square[lower] = square.T[lower]
        out[down.stop :, down] = sums[:, size:].T

    parallel_map(finish, spans(count, max(32, _BLOCK // 2 // count)))


def _operands(
    products: Products, values: Any, others: int, out: HostArray
) -> Callable[[slice], Operand]:
    """Return a function that prepares rows: all at once, if several blocks will need each."""
    if values.size <= _HELD // 8 or (others > 512 and values.size <= max(_HELD, out.size)):
        return products.operand(values).__getitem__
    return lambda rows: products.operand(values, rows)

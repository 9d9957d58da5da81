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
# BLAS's own threads serve this many blocks sooner than ours can start.
_FEW_BLOCKS = 4
# Up to this many float64 values may be held beside the result, however small that is.
_HELD = 2**21


def fill_on_host(
    metric: Metric, X: HostArray, Y: HostArray, out: HostArray, *, by_products: bool
) -> None:
    """Fill ``out``. If ``X is Y`` it is symmetric, and its diagonal is the caller's to set."""
    symmetric, features = X is Y, X.shape[1]
    queries, rows = (
        metric.embed(values, as_queries=values_are_queries, lazily=by_products)
        for values, values_are_queries in ((X, True), (Y, False))
    )
    if by_products:
        products = Products(metric, queries, rows, _TOLERANCE[min(out.itemsize, 8)])
        right = _operands(products, rows, len(queries), out)
        # Under the cosine, a zero vector has one form as a query and another as a row.
        same = symmetric and not (metric.cosine and not X.any(axis=1).all())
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
        i, j = products.doubtful(sums, a, b)
        if on_diagonal:
            i, j = np.r_[i, j], np.r_[j, i]
            i, j = np.divmod(np.unique((i * len(sums) + j)[i < j]), len(sums))
            sums[j, i] = 0
        sums[i, j] = 0
        values = metric.from_power_sums(sums, products.scaler.scale)
        values[i, j] = metric.between_pairs(queries, i + down.start, rows, j + across.start)
        if on_diagonal:
            values[j, i] = values[i, j]
        return values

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
        most = side * 3 // 2 if by_products and features > 256 else side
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


def _operands(
    products: Products, values: Any, others: int, out: HostArray
) -> Callable[[slice], Operand]:
    """Return a function that prepares rows: all at once, if several blocks will need each."""
    if values.size <= _HELD // 8 or (others > 512 and values.size <= max(_HELD, out.size)):
        return products.operand(values).__getitem__
    return lambda rows: products.operand(values, rows)

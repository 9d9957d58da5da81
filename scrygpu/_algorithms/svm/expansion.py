"""Weighted sums of a kernel over stored rows, a block of queries at a time."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._algorithms.svm.points import Points, centre_of
from scrygpu._kernels.products.padding import padded_zeros, read_padded, write_padded
from scrygpu._kernels.svm.matrix import LINEAR, ROUNDING, Kernel, kernel_matrix, sum_roundings
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import repeatable_map, until_abandoned
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_HOST_ROWS = 256
_HOST_COLUMNS = 512
_HOST_SUMS = 2**20
_GPU_ROWS = 8192
_GPU_COLUMNS = 4096
_GPU_SUMS = 2**22
_WORTH_THREADS = 2**24


class Expansion(NamedTuple):
    """For each group of ``vectors`` and each row of ``weights``: Σⱼ weights[j] K(x, vectors[j])."""

    kernel: Kernel
    vectors: HostArray
    """For a precomputed kernel, their numbers among its columns."""
    weights: HostArray
    """(outputs, vectors)"""
    edges: HostArray
    """Where each group begins, and the last ends."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of one query's sums."""
        return len(self.edges) - 1, len(self.weights)

    def pieces(self, most: int) -> Iterator[tuple[int, slice]]:
        """Yield each group's number with its vectors, up to ``most`` at a time."""
        for group, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            size = ceil_div(stop - start, ceil_div(stop - start, most) or 1)
            for own in spans(stop - start, size or 1):
                yield group, slice(start + own.start, start + own.stop)

    def totals(self, values: HostArray) -> HostArray:
        """Sum an array of the weights' shape within each group, into :attr:`shape`."""
        return np.stack([values[:, a:b].sum(axis=1) for a, b in pairwise(self.edges)])


Finish = Callable[[slice, HostArray, HostArray], None]
"""Takes some queries' places, their sums, and for each the most that a unit weight adds to a sum's
error. Several threads may call it at once."""


def on_host(model: Expansion, X: HostArray, finish: Finish, dtype: DTypeLike = np.float64) -> None:
    """Compute the sums with BLAS. In float32 only the kernel is rounded."""
    kernel, pieces = model.kernel, list(model.pieces(_HOST_COLUMNS))
    if kernel.name == "precomputed" or not pieces:
        points = None
    elif kernel.name == "linear":
        _by_primal_weights(model, X, finish)
        return
    else:
        points = Points(kernel, model.vectors, centre_of(kernel, model.vectors), dtype)
    weights = np.ascontiguousarray(model.weights.T)

    @np.errstate(over="ignore", invalid="ignore")
    def serve(rows: slice) -> None:
        x = X[rows]
        sums, errors = np.zeros((len(x), *model.shape)), np.zeros(len(x))
        if points is not None:
            queries = points.like(x)
            left = queries.as_left()
            errors = errors if dtype == np.float64 else queries.host_errors(points)
        for group, own in until_abandoned(pieces):
            block = x[:, model.vectors[own]] if points is None else points.block(left, own)
            sums[:, group] += block.astype(np.float64, copy=False) @ weights[own]
        finish(rows, sums, errors)

    is_small = len(X) * len(model.vectors) * (X.shape[1] + 100) < _WORTH_THREADS
    repeatable_map(serve, _even_spans(len(X), _host_rows(model)), is_small=is_small)


def exact_sums(model: Expansion, X: HostArray) -> HostArray:
    """Return the sums in float64, as (queries, groups, outputs)."""
    out = np.empty((len(X), *model.shape))
    on_host(model, X, lambda rows, sums, _: out.__setitem__(rows, sums))
    return out


def on_gpu(gpu: GpuDevice, model: Expansion, X: HostArray, finish: Finish) -> None:
    """Compute the sums in float32. The vectors stay on the device if they fit."""
    kernel, (groups, outputs) = model.kernel, model.shape
    points = Points(kernel, model.vectors, centre_of(kernel, model.vectors), np.float32)
    points.check_range()
    # Weights of any size become ones of at most 1.
    scale = np.abs(model.weights).max(axis=1, initial=1e-300)
    weights = model.weights / scale[:, None]
    constant = model.totals(model.weights) if kernel.name == "rbf" else 0.0
    blocks = largest_that_fits(lambda size: _GpuBlocks(gpu, model, len(X), size), _GPU_ROWS, 16)
    for rows in spans(len(X), blocks.rows):
        queries = points.like(X[rows])
        queries.check_range()
        sums = np.zeros((len(queries), groups, outputs))
        for (group, _), found in zip(
            blocks.pieces, blocks.sums(queries, points, weights), strict=True
        ):
            sums[:, group] += found
        errors, magnitudes = queries.gpu_bounds(points)
        summing = sum_roundings(blocks.columns) * ROUNDING * magnitudes
        finish(rows, sums * scale + constant, errors + summing)


class _GpuBlocks:
    """Room for ``size`` queries. At the largest size it holds all the vectors, and else a piece."""

    def __init__(self, gpu: GpuDevice, model: Expansion, queries: int, size: int) -> None:
        self._gpu, self._kernel, self._is_resident = gpu, model.kernel, size == _GPU_ROWS
        width, outputs = model.vectors.shape[1], len(model.weights)
        self.pieces = list(model.pieces(min(size, _GPU_COLUMNS)))
        lengths = [own.stop - own.start for _, own in self.pieces]
        self.columns = max(lengths)
        self.rows = min(size, queries, max(1, _GPU_SUMS // (len(lengths) * outputs)))
        self._queries = padded_zeros(gpu, (self.rows, width))
        self._block = padded_zeros(gpu, (self.rows, self.columns))
        self._sums = padded_zeros(gpu, (len(lengths), self.rows, outputs))
        self._rooms = [
            (padded_zeros(gpu, (length, width)), padded_zeros(gpu, (outputs, length)))
            for length in (lengths if self._is_resident else [self.columns])
        ]
        self._is_uploaded = False

    def sums(self, queries: Points, points: Points, weights: HostArray) -> HostArray:
        """Return each piece's sums, with one readback."""
        gpu, count = self._gpu, len(queries)
        x = queries.put(gpu, room=self._queries)
        for number, (_, own) in enumerate(self.pieces):
            length = own.stop - own.start
            vectors, factors = self._rooms[number if self._is_resident else 0]
            if not self._is_uploaded:
                points.put(gpu, own, room=vectors)
                _write_columns(gpu, factors, weights[:, own])
            program, block = Program(gpu), self._block[:count, :length]
            kernel_matrix(program, self._kernel, x, vectors[:length], block, less_one=True)
            # This product's sums are shallower than matmul's, and so have a tighter bound.
            kernel_matrix(program, LINEAR, block, factors[:, :length], self._sums[number, :count])
            program.run()
        self._is_uploaded = self._is_resident
        return read_padded(gpu, self._sums)[0][:, :count]


def _write_columns(gpu: GpuDevice, target: Tensor, values: HostArray) -> None:
    write_padded(gpu, target, np.pad(values, ((0, 0), (0, target.shape[1] - values.shape[1]))))


@np.errstate(over="ignore", invalid="ignore")
def _by_primal_weights(model: Expansion, X: HostArray, finish: Finish) -> None:
    """A linear kernel's vectors add up to one for each sum."""
    primal = [model.weights[:, a:b] @ model.vectors[a:b] for a, b in pairwise(model.edges)]
    columns = np.concatenate(primal).T
    for rows in spans(len(X), 16 * _host_rows(model)):
        sums = (X[rows] @ columns).reshape(-1, *model.shape)
        finish(rows, sums, np.zeros(len(sums)))


def _host_rows(model: Expansion) -> int:
    return min(_HOST_ROWS, max(16, _HOST_SUMS // (model.shape[0] * model.shape[1])))


def _even_spans(total: int, most: int) -> Iterator[slice]:
    return spans(total, ceil_div(total, ceil_div(total, most) or 1) or 1)

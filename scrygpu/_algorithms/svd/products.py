"""A matrix's products with thin dense ones, on the host or on a GPU. Operands are the host's."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from scrygpu._dispatch.rows import DeviceRows
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, as_csr, host_blocks, windows
from scrygpu._kernels.products.matmul import Epilogue, matmul
from scrygpu._kernels.products.padding import padded_zeros, read_padded, row_pitch, write_padded
from scrygpu._kernels.sparse.product import CsrTensor, sparse_matmul
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import parallel_map, thread_count
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_WORTH_THREADS = 2**23
_COLUMNS_FOR_A_THREAD = 8
# A block's product with the thin matrix has at most this many elements.
_BLOCK_ELEMENTS = 2**24


class Products(ABC):
    """The products of a matrix A, which is ``stored`` by rows or else is its transpose."""

    dtype: np.dtype[Any]

    def __init__(self, X: Any) -> None:
        self.shape: tuple[int, int] = X.shape
        self._transposed = issparse(X) and X.format == "csc"
        self.stored = as_csr(X.T if self._transposed else X) if issparse(X) else X

    @property
    def T(self) -> Self:
        other = copy.copy(self)
        other.shape, other._transposed = self.shape[::-1], not self._transposed
        return other

    @abstractmethod
    def times(self, thin: HostArray) -> HostArray:
        """Return A @ thin."""

    def normal(self, thin: HostArray) -> HostArray:
        """Return AᵀA @ thin."""
        return self.T.times(self.times(thin))


class HostProducts(Products):
    def __init__(self, X: Any, dtype: DTypeLike) -> None:
        super().__init__(X)
        self.dtype = np.dtype(dtype)
        if not issparse(X):
            self.stored = np.asarray(X, dtype)
            if not self.stored.flags.forc:  # or each product would make this copy
                self.stored = self.stored.copy()

    def times(self, thin: HostArray) -> HostArray:
        X = self.stored
        if not issparse(X):
            # BLAS is quicker with the large operand on the right.
            thin = thin.astype(self.dtype, copy=False)
            return np.asarray(thin.T @ (X if self._transposed else X.T)).T
        thin = np.ascontiguousarray(thin, self.dtype)
        if X.dtype == self.dtype:
            return _sparse_product(X.T if self._transposed else X, thin)
        out = np.zeros((self.shape[0], thin.shape[1]), self.dtype)
        for part, block in host_blocks(X, self.dtype):
            if self._transposed:
                out += _sparse_product(block.T, thin[part])
            else:
                out[part] = _sparse_product(block, thin)
        return out


def _sparse_product(X: Any, thin: HostArray) -> HostArray:
    width = thin.shape[1]
    shares = width // _COLUMNS_FOR_A_THREAD if X.nnz * width >= _WORTH_THREADS else 1
    if shares < 2 or (shares := min(shares, thread_count())) < 2:
        return np.asarray(X @ thin)
    # By columns, so that no sum depends on the number of threads.
    out = np.empty((X.shape[0], width), thin.dtype)

    def fill(columns: slice) -> None:
        out[:, columns] = X @ thin[:, columns]

    parallel_map(fill, spans(width, ceil_div(width, shares)))
    return out


class GpuProducts(Products):
    """For about ``width`` thin columns. A matrix that is used ``once`` serves only ``times``."""

    dtype = np.dtype(np.float32)

    def __init__(self, gpu: GpuDevice, X: Any, width: int, *, once: bool = False) -> None:
        super().__init__(X)
        self.gpu, X = gpu, self.stored
        count, features = X.shape
        room = min(gpu.max_elements, gpu.free_elements() // 8) // features
        self._width = width = min(width, max(4, room // 4 * 4))
        most = max(1, min(_BLOCK_ELEMENTS, gpu.max_elements) // row_pitch(width))
        both = self._transposed or not once

        def allocate(window: int) -> tuple[Any, ...]:
            rows: DeviceRows | DeviceSparseRows
            if issparse(X):
                rows = DeviceSparseRows(
                    gpu, X, window, outputs=width, transposed=both, most_rows=most
                )
                height = rows.most_rows
            else:
                rows, height = DeviceRows(gpu, X, window), min(window, most)
            shapes = (features, width), (features, width), (height, width)
            held = [padded_zeros(gpu, shape) for shape in shapes]
            if not issparse(X):
                # Leave room for the partial sums of a long product.
                gpu.empty((min(2**22, gpu.max_elements, height * width + features * width),))
            return rows, *held

        sizes = windows(X) if issparse(X) else (count, 1)
        self.rows, self._operand, self._total, self._scores = largest_that_fits(allocate, *sizes)

    def times(self, thin: HostArray) -> HostArray:
        def forward(panel: HostArray) -> HostArray:
            write_padded(self.gpu, self._operand, panel)
            return self._read_product_with(self._operand)

        def backward(panel: HostArray) -> HostArray:
            self._add_up(panel)
            return read_padded(self.gpu, self._total)[0]

        return self._by_panels(backward if self._transposed else forward, thin)

    def normal(self, thin: HostArray) -> HostArray:
        def through_rows(panel: HostArray) -> HostArray:
            write_padded(self.gpu, self._operand, panel)
            self._add_up(None)
            return read_padded(self.gpu, self._total)[0]

        def through_columns(panel: HostArray) -> HostArray:
            self._add_up(panel)
            return self._read_product_with(self._total)

        return self._by_panels(through_columns if self._transposed else through_rows, thin)

    def _by_panels(self, apply: Callable[[HostArray], HostArray], thin: HostArray) -> HostArray:
        found = []
        for columns in spans(thin.shape[1], self._width):
            panel, own = thin[:, columns], columns.stop - columns.start
            if own < self._width:
                panel = np.zeros((len(thin), self._width), np.float32)
                panel[:, :own] = thin[:, columns]
            found.append(apply(panel)[:, :own])
        return found[0] if len(found) == 1 else np.hstack(found)

    def _blocks(self) -> Iterator[tuple[slice, Any, Tensor]]:
        rows, height = self.rows, self._scores.shape[0]
        for part, block in rows.blocks(height) if isinstance(rows, DeviceRows) else rows.blocks():
            yield part, block, self._scores[: block.shape[0]]

    def _read_product_with(self, operand: Tensor) -> HostArray:
        out = np.empty((self.stored.shape[0], self._width), np.float32)
        for part, block, scores in self._blocks():
            self._multiply(block, operand, scores)
            (out[part],) = read_padded(self.gpu, scores)
        return out

    def _add_up(self, by_row: HostArray | None) -> None:
        """Make the total the stored transpose times ``by_row``, or times the operand's product."""
        for part, block, scores in self._blocks():
            if by_row is None:
                self._multiply(block, self._operand, scores)
            else:
                write_padded(self.gpu, scores, by_row[part])
            transposed = block.T if isinstance(block, CsrTensor) else block.mT
            self._multiply(transposed, scores, self._total, accumulate=part.start > 0)

    def _multiply(self, a: Any, b: Tensor, out: Tensor, *, accumulate: bool = False) -> None:
        program = Program(self.gpu)
        if isinstance(a, CsrTensor):
            sparse_matmul(program, a, b, out, accumulate=accumulate)
        else:
            matmul(program, a[None], b[None], out[None], Epilogue(accumulate=accumulate))
        program.run()

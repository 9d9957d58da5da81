"""A sparse matrix's features, which are measured but never centred, as that would fill it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scrygpu._dispatch.sparse_rows import DeviceSparseRows, as_csr
from scrygpu._runtime.memory import spans
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray

_BLOCK_ENTRIES = 2**19


class SparseFeatures:
    """X as CSR, with each feature's ``size``: its root mean square.

    Sizes up to ``harmless`` change nothing in a fit. If a quick bound shows that all are, it
    stands for them, and ``mean`` and ``scale`` stay unknown.
    """

    mean: HostArray
    scale: HostArray
    size: HostArray

    def __init__(self, X: Any, harmless: float) -> None:
        self.X, self.shape, self._harmless = as_csr(X), X.shape, harmless

    @np.errstate(over="ignore")  # the first evaluation notices
    def fill(self, rows: DeviceSparseRows) -> None:
        """Upload the rows that stay, and measure the features while the GPU transposes them."""
        if rows.is_resident:
            list(rows.blocks())
            rows.gpu.flush()
        self.measure()

    @np.errstate(all="ignore")
    def measure(self) -> None:
        entries = self.X.data
        for bound in (lambda v: np.sqrt(v @ v / self.shape[0]), largest_magnitude):
            self.size = np.array([bound(entries)], np.float64)
            if self.size[0] <= self._harmless:
                return
        sums, squares = np.zeros((2, self.shape[1]))
        for _, block in float64_blocks(self.X, 1, copy=True):
            ones, columns = np.ones(block.shape[0]), block.T
            sums += columns @ ones
            np.square(columns.data, out=columns.data)
            squares += columns @ ones
        self.mean, self.size = sums / self.shape[0], np.sqrt(squares / self.shape[0])
        spread = np.sqrt(np.maximum(self.size**2 - self.mean**2, 0))
        self.scale = np.where(spread > 1e-7 * self.size, spread, 1)

    def on_host(self) -> Any:
        return self.X


def float64_blocks(X: Any, outputs: int, *, copy: bool = False) -> Iterator[tuple[slice, Any]]:
    """Yield a CSR matrix's rows in float64, without widening it whole.

    A block has several entries for each column, which repays a result as long as a row.
    """
    count, width = X.shape
    if X.dtype == np.float64 and not copy and count * outputs <= max(X.nnz, _BLOCK_ENTRIES):
        yield slice(0, count), X
        return
    entries = max(_BLOCK_ENTRIES, 4 * width)
    for part in spans(count, max(1, count * entries // max(X.nnz, count * outputs // 4, 1))):
        first, end = X.indptr[part.start], X.indptr[part.stop]
        # Not through the constructor or a slice, which copy the indices.
        block = type(X)((part.stop - part.start, width))
        block.data, block.indices = X.data[first:end].astype(np.float64), X.indices[first:end]
        block.indptr = X.indptr[part.start : part.stop + 1] - first
        yield part, block

"""A sparse matrix's features, which are measured but never centred, as that would fill it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from scrygpu._dispatch.sparse_rows import DeviceSparseRows, as_csr, host_blocks
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray

_BLOCK_SCORES = 2**19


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
        for _, block in host_blocks(self.X, np.float64):
            ones, columns = np.ones(block.shape[0]), block.T
            sums += columns @ ones
            columns.data = np.square(columns.data)
            squares += columns @ ones
        self.mean, self.size = sums / self.shape[0], np.sqrt(squares / self.shape[0])
        spread = np.sqrt(np.maximum(self.size**2 - self.mean**2, 0))
        self.scale = np.where(spread > 1e-7 * self.size, spread, 1)

    def on_host(self) -> Any:
        return self.X


def float64_blocks(X: Any, outputs: int) -> Iterable[tuple[slice, Any]]:
    """Return a CSR matrix's rows in float64, in blocks whose scores take little memory."""
    count, width = X.shape
    if X.dtype == np.float64 and count * outputs <= max(X.nnz, _BLOCK_SCORES):
        return [(slice(0, count), X)]
    return host_blocks(X, np.float64, max(1, 4 * max(_BLOCK_SCORES, 4 * width) // outputs))

"""The design of data with more features than rows, and the choice between the two designs."""

from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.design import (
    DOUBLE_NOISE,
    SINGLE_NOISE,
    Design,
    Gram,
    sample_rows,
    stayed_in_range,
)
from scrygpu._algorithms.least_squares.streaming import Terms
from scrygpu._runtime.program import Device, HostArray

# Up to this many elements, the centred matrix is kept between passes.
_KEPT = 2**21


class TransposedDesign(Design):
    """Aᵀ, for data with more features than rows: its Gram matrix is the smaller AAᵀ."""

    def __init__(
        self, X: Any, y: HostArray | None, weights: HostArray | None, *, centred: bool
    ) -> None:
        super().__init__(X, y, weights, centred=centred)
        self.width, self.length = X.shape
        self._knows_mean = not centred
        self._whole: HostArray | None = None

    def block(self, part: slice) -> HostArray:
        if self.length * self.width > _KEPT:
            return self._read(part)
        if self._whole is None:
            self._whole = self._read(slice(None))
        return self._whole[part]

    def _read(self, part: slice) -> HostArray:
        # A block holds whole columns of X, so it can centre itself.
        block: HostArray = self.fetch()[:, part].astype(np.float64)
        if not self._knows_mean:
            # Measured from one of the rows, so that a constant column centres to zero.
            first = block[np.argmax(self.roots)].copy()
            block -= first
            rest = np.square(self.roots) @ block / self.total_weight
            block -= rest
            self.shift[part] = first + rest
        elif self.centred:
            block -= self.shift[part]
        if self.weighted:
            block *= self.roots[:, None]
        return block.T

    def _needs_only_a_shift(self, sizes: HostArray) -> bool:
        return False

    def _form_gram(self, device: Device, single: bool) -> Gram:
        """Return AAᵀ, with b itself as the right-hand side."""
        sizes = np.ones(self.width)
        if single:
            with np.errstate(all="ignore"):
                sizes = np.abs(self._centre(sample_rows(self.fetch().T).T)[0]).max(axis=1)
        nothing = np.empty((self.length, 0)), np.zeros(self.length)
        matrix, _, squares, _ = self._sweep(device, single, sizes, *nothing)
        if single and not stayed_in_range(sizes, squares):
            matrix, _, squares, _ = self._sweep(device, single, np.sqrt(squares), *nothing)
        self._knows_mean = True
        return Gram(matrix, self.b, squares, SINGLE_NOISE if single else DOUBLE_NOISE)

    def times(self, block: HostArray, part: slice, directions: HostArray) -> HostArray:
        product: HostArray = block @ directions
        return product

    def products(self, directions: HostArray) -> Terms:
        def terms(block: HostArray, _: slice) -> Terms:
            return block.T @ (z := block @ directions), z.T @ z

        return self.sum(terms, heavy=directions.shape[1] > 16)

    def advance(self, coefficients: HostArray, step: HostArray, *, is_last: bool) -> HostArray:
        """Add Aᵀ @ step to ``coefficients``. Unless that ``is_last``, return A @ coefficients."""

        def terms(block: HostArray, part: slice) -> Terms:
            coefficients[part] += block @ step
            return [np.zeros(()) if is_last else block.T @ coefficients[part]]

        return self.sum(terms, heavy=step.shape[1] > 16)[0]


def design_of(X: Any, y: HostArray, weights: HostArray | None, *, centred: bool) -> Design:
    """Return the design whose Gram matrix is the smaller."""
    kind = TransposedDesign if X.shape[1] > len(X) else Design
    return kind(X, y.reshape(len(y), -1), weights, centred=centred)

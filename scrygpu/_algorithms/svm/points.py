"""Rows that are prepared for a kernel, and blocks of its matrix on the CPU."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.spatial.distance import cdist

from scrygpu._kernels.products.padding import write_padded
from scrygpu._kernels.svm.matrix import ROUNDING, Kernel, entry_bounds, sum_roundings
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray
from scrygpu._runtime.tensor import Tensor

# From this squared norm, a product loses over 1e-12 of an RBF's exponent.
_FAR = 2.0**12
_VANISHING_EXPONENT = -750.0
_PIECE = 2**15
_WORTH_THREADS = 2**21
# Squares and sums of values below this stay within float32's range.
_LARGEST = 1e16


def centre_of(kernel: Kernel, X: HostArray, *, also_linear: bool = False) -> HostArray | None:
    """Return a point amid the rows, if moving the origin there changes no answer."""
    if kernel.name != "rbf" and not (also_linear and kernel.name == "linear"):
        return None
    # Medians, which an outlier cannot move away from the others.
    sample = X[:: max(1, len(X) // 32)]
    return np.array(np.sort(sample, axis=0)[len(sample) // 2], np.float64)


class Points:
    """``X[rows]``, less ``centre`` and times √gamma.

    For an RBF each row x is followed by −‖x‖² and 1, so that one product gives the exponents.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: HostArray,
        centre: HostArray | None,
        dtype: DTypeLike = np.float64,
        rows: HostArray | None = None,
    ) -> None:
        self.kernel, self.centre, self.width = kernel, centre, X.shape[1]
        count = len(X if rows is None else rows)
        self.values = np.empty((count, self.width + 2 * (kernel.name == "rbf")), dtype)
        self.squares = np.empty(count)

        @np.errstate(over="ignore", invalid="ignore")
        def fill(share: slice) -> None:
            for piece in spans(share.stop - share.start, max(1, _PIECE // self.width)):
                own = slice(share.start + piece.start, share.start + piece.stop)
                x = np.array(X[own], float) if rows is None else np.asarray(X[rows[own]], float)
                if centre is not None:
                    x -= centre
                self.squares[own] = kernel.gamma * np.vecdot(x, x)
                np.multiply(x, math.sqrt(kernel.gamma), out=self.values[own, : self.width])
                if kernel.name == "rbf":
                    self.values[own, -2], self.values[own, -1] = -self.squares[own], 1

        parallel_map(fill, spans(count, max(1, _WORTH_THREADS // self.width)))
        self.largest_norm = math.sqrt(self.squares.max(initial=0))

    def __len__(self) -> int:
        return len(self.values)

    def like(self, X: HostArray) -> "Points":
        """Prepare other rows in the same way."""
        return Points(self.kernel, X, self.centre, self.values.dtype)

    @np.errstate(over="ignore", invalid="ignore")
    def as_left(self, rows: Any = slice(None)) -> HostArray:
        """Return some rows as the left operand of :meth:`arguments`."""
        own: HostArray = self.values[rows]
        if self.kernel.name != "rbf":
            return own
        left: HostArray = own + own
        left[:, -2], left[:, -1] = 1, own[:, -2]
        return left

    @np.errstate(over="ignore", invalid="ignore")
    def arguments(self, left: HostArray, columns: slice) -> HostArray:
        """Return the inner products with these of our rows, or for an RBF the exponents."""
        right = self.values[columns]
        found: HostArray = left @ right.T
        if self.kernel.name == "rbf" and found.dtype == np.float64 and found.size:
            reach = self.squares[columns].max() - left[:, -1].min()
            if not reach < _FAR:
                _subtract_directly(left[:, :-2] / 2, right[:, :-2], found, 1e-12 * reach)
        return found

    def block(self, left: HostArray, columns: slice) -> HostArray:
        """Return the kernel of ``left`` with these of our rows."""
        return apply(self.kernel, self.arguments(left, columns))

    def gpu_bounds(self, others: "Points") -> tuple[HostArray, HostArray]:
        """Bound the error and the magnitude of a GPU's entries in each of our rows."""
        norms, roundings = np.sqrt(self.squares), sum_roundings(self.width)
        return entry_bounds(self.kernel, norms, others.largest_norm, roundings)

    @np.errstate(over="ignore", invalid="ignore")
    def host_errors(self, others: "Points") -> HostArray:
        """Bound the error of :meth:`block` in float32, for each of our rows."""
        norms, roundings = np.sqrt(self.squares), self.width + 8
        if self.kernel.name != "rbf":
            return entry_bounds(self.kernel, norms, others.largest_norm, roundings)[0]
        exponents = roundings * ROUNDING * (norms + others.largest_norm) ** 2
        return np.asarray(np.expm1(exponents) + 8 * ROUNDING)

    def check_range(self) -> None:
        """Raise PrecisionLost if float32 cannot hold these rows' kernel."""
        if not (self.largest_norm < _LARGEST and self.gpu_bounds(self)[1].max() < _LARGEST):
            raise PrecisionLost("the kernel's values are beyond float32's range; scale X")

    def put(self, gpu: GpuDevice, rows: slice = slice(None), *, room: Tensor) -> Tensor:
        """Upload some rows into the start of ``room``."""
        values = self.values[rows, : self.width]
        target: Tensor = room[: len(values)]
        write_padded(gpu, target, values)
        return target


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def apply(kernel: Kernel, arguments: HostArray) -> HostArray:
    """Turn :meth:`Points.arguments` into the kernel's values, in place."""
    if kernel.name == "rbf":
        np.exp(arguments, out=arguments)
    elif kernel.name != "linear":
        arguments += kernel.coef0
        if kernel.name == "sigmoid":
            np.tanh(arguments, out=arguments)
        elif kernel.degree in (3, 4, 5, 6):  # pow is far slower
            base = arguments.copy()
            for _ in range(int(kernel.degree) - 1):
                arguments *= base
        else:
            arguments **= kernel.degree
    return arguments


def _subtract_directly(a: HostArray, b: HostArray, exponents: HostArray, slack: float) -> None:
    """Recompute from differences the exponents that may matter. In a steep kernel they are few."""
    matters = ~(exponents < _VANISHING_EXPONENT - slack)
    if np.count_nonzero(matters) > matters.size / 8:
        exponents[...] = -cdist(a, b, "sqeuclidean")
        return
    rows, columns = np.nonzero(matters)
    for own in spans(len(rows), max(1, _PIECE // a.shape[1])):
        gaps = a[rows[own]] - b[columns[own]]
        exponents[rows[own], columns[own]] = -np.vecdot(gaps, gaps)

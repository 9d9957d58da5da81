"""A linear model on a GPU: its scores, their labels, and the gradient by its parameters.

Parameters are (features + 1, outputs) on the host, with the intercepts last. The NumPy forms are
NumPy's own products.
"""

from typing import Any, Protocol

import numpy as np

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import single, typed
from scrygpu._kernels.arrays.lanes import Lanes, power_of_two_from
from scrygpu._kernels.arrays.reductions import reduce
from scrygpu._kernels.products.matmul import Epilogue, matmul, matmul_cost
from scrygpu._kernels.products.padding import (
    is_aligned,
    padded_zeros,
    row_pitch,
    with_padding,
    write_padded,
)
from scrygpu._kernels.sparse.product import CsrTensor, sparse_matmul
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, round_up
from scrygpu._runtime.program import Device, HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

LARGEST_BLOCK = 2**27
"""A dispatch over this many of X's values stays far from any watchdog's limit."""

# Past this many outputs, the tiled product has workgroups of 256 and reads X less often.
_MOST_NARROW = 32
# A thread has the registers for the sums of this many outputs.
_LARGEST_BLOCK = 12
# Threads that fill the largest GPUs.
_BUSY_THREADS = 2**17
# The terms that one thread adds up: enough to repay merging, and few enough to round little.
_SHORTEST_RUN, _LONGEST_RUN = 16, 256


class Linear(Protocol):
    """A model's parameters on a GPU, with room for the gradient over some rows at a time."""

    gradient: Tensor
    """Is dense, and complete after :meth:`finish`."""

    def write(self, gpu: Device, parameters: HostArray) -> None: ...

    def scores(self, program: Program, x: Any, out: Tensor) -> None: ...

    def add_gradient(self, program: Program, x: Any, slopes: Tensor, *, first: bool) -> None:
        """Record ``x.T @ slopes``. The ``first`` block starts the sum, and is the tallest."""

    def finish(self, program: Program, rows: int) -> None:
        """Complete the gradient, of whose first block these were the rows."""

    def unpack(self, gradient: HostArray) -> HostArray:
        """Return the gradient as it was read back, in float64 and in the parameters' shape."""


def dense_linear(gpu: Device, width: int, outputs: int, rows: int = 0) -> Linear:
    """Allocate a model for padded rows, with a gradient over up to ``rows`` at a time."""
    if 0 < outputs <= _MOST_NARROW:
        return _Narrow(gpu, width, outputs, rows)
    return _Tiled(gpu, width, outputs, rows)


def empty_scores(gpu: Device, rows: int, outputs: int) -> Tensor:
    """Return room for scores or their slopes."""
    room: Tensor = gpu.empty((rows, 1)) if outputs == 1 else padded_zeros(gpu, (rows, outputs))
    return room


def pick_labels(
    program: Program, scores: Tensor, squares: Tensor, factor: float, least: float, out: Tensor
) -> None:
    """Record each row's class, or -1 unless it leads by over ``factor * √squares + least``."""
    rows, outputs = scores.shape
    lanes = Lanes(rows, outputs, 1, min(256, power_of_two_from(outputs // 8)), True, outputs)
    program.dispatch(
        shader("linear_labels"),
        {"scores": scores, "squares": squares, "out": out},
        lanes.groups,
        Cost(4 * scores.size, 4 * scores.size, dispatches=1),
        factor=factor,
        least=least,
        **lanes.params,
    )


def column_moments(program: Program, x: Tensor, origin: Tensor) -> Tensor:
    """Record the column sums of ``x - origin`` and of its squares. All three have padded rows."""
    assert is_aligned(x)
    lanes, gpu = _down_columns(x.shape[0], ceil_div(x.shape[1], 4), 1), program.gpu
    partials, out = gpu.empty((1, lanes.spans, 8 * lanes.inner)), gpu.empty((2, 4 * lanes.inner))
    program.dispatch(
        shader("linear_moments"),
        {"x": x, "origin": origin, "out": partials},
        lanes.groups,
        Cost(3 * x.size, 4 * x.size, dispatches=1),
        **lanes.params,
    )
    reduce(program, "sum", partials, out.reshape((1, 1, out.size)))
    return out


def _down_columns(rows: int, quads: int, blocks: int) -> Lanes:
    """Share out sums over the rows, one for each vector of features in each block of outputs."""
    lines = blocks * quads
    lanes = 256 // min(32, power_of_two_from(lines))
    run = min(max(rows * lines // _BUSY_THREADS, _SHORTEST_RUN), _LONGEST_RUN)
    return Lanes(lines, rows, quads, lanes, False, lanes * round_up(run, 4))


class _Narrow:
    """Keeps a row for each output: its weights, padded, and then a vector for its bias."""

    def __init__(self, gpu: Device, width: int, outputs: int, rows: int) -> None:
        self._width, self._outputs, self._quads = width, outputs, ceil_div(width, 4)
        self._blocks = ceil_div(outputs, _LARGEST_BLOCK)
        self._block = 1 if outputs == 1 else round_up(ceil_div(outputs, self._blocks), 4)
        self._packed = np.zeros((outputs, row_pitch(width) + 4), np.float32)
        self._weights = gpu.empty(self._packed.shape)
        self._down = _down_columns(rows, self._quads + 1, self._blocks)
        shape = self._packed.shape if rows else (0, 0)
        self._partials, self.gradient = gpu.empty((self._down.spans, *shape)), gpu.empty(shape)

    def write(self, gpu: Device, parameters: HostArray) -> None:
        self._packed[:, : self._width], self._packed[:, -4] = parameters[:-1].T, parameters[-1]
        gpu.write(self._weights, self._packed)

    def scores(self, program: Program, x: Tensor, out: Tensor) -> None:
        assert is_aligned(x)
        rows, quads = x.shape[0], self._quads
        lines = ceil_div(rows, 4) * self._blocks
        # Eight lanes read a whole cache line. More serve few rows, or long ones.
        wanted = max(8, min(_BUSY_THREADS // lines, 4 * quads // _SHORTEST_RUN))
        count = min(256, power_of_two_from(min(quads, max(wanted, 4 * quads // _LONGEST_RUN))))
        lanes = Lanes(lines, quads, self._blocks, count, True, quads)
        program.dispatch(
            shader("linear_scores", block=self._block),
            {"x": x, "weights": self._weights, "out": out},
            lanes.groups,
            matmul_cost(1, rows, self._width, self._outputs),
            rows=rows,
            outputs=self._outputs,
            **lanes.params,
        )

    def add_gradient(self, program: Program, x: Tensor, slopes: Tensor, *, first: bool) -> None:
        assert is_aligned(x)
        lanes = self._down._replace(length=x.shape[0])
        program.dispatch(
            shader("linear_gradient", block=self._block),
            {"x": x, "slopes": slopes, "out": self._partials},
            lanes.groups,
            matmul_cost(1, self._width, x.shape[0], self._outputs),
            outputs=self._outputs,
            accumulate=not first,
            **lanes.params,
        )

    def finish(self, program: Program, rows: int) -> None:
        count, size = self._down._replace(length=rows).spans, self.gradient.size
        parts = self._partials[:count].reshape((1, count, size))
        reduce(program, "sum", parts, self.gradient.reshape((1, 1, size)))

    def unpack(self, gradient: HostArray) -> HostArray:
        out = np.empty((self._width + 1, self._outputs))
        out[:-1], out[-1] = gradient[:, : self._width].T, gradient[:, -4]
        return out


class _Tiled:
    """Keeps the parameters as the host does, in padded rows."""

    def __init__(self, gpu: Device, width: int, outputs: int, rows: int) -> None:
        self._weights = padded_zeros(gpu, (width + 1, outputs))
        self._sums = padded_zeros(gpu, (width + 1 if rows else 0, outputs))
        self.gradient = with_padding(self._sums)

    def write(self, gpu: Device, parameters: HostArray) -> None:
        write_padded(gpu, self._weights, parameters)

    def scores(self, program: Program, x: Tensor, out: Tensor) -> None:
        matmul(program, x[None], self._weights[None, :-1], out[None], Epilogue(self._weights[-1:]))

    def add_gradient(self, program: Program, x: Tensor, slopes: Tensor, *, first: bool) -> None:
        then = Epilogue(accumulate=not first, column_sums=self._sums[-1:])
        matmul(program, x.mT[None], slopes[None], self._sums[None, :-1], then)

    def finish(self, program: Program, rows: int) -> None:
        """The products have added themselves up."""

    def unpack(self, gradient: HostArray) -> HostArray:
        return gradient[:, : self._sums.shape[1]].astype(np.float64)


class SparseLinear:
    """A model for sparse rows. It keeps the parameters as the host does."""

    def __init__(self, gpu: Device, width: int, outputs: int, rows: int = 0) -> None:
        self._weights = gpu.empty((width + 1, outputs))
        self._bias_gradient = gpu.empty((1, outputs))
        self.gradient = gpu.empty((width + 1 if rows else 0, outputs))

    def write(self, gpu: Device, parameters: HostArray) -> None:
        gpu.write(self._weights, parameters)

    def scores(self, program: Program, x: CsrTensor, out: Tensor) -> None:
        sparse_matmul(program, x, self._weights[:-1], out)
        _add(program, self._weights[-1], out)

    def add_gradient(self, program: Program, x: CsrTensor, slopes: Tensor, *, first: bool) -> None:
        sparse_matmul(program, x.T, slopes, self.gradient[:-1], accumulate=not first)
        total = self.gradient[-1:]
        reduce(program, "sum", slopes[None], (total if first else self._bias_gradient)[None])
        if not first:
            _add(program, self._bias_gradient, total)

    def finish(self, program: Program, rows: int) -> None:
        """The products have added themselves up."""

    def unpack(self, gradient: HostArray) -> HostArray:
        return gradient.astype(np.float64)


def _add(program: Program, term: Tensor, total: Tensor) -> None:
    formula = single("add", 2)
    elementwise(program, formula, typed(formula, ("float32",) * 2), [total, term], [total])

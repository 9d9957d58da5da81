"""Streams a fitted linear model's float32 scores through a GPU, with each row's length."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._dispatch.rows import DeviceRows
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, upload_cost, windows
from scrygpu._kernels.glm.linear import SparseLinear, dense_linear
from scrygpu._kernels.least_squares.centring import centre_and_measure
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._kernels.sparse.product import sparse_matmul_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import largest_that_fits
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_CHUNK = 2**22
# The host's seconds: to stage a number or to store a result, and for an entry's term in SciPy.
_PASS_SECONDS, _ENTRY_SECONDS, _TERM_SECONDS = 5e-10, 1e-9, 4e-10

Block = tuple[slice, Program, Tensor, Tensor]
Finish = Callable[[Program, Tensor, Tensor], Sequence[Tensor]]
"""Is given a block's scores and squared lengths, and returns what is to be read back."""


def scores_costs(X: Any, outputs: int, results: int) -> tuple[Cost, Cost]:
    """Return a GPU's cost with ``results`` numbers read back for each row, and the CPU's."""
    rows, width = X.shape
    both_ways = width * outputs + rows * results
    moved = Cost(0, 0, 4, 4 * both_ways, 1, 4 * _PASS_SECONDS * both_ways)
    if issparse(X):
        lengths = Cost(host_seconds=3 * _ENTRY_SECONDS * X.nnz)
        on_cpu = Cost(host_seconds=X.nnz * (_ENTRY_SECONDS + _TERM_SECONDS * outputs))
        return sparse_matmul_cost(rows, X.nnz, outputs) + upload_cost(X) + lengths + moved, on_cpu
    product, size = matmul_cost(1, rows, width, outputs), rows * width
    staging = Cost(memory_bytes=16 * size, transfer_bytes=4 * size)
    narrowing = Cost(host_seconds=_PASS_SECONDS * size * (X.dtype != np.float32))
    return product + staging + narrowing + moved, product.on_cpu(max(4, X.dtype.itemsize))


def stream_scores(
    gpu: Any,
    X: Any,
    centre: HostArray | None,
    reach: HostArray,
    parameters: HostArray,
    finish: Finish,
    outs: Sequence[HostArray],
) -> None:
    """Fill ``outs`` from the scores of ``X - centre``, and the squares of that times ``reach``.

    ``parameters`` end with the bias. A sparse ``X`` has no centre. Results are read only once they
    are as large as a block, so that until then the host stages one block while the last one runs.
    """

    def stream(size: int) -> None:
        parts: list[slice] = []
        waiting: list[Tensor] = []
        if centre is None:
            blocks = _sparse_blocks(gpu, X, reach, parameters, size)
        else:
            blocks = _dense_blocks(gpu, X, centre, reach, parameters, size)
        for part, program, scores, squares in blocks:
            parts.append(part)
            waiting += finish(program, scores, squares)
            program.run()
            del program, scores, squares  # so that the next block can have their memory
            if part.stop == X.shape[0] or 2 * sum(result.size for result in waiting) >= size:
                results = iter(gpu.read(*waiting))
                for own in parts:
                    for out in outs:
                        out[own] = next(results)
                parts, waiting = [], []

    if centre is None:
        most, least = windows(X)
        most = max(most, X.shape[0] * parameters.shape[1])
    else:
        least = max(1, *parameters.shape)
        most = least * X.shape[0]
    with np.errstate(all="ignore"):
        largest_that_fits(stream, min(most, _CHUNK), least)


def _dense_blocks(
    gpu: Any, X: Any, centre: HostArray, reach: HostArray, parameters: HostArray, size: int
) -> Iterator[Block]:
    def narrowed(part: Any) -> list[HostArray]:
        block = X[part]
        return [np.subtract(block, centre, out=np.empty(block.shape, np.float32))]

    # The centre is one of X's values, so a GPU can subtract it wherever it can hold X.
    is_exact = np.can_cast(X.dtype, np.float32)
    chunk, outputs = size // max(1, *parameters.shape), parameters.shape[1]
    rows = DeviceRows(gpu, X, chunk, None if is_exact else narrowed, used_once=True)
    model = dense_linear(gpu, X.shape[1], outputs)
    factors = gpu.put(np.array([centre * is_exact, reach]))
    model.write(gpu, parameters)

    def record(part: slice, x: Tensor) -> Block:
        program, scores = Program(gpu), gpu.empty((x.shape[0], outputs))
        centred, squares = centre_and_measure(program, x, factors[0], factors[1])
        model.scores(program, centred, scores)
        return part, program, scores, squares

    return (record(*block) for block in rows.blocks(chunk))


def _sparse_blocks(
    gpu: Any, X: Any, reach: HostArray, parameters: HostArray, size: int
) -> Iterator[Block]:
    outputs = parameters.shape[1]
    rows = DeviceSparseRows(gpu, X, size, outputs=outputs, most_rows=max(1, size // outputs))
    model = SparseLinear(gpu, X.shape[1], outputs)
    model.write(gpu, parameters)

    def record(part: slice, x: Any) -> Block:
        program, scores = Program(gpu), gpu.empty((x.shape[0], outputs))
        model.scores(program, x, scores)
        return part, program, scores, gpu.put(squared_lengths(X[part], reach))

    return (record(*block) for block in rows.blocks())


def squared_lengths(X: Any, reach: HostArray) -> HostArray:
    """Return each CSR row's sum of the squares of its entries times ``reach``."""
    entries = X.data.astype(np.float32, copy=False)  # so that an overflow on the GPU shows here
    squares = type(X)((np.square(entries, dtype=np.float64), X.indices, X.indptr), X.shape)
    return np.asarray(squares @ np.square(reach, dtype=np.float64))

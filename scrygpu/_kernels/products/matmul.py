"""Batched matrix products, with the work that follows them fused in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._kernels.arrays.copy import gather_rows
from scrygpu._kernels.products import activations
from scrygpu._kernels.products.padding import is_aligned, row_pitch
from scrygpu._kernels.products.tiles import (
    BUSY_GROUPS,
    LONGEST_SPAN,
    SMALL,
    Gathered,
    Quantized,
    Tile,
    choose_tile,
    dispatch_tiles,
    load_operands,
    tuned,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# Up to this depth, small tiles are done before a second pass could be launched.
_DEEPEST_UNSPLIT = 1024
_SHORTEST_SPAN = 128


@dataclass(frozen=True)
class Epilogue:
    """What happens to a product before it is stored, in this order."""

    bias: DeviceArray | None = None
    """(batch, n), added to every row."""
    activation: str = "identity"
    slope_of: str = "identity"
    """The output holds this activation's values beforehand; multiply by its slopes there."""
    accumulate: bool = False
    """Add to what the output holds."""
    column_sums: DeviceArray | None = None
    """(batch, n), in the output's buffer. It gets ``b.sum(axis=1)``, which is a bias gradient."""


class SparseRows:
    """A CPU operand that holds one SciPy matrix per batch entry. Steps may replace them."""

    def __init__(self, matrices: list[Any], transposed: bool = False) -> None:
        self.matrices = matrices
        self.transposed = transposed

    @property
    def mT(self) -> "SparseRows":  # noqa: N802 (NumPy's name)
        return SparseRows(self.matrices, not self.transposed)

    def multiply(self, b: HostArray, out: HostArray) -> None:
        for index, matrix in enumerate(self.matrices):
            out[index] = (matrix.T if self.transposed else matrix) @ b[index]


_PLAIN = Epilogue()


def matmul_cost(batch: int, m: int, k: int, n: int) -> Cost:
    return Cost(2 * batch * m * k * n, 4 * batch * (m * k + k * n + m * n), dispatches=1)


def matmul(
    program: Program,
    a: DeviceArray | Gathered | SparseRows,
    b: DeviceArray,
    out: DeviceArray,
    epilogue: Epilogue = _PLAIN,
) -> None:
    """Record ``out = epilogue(a @ b)`` for (batch, m, k) and (batch, k, n) operands.

    Operands may have any strides. The rows of ``out`` must be contiguous.
    """
    if program.on_gpu:
        assert not isinstance(a, SparseRows)
        _matmul_gpu(program, a, b, out, epilogue)
    else:
        _matmul_numpy(program, a, b, out, epilogue)


def _matmul_numpy(program: Program, a: Any, b: HostArray, out: HostArray, then: Epilogue) -> None:
    if isinstance(a, Gathered):
        picked = np.empty((*a.rows.shape, a.table.shape[1]), out.dtype)
        gather_rows(program, [a.table], a.rows, picked)
        a = picked.mT if a.transposed else picked
    slopes = None if then.slope_of == "identity" else activations.slope(program, out, then.slope_of)
    product = np.empty_like(out) if then.accumulate else out
    if isinstance(a, SparseRows):
        program.call(a.multiply, b, product)
    elif b.shape[1] == 1:
        # matmul gives an outer product to a scalar loop, not to BLAS.
        program.call(np.multiply, a, b, product)
    else:
        program.call(np.matmul, a, b, product)
    if then.bias is not None:
        program.call(np.add, product, then.bias[:, None], product)
    activations.activate(program, product, then.activation)
    if slopes is not None:
        program.call(np.multiply, product, slopes, product)
    if then.accumulate:
        program.call(np.add, out, product, out)
    if then.column_sums is not None:
        # BLAS sums columns faster than a reduction does.
        ones = np.ones((len(b), 1, b.shape[1]), b.dtype)
        sums = Epilogue(accumulate=then.accumulate)
        _matmul_numpy(program, ones, b, then.column_sums[:, None], sums)


def _matmul_gpu(
    program: Program, a: Tensor | Gathered, b: Tensor | Quantized, out: Tensor, then: Epilogue
) -> None:
    (batch, m, n), k = out.shape, b.shape[1]
    ones = then.column_sums is not None
    out_rows = m + ones
    if batch * out_rows * n == 0:
        return
    tile, span = tile_and_span(batch, out_rows, k, n)
    span_count = max(1, ceil_div(k, span))
    # Only now, so that tuning changes no span, and so no bit of the result.
    tile = tuned(program.gpu, tile)
    first_out, first_then = out, then
    if span_count > 1:
        first_out = program.device.empty((batch * span_count, out_rows, row_pitch(n)))
        first_then = Epilogue(column_sums=first_out[:, m] if ones else None)
    variant, tensors, params = _epilogue_arguments(first_out, first_then, m, n)
    loaders, operands = load_operands(program, tile, a, b, ones=ones)
    variant["aligned_out"] &= loaders[0].aligned
    if isinstance(b, Quantized):
        params |= {"block": b.block, "first_column": b.first_column}
    dispatch_tiles(
        program,
        shader("matmul", tile=tile, operands=loaders, form="product", **variant),
        operands | tensors,
        batch * span_count * tile.covering(out_rows, n),
        matmul_cost(batch, out_rows, k, n),
        k=k,
        span=span,
        spans=span_count,
        **params,
    )
    if span_count > 1:
        variant, tensors, params = _epilogue_arguments(out, then, m, n)
        program.dispatch(
            shader("matmul_sum_spans", **variant),
            {"partial": first_out} | tensors,
            ceil_div(first_out.size, span_count * 4 * 64),
            Cost(memory_bytes=4 * first_out.size, dispatches=1),
            batches=batch,
            spans=span_count,
            **params,
        )


def tile_and_span(batch: int, m: int, k: int, n: int) -> tuple[Tile, int]:
    """Return a product's tile, and how much of the inner dimension one workgroup sums."""
    tile, span = choose_tile(batch, m, n), k
    tiles = batch * tile.covering(m, n)
    if 2 * tiles <= BUSY_GROUPS and k <= _DEEPEST_UNSPLIT:
        tile = SMALL
    elif 2 * tiles <= BUSY_GROUPS:
        span = max(_SHORTEST_SPAN, ceil_div(k * tiles, BUSY_GROUPS))
    return tile, max(1, ceil_div(min(span, LONGEST_SPAN), tile.depth)) * tile.depth


def _epilogue_arguments(
    out: Tensor, then: Epilogue, m: int, n: int
) -> tuple[dict[str, Any], dict[str, Tensor | None], dict[str, int]]:
    """Return the variant, the tensors and the parameters of shaders/products/lib/epilogue.wgsl."""
    sums = then.column_sums
    assert sums is None or sums.buffer is out.buffer
    variant = {
        "aligned_out": is_aligned(out) and (sums is None or is_aligned(sums)),
        "biased": then.bias is not None,
        "activation": then.activation,
        "slope_of": None if then.slope_of == "identity" else then.slope_of,
    }
    tensors = {
        "out": out,
        "column_sums": out if sums is None else sums,
        "bias": then.bias,
    }
    params = {"m": m, "n": n, "out_rows": m + (sums is not None), "accumulate": then.accumulate}
    return variant, tensors, params

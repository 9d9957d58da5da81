"""Each row times the matrix of its own group, as in a mixture of experts."""

import numpy as np

from scrygpu._kernels.arrays.copy import as_words, dense_copy
from scrygpu._kernels.arrays.topk import topk
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._kernels.products.padding import is_aligned
from scrygpu._kernels.products.tiles import MEDIUM, Gathered, dispatch_tiles, load_operands
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# A tile can hold as many groups as rows, and all its passes must stay within Mesa's limit on loops.
_LONGEST_SPAN = 2**13


def grouped_matmul(
    program: Program, x: Tensor, weights: Tensor, group: Tensor, out: Tensor
) -> None:
    """Record each row of ``x``, (m, k), times its ``group``'s ``weights``, (groups, k, n)."""
    (m, n), (count, k, _) = out.shape, weights.shape
    ordered, lines = program.gpu.empty((1, m), np.int32), program.gpu.empty((1, m), np.int32)
    topk(program, as_words(program, group)[None], ordered, lines, largest=False)
    x = x if x.strides[1] == 1 else dense_copy(program, x)
    loaders, tensors = load_operands(program, MEDIUM, Gathered(x, lines), weights)
    tensors["lines"] = lines[0]
    row_tiles = ceil_div(m, MEDIUM.rows)
    ways = min(MEDIUM.rows, ceil_div(count, row_tiles))
    variant = {"form": "product", "aligned_out": loaders[0].aligned and is_aligned(out)}
    for terms in spans(k, _LONGEST_SPAN):
        dispatch_tiles(
            program,
            shader("grouped_matmul", tile=MEDIUM, operands=loaders, **variant),
            tensors | {"sorted": ordered, "out": out},
            MEDIUM.covering(m, n) * ways,
            matmul_cost(1, m + MEDIUM.rows * min(m, count), terms.stop - terms.start, n),
            m=m,
            n=n,
            k_begin=terms.start,
            k_end=terms.stop,
            ways=ways,
        )


def grouped_matmul_numpy(x: HostArray, weights: HostArray, group: HostArray) -> HostArray:
    out = np.empty((len(x), weights.shape[2]), np.result_type(x, weights))
    order = group.argsort(kind="stable")
    end = 0
    counts = np.bincount(group.astype(np.intp, copy=False))
    for number in counts.nonzero()[0].tolist():
        start, end = end, end + counts[number]
        rows = order[start:end]
        out[rows] = x[rows] @ weights[number]
    return out

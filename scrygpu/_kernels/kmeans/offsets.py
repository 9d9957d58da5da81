"""Sums over the offsets of rows from their centres, to float64's precision, on a GPU."""

import numpy as np

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

BITS, RUN = 57, 512
"""Integers are at most 2**BITS in magnitude, so 128 bits hold a sum of RUN terms."""

_INEXACT = 255
_OPERATIONS_PER_TERM = 256


def sum_offsets(
    program: Program,
    x: Tensor,
    shift: int,
    rows: HostArray,
    centres: Tensor,
    labels: HostArray,
    out: Tensor,
    runs: tuple[HostArray, HostArray] | None = None,
) -> None:
    """Record sums over the offsets ``x[rows] * 2**shift - centres[labels]``, for ``as_floats``.

    ``out`` is (rows, runs of columns, 2), and gets sums of squares. With ``runs``, which are the
    rows' weights and the bounds of runs of rows, ``labels`` has an entry for each run, and ``out``
    is (runs, columns, 2) and gets weighted sums. Weights are int64, and so are the centres, as
    pairs of words.
    """
    (skips, skip_bits), (owners, label_bits) = map(_packed, (rows - np.arange(len(rows)), labels))
    put = program.gpu.put
    tensors = {"x": x, "skips": put(skips), "labels": put(owners), "centres": centres, "out": out}
    if runs:
        weights, starts = runs[0].view(np.int32).reshape(-1, 2), runs[1]
        distinct = put(weights[:1] if (weights == weights[0]).all() else weights)
        tensors |= {"weights": distinct.broadcast_to(weights.shape), "starts": put(starts)}
    terms = len(rows) * x.shape[1]
    program.dispatch(
        shader("sum_offsets", weighted=bool(runs)),
        tensors,
        ceil_div(out.size // 2, 256),
        Cost(flops=_OPERATIONS_PER_TERM * terms, memory_bytes=4 * terms),
        skip_bits=skip_bits,
        label_bits=label_bits,
        shift=shift,
        width=x.shape[1],
        run=RUN,
        across=out.shape[1],
        size=out.size // 2,
    )


def as_floats(out: HostArray) -> HostArray:
    """Return the sums rounded to float64, with NaN where a value of ``x`` was no whole number."""
    digits, exponents = np.divmod(out.view(np.int64)[..., 0], 256)
    sums = np.ldexp(digits.astype(np.float64), exponents.astype(np.int32))
    return np.where(exponents == _INEXACT, np.nan, sums)


def _packed(values: HostArray) -> tuple[HostArray, int]:
    """Return integers packed into words, and the bits of each, which are 0 if all are equal."""
    least, most = int(values.min()), int(values.max())
    if least == most:
        return values[:1], 0
    narrow = values.astype(np.min_scalar_type(min(least, -most - 1)))
    return np.pad(narrow, (0, -len(narrow) % 4)).view(np.int32), 8 * narrow.itemsize

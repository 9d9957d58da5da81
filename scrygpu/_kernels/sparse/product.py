"""CSR × dense on a GPU, with the same bits in every run. Its CPU form is SciPy's ``@``."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

RUN = 256
"""Long rows are summed in aligned runs of this many entries, and those in runs of as many."""

_WIDEST_PANEL = 128
_NARROWEST_PANEL = 8
# Enough to fill a large GPU.
_THREADS = 2**16
_RUNS, _LONG_RUNS, _ROWS = range(3)


@dataclass(frozen=True, eq=False)
class CsrTensor:
    """A float32 CSR matrix on a GPU. A row's entries may be in any order, and may repeat.

    Each tensor starts its own buffer, which may be longer than the matrix needs.
    """

    shape: tuple[int, int]
    nnz: int
    starts: Tensor
    indices: Tensor
    values: Tensor
    whole_runs: Tensor
    """1 for each aligned run of entries that lies within one row."""
    sums: Tensor
    """Scratch memory from :func:`run_sums`."""
    has_whole_runs: bool = True
    transposed: "CsrTensor | None" = None

    @classmethod
    def empty(cls, gpu: GpuDevice, shape: tuple[int, int], nnz: int, sums: Tensor) -> Self:
        starts, indices = gpu.empty((shape[0] + 1,), np.int32), gpu.empty((nnz,), np.int32)
        whole_runs = gpu.empty((nnz // RUN,), np.int32)
        return cls(shape, nnz, starts, indices, gpu.empty((nnz,)), whole_runs, sums)

    @property
    def T(self) -> "CsrTensor":
        assert self.transposed is not None
        return self.transposed

    def resized(self, rows: int, nnz: int, *, has_whole_runs: bool) -> Self:
        """A smaller matrix in the same memory, as is its transpose."""
        other = self.transposed and replace(self.T, shape=(self.shape[1], rows), nnz=nnz)
        shape = rows, self.shape[1]
        return replace(self, shape=shape, nnz=nnz, has_whole_runs=has_whole_runs, transposed=other)


def whole_runs_of(starts: HostArray) -> HostArray:
    """Mark each aligned run of entries that lies within one row."""
    firsts = np.arange(0, starts[-1] - RUN + 1, RUN, dtype=starts.dtype)
    return np.asarray(starts[np.searchsorted(starts, firsts, "right")] - firsts >= RUN)


def run_sums(gpu: GpuDevice, nnz: int, outputs: int) -> Tensor:
    """Scratch memory for products of up to ``nnz`` entries with about ``outputs`` dense columns."""
    return gpu.empty((nnz // RUN + nnz // RUN**2, min(max(1, outputs), _WIDEST_PANEL)))


def sparse_matmul_cost(rows: float, nnz: float, outputs: int) -> Cost:
    """A gathered row of the dense operand costs at least a sector of 32 bytes."""
    panels = ceil_div(outputs, _WIDEST_PANEL)
    moved = nnz * (8 * panels + max(32, 4 * outputs)) + rows * (4 + 4 * outputs)
    return Cost(flops=2 * nnz * outputs, memory_bytes=moved, dispatches=3 * panels)


def roundings(length: int) -> int:
    """The most roundings that a term meets in the sum of a row of ``length`` entries."""
    return min(length, 4 * RUN + max(2 * RUN, length // RUN**2))


def sparse_matmul(
    program: Program, a: CsrTensor, dense: Tensor, out: Tensor, *, accumulate: bool = False
) -> None:
    """Record ``out = a @ dense``, or ``out += a @ dense``, for two axes with any strides.

    ``dense`` and ``out`` lie in different buffers. It is fastest if their rows are contiguous.
    """
    (rows, _), outputs = a.shape, out.shape[1]
    assert (dense.shape, out.shape) == ((a.shape[1], outputs), (rows, outputs))
    runs = a.nnz // RUN * a.has_whole_runs
    held = {
        name: getattr(a, name) for name in ("starts", "indices", "values", "whole_runs", "sums")
    }
    for panel in spans(outputs, _panel_width(program.gpu, a)):
        width = panel.stop - panel.start
        four = width > 16
        column_lanes = _log2(ceil_div(width, 4) if four else width)
        # Which of the first and the last phase has the entries is known only on the device.
        most = sparse_matmul_cost(rows, a.nnz, width) * (0.5 if runs else 1)
        phases = [
            (_RUNS, runs, RUN, most),
            (_LONG_RUNS, runs // RUN, RUN, Cost(dispatches=1)),
            (_ROWS, rows, min(RUN, a.nnz // max(1, rows)), most),
        ]
        for phase, teams, length, cost in phases:
            entry_lanes = _entry_lanes(teams, length, column_lanes)
            program.dispatch(
                shader("sparse_product", four=four),
                held | {"dense": dense[:, panel], "out": out[:, panel]},
                ceil_div(teams << (entry_lanes + column_lanes), 256),
                cost,
                phase=phase,
                teams=teams,
                width=width,
                column_lanes=column_lanes,
                entry_lanes=entry_lanes,
                first_long=runs,
                accumulate=accumulate,
            )


def _panel_width(gpu: GpuDevice, a: CsrTensor) -> int:
    """As many dense columns as the scratch memory takes, and as keep a dispatch short."""
    width = a.sums.shape[1]
    while (
        width > _NARROWEST_PANEL
        and gpu.rates.seconds(sparse_matmul_cost(a.shape[0], a.nnz, width)) > SUBMIT_SECONDS
    ):
        width = 1 << (_log2(width) - 1)
    return width


def _entry_lanes(teams: int, length: int, column_lanes: int) -> int:
    """The logarithm of how many threads share ``length`` entries.

    A team is a warp where that leaves each thread a few entries, and more if teams are scarce.
    """
    usual = min(max(2, _log2(ceil_div(length, 4))), 5 - column_lanes)
    to_fill = _log2(ceil_div(_THREADS, max(1, teams))) - column_lanes
    return max(usual, min(to_fill, _log2(length), 8 - column_lanes))


def _log2(count: int) -> int:
    """Rounded up."""
    return max(0, count - 1).bit_length()

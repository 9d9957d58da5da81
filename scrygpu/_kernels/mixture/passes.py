"""The E step and the sums of the M step, on a GPU. The CPU's form is float64's, in the algorithm.

Rows are padded to whole vectors. A float64 row is two such runs: its rounding to float32, and then
what that has left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._kernels.least_squares.gram import accumulate, gram
from scrygpu._kernels.products.padding import padded_zeros, row_pitch, with_padding
from scrygpu._kernels.products.tiles import MEDIUM, NARROW, Loader, dispatch_tiles
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, round_up
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

DOUBTFUL = -1
"""The label of a row whose answer float32's error could change."""
# Both keep under Mesa's silent limit of 65,535 loop iterations.
MOST_COMPONENTS, MOST_FEATURES = 8192, 4096

_THREADS = 256
_ROWS_PER_THREAD = 4
_DIRECT_SPAN, _TILED_SPAN = 256, 512
_LOADERS = (
    Loader("a", 1, "m", MEDIUM.rows, along_depth=True, aligned=True, source="offsets"),
    Loader("b", 2, "k", MEDIUM.cols, along_depth=False, aligned=True),
)


@dataclass(frozen=True)
class Layout:
    """A job's shape, which chooses between the tiled kernel and the direct ones."""

    kind: str
    count: int
    width: int
    is_split: bool

    @property
    def is_matrix(self) -> bool:
        return self.kind in ("full", "tied")

    @property
    def is_tiled(self) -> bool:
        """Up to four features, a whole factor fits a thread's registers."""
        return self.is_matrix and self.width > 4

    @property
    def sums_shape(self) -> tuple[int, int]:
        """Of a component's sums: rows of second moments, then the first ones, and the count."""
        if self.is_tiled:
            return self.width + 1, self.width + 1
        return 6 if self.is_matrix else 3, row_pitch(self.width)

    def elements_per_row(self, fits: bool) -> int:
        """The working memory for each row of a block."""
        whitened = 2 * row_pitch(self.width + 1) if self.is_tiled else 1 + self.width // 64
        return self.count * (1 + fits * whitened) + 2

    def squares_cost(self, rows: int) -> Cost:
        pairs, width = rows * self.count, self.width
        flops = 16 * row_pitch(width)
        if self.is_tiled:
            across = round_up(width + 1, MEDIUM.cols)
            flops = across * min(2 * round_up(width, MEDIUM.depth), across + MEDIUM.cols)
        return Cost(pairs * flops, 4 * (pairs + rows * width * (1 + self.is_split)), dispatches=1)

    def expectation_cost(self, rows: int) -> Cost:
        return self.squares_cost(rows) + _posteriors_cost(rows, self.count)

    def sums_cost(self, rows: int) -> Cost:
        if not self.is_tiled:
            return self.squares_cost(rows) * 2
        stored = Cost(memory_bytes=8 * rows * self.count * (self.width + 1))
        return self.squares_cost(rows) * 2 + stored + Cost(dispatches=1)


class Components:
    """The components' centres, in two float32 halves, and their factors."""

    def __init__(self, gpu: GpuDevice, layout: Layout) -> None:
        self._gpu, self.layout = gpu, layout
        count, width, pitch = layout.count, layout.width, row_pitch(layout.width)
        if layout.is_tiled:
            self.table = gpu.empty((count, 2, pitch))
            self.factors = padded_zeros(gpu, (1 if layout.kind == "tied" else count, width, width))
        else:
            # Neighbouring threads take neighbouring components.
            self.table = gpu.empty((pitch // 4, 6 if layout.is_matrix else 3, count, 4))

    def write(self, high: HostArray, low: HostArray, factors: HostArray) -> None:
        layout, width = self.layout, self.layout.width
        lines = 2 if layout.is_tiled else self.table.shape[1]
        table: HostArray = np.zeros((layout.count, lines, row_pitch(width)), np.float32)
        table[:, 0, :width], table[:, 1, :width] = high, low
        if layout.is_tiled:
            padded = np.zeros(with_padding(self.factors).shape, np.float32)
            padded[..., :width] = factors
            self._gpu.write(with_padding(self.factors), padded)
        else:
            own = factors if layout.is_matrix else factors[:, None]
            table[:, 2 : 2 + own.shape[1], :width] = own
            table = table.reshape(layout.count, lines, -1, 4).transpose(2, 1, 0, 3)
        self._gpu.write(self.table, table)


def squares(program: Program, x: Tensor, components: Components, out: Tensor) -> None:
    """Record each row's squared Mahalanobis distance from each component."""
    layout, rows = components.layout, x.shape[0]
    if layout.is_tiled:
        _whiten(program, x, components, {"squares": out}, rows, span=0)
        return
    threads = ceil_div(rows, _ROWS_PER_THREAD) * layout.count
    dispatch_tiles(
        program,
        shader("mixture_squares", matrix=layout.is_matrix),
        {"a": x, "table": components.table, "squares": out},
        ceil_div(threads, _THREADS),
        layout.squares_cost(rows),
        **_sizes(layout, rows),
    )


def total_count(rows: int) -> int:
    """How many sums of log densities :func:`posteriors` gives for a block."""
    return ceil_div(rows, _THREADS)


def posteriors(
    program: Program, shares: Tensor, constants: Tensor, logs: Tensor, labels: Tensor | None = None
) -> None:
    """Record the turning of squares into responsibilities, in place.

    ``constants`` holds each component's constant and its square's error bound. With ``labels``,
    ``logs`` gets each row's log density, and without them the sums of runs of those.
    """
    rows, count = shares.shape
    program.dispatch(
        shader("mixture_posteriors", answers=labels is not None),
        {"shares": shares, "constants": constants, "logs": logs, "labels": labels},
        total_count(rows),
        _posteriors_cost(rows, count),
        m=rows,
        count=count,
    )


class Sums:
    """Adds up the components' weighted, whitened moments over blocks of up to ``rows`` rows."""

    def __init__(self, gpu: GpuDevice, layout: Layout, rows: int) -> None:
        self._gpu, self._layout = gpu, layout
        count, (lines, width) = layout.count, layout.sums_shape
        longest = max(_TILED_SPAN, 2 * width) if layout.is_tiled else _DIRECT_SPAN
        self._span = round_up(min(longest, rows), MEDIUM.rows)
        spans = ceil_div(rows, self._span)
        self._partials = padded_zeros(gpu, (spans, count, lines, width))
        self.total = [gpu.zeros((count, lines, row_pitch(width))) for _ in range(2)]
        """The rounded sums, and what their rounding has dropped."""
        if layout.is_tiled:
            self._white = gpu.empty((spans * count, self._span, row_pitch(width)))

    def clear(self) -> None:
        for part in self.total:
            self._gpu.write(part, np.zeros(part.shape, np.float32))

    def add(self, program: Program, x: Tensor, whitening: Components, shares: Tensor) -> None:
        layout, rows, span = self._layout, x.shape[0], self._span
        spans, (lines, width) = ceil_div(rows, span), layout.sums_shape
        partials = self._partials[:spans]
        if layout.is_tiled:
            white = self._white[: spans * layout.count]
            _whiten(program, x, whitening, {"shares": shares, "white": white}, spans * span, span)
            # The Gram kernel's spans are then those of one component each.
            stacked = white.reshape((white.shape[0] * span, white.shape[2]))[:, :width]
            right = stacked if width <= 2 * NARROW.cols else None
            gram(program, stacked, right, partials.reshape((white.shape[0], lines, width)))
        else:
            dispatch_tiles(
                program,
                shader("mixture_sums", matrix=layout.is_matrix),
                {"a": x, "table": whitening.table, "shares": shares, "partials": partials},
                ceil_div(spans * layout.count * width // 4, _THREADS),
                layout.sums_cost(rows),
                span=span,
                **_sizes(layout, rows),
            )
        accumulate(program, partials, *self.total)

    def unpack(self, total: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """Return the counts, the first moments and the second ones."""
        layout, width = self._layout, self._layout.width
        seconds = total[:, :width, :width] if layout.is_matrix else total[:, 0, :width]
        if layout.is_tiled:
            return total[:, width, width], total[:, width, :width], seconds
        return total[:, -1, 0], total[:, -2, :width], seconds


def _whiten(
    program: Program,
    x: Tensor,
    components: Components,
    outputs: dict[str, Tensor],
    covered: int,
    span: int,
) -> None:
    layout = components.layout
    factors = components.factors.broadcast_to((layout.count, layout.width, layout.width))
    variant = {"tile": MEDIUM, "operands": _LOADERS, "form": "product", "stores": bool(span)}
    dispatch_tiles(
        program,
        shader("mixture_whiten", **variant),
        {"a": x, "b": factors, "table": components.table} | outputs,
        ceil_div(covered, MEDIUM.rows) * layout.count,
        layout.squares_cost(covered),
        span=span,
        **_sizes(layout, x.shape[0]),
    )


def _sizes(layout: Layout, rows: int) -> dict[str, Any]:
    low = row_pitch(layout.width) // 4 * layout.is_split
    return {"m": rows, "k": layout.width, "count": layout.count, "low": low, "zero": 0}


def _posteriors_cost(rows: int, count: int) -> Cost:
    return Cost(40 * rows * count, 16 * rows * count, dispatches=1)

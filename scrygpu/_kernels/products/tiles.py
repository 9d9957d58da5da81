"""The tiled core that every matrix product on a GPU shares: its shapes and its operands."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from scrygpu._kernels.arrays.copy import dense_copy
from scrygpu._kernels.products.padding import is_aligned
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import SUBMIT_SECONDS, GpuDevice
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import DeviceArray, Program
from scrygpu._runtime.shaders import Shader
from scrygpu._runtime.tensor import Tensor

BUSY_GROUPS = 128
"""Workgroups that keep a mid-sized GPU busy."""
LONGEST_SPAN = 16384
"""Bounds a float32 running sum, and keeps under Mesa's silent limit of 65,535 loop iterations."""


class Tile(NamedTuple):
    """A workgroup's share of the output. Each thread has ``blocks``² blocks of 4 × 4 sums."""

    rows: int
    cols: int
    depth: int
    blocks: int
    slices: int = 1
    """How many sets of threads share out each round's depth."""

    @property
    def down(self) -> int:
        return self.rows // (4 * self.blocks)

    @property
    def across(self) -> int:
        return self.cols // (4 * self.blocks)

    @property
    def threads(self) -> int:
        return self.down * self.across * self.slices

    @property
    def slice_depth(self) -> int:
        return self.depth // self.slices

    def pitch(self, width: int) -> int:
        """The vectors in a row of an operand's tile. An odd number avoids bank conflicts."""
        return self.slices * (width // 4 + 1) | 1

    def slots(self, width: int) -> range:
        """Where each of a thread's loads begins, among the vectors of an operand's tile."""
        return range(0, width * self.depth // 4, self.threads)

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.cols}x{self.depth}/{self.threads}"

    def covering(self, m: int, n: int) -> int:
        return ceil_div(m, self.rows) * ceil_div(n, self.cols)


# All these stay within WebGPU's default limits: 256 threads and 16 KiB of workgroup memory.
LARGE = Tile(128, 128, depth=8, blocks=2)
MEDIUM = Tile(64, 64, depth=16, blocks=1)
NARROW = Tile(64, 16, depth=16, blocks=1)
HALF = Tile(64, 32, depth=16, blocks=1)
"""Stands in for ``NARROW`` in kernels that lack the registers for its five loads a thread."""
SMALL = Tile(32, 32, depth=32, blocks=1, slices=4)
"""For products whose output is too small to fill a GPU with the other tiles."""
CANDIDATE_TILES = {
    "large": (LARGE, Tile(128, 64, 8, 2), Tile(64, 64, 8, 2), MEDIUM),
    "medium": (MEDIUM, Tile(64, 64, 8, 2), Tile(32, 64, 16, 1), HALF),
}
"""What `scrygpu tune` tries in place of each default. All add a product's terms in one order."""


def default_tile(gpu: GpuDevice, tile: Tile) -> Tile:
    """Return the tile that this kind of adapter uses where the shapes call for ``tile``."""
    # 64 sums to a thread spill on Apple's GPUs, and leave AMD's integrated ones too few waves.
    # Software takes a discrete card's tiles, so that they are tested.
    has_registers = gpu.adapter.kind in ("discrete", "software")
    return MEDIUM if tile == LARGE and not has_registers else tile


def tuned(gpu: GpuDevice, tile: Tile) -> Tile:
    """Return the tile that was measured to be fastest in place of ``tile``, or else the default."""
    for size, candidates in CANDIDATE_TILES.items():
        for other in candidates:
            if tile == candidates[0] and other.name == gpu.tiles.get(size):
                return other
    return default_tile(gpu, tile)


def choose_tile(batch: int, m: int, n: int) -> Tile:
    """Return the tile that suits ``batch`` outputs of m × n."""
    if n <= 2 * NARROW.cols:
        return NARROW
    # Large tiles read half as much per sum, but only pay if they fill the GPU with little padding.
    large = LARGE.covering(m, n)
    if batch * large >= BUSY_GROUPS and 4 * large <= 1.2 * MEDIUM.covering(m, n):
        return LARGE
    return MEDIUM


@dataclass(frozen=True)
class Gathered:
    """Stands for ``table[rows]``, a batch of matrices that is never stored."""

    table: DeviceArray
    rows: DeviceArray
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        (batch, count), width = self.rows.shape, self.table.shape[1]
        return (batch, width, count) if self.transposed else (batch, count, width)

    @property
    def mT(self) -> Self:  # noqa: N802 (NumPy's name)
        return replace(self, transposed=not self.transposed)


class Quantized(NamedTuple):
    """Stands for int8 ``values``, (1, k, n), times their scales, which is never stored."""

    values: Tensor
    scale: Tensor
    """(k, blocks): one for each ``block`` columns, counted from ``first_column``."""
    block: int
    first_column: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


class Loader(NamedTuple):
    """How shaders/products/lib/tile_loads.wgsl reads one operand."""

    name: str
    binding: int
    extent: str
    width: int
    along_depth: bool
    aligned: bool = False
    """Whether every line starts on a vector."""
    gathered: bool = False
    ones: bool = False
    source: str = "floats"
    """Or "int8", or "windows" for a convolution's input."""


def load_operands(
    program: Program,
    tile: Tile,
    a: Tensor | Gathered,
    b: Tensor | Quantized,
    *,
    ones: bool = False,
    a_along_depth: bool = True,
    b_along_depth: bool = False,
) -> tuple[tuple[Loader, Loader], dict[str, Tensor | None]]:
    """Return the loaders and bindings for ``a @ b``. With ``ones``, ``a`` gains a row of ones.

    The other flags say whether each operand's contiguous lines usually run along the depth.
    The loaders are aligned only if both operands are, which halves the variants.
    """
    lines = None
    if isinstance(a, Gathered):
        left, left_along_depth, lines = a.table, not a.transposed, a.rows
    else:
        left, left_along_depth = _lines(program, a, usual=a_along_depth and not ones)
    if ones and left_along_depth:
        raise ValueError("Column sums need a transposed left operand.")
    tensors = {"a": left, "lines": lines}
    if isinstance(b, Quantized):
        values = b.values if b.values.strides[-1] == 1 else dense_copy(program, b.values)
        tensors |= {"b": values, "scale": b.scale}
        right, right_along_depth, source = None, False, "int8"
    else:
        right, right_along_depth = _lines(program, b.mT, usual=b_along_depth)
        tensors["b"], source = right, "floats"
    aligned = all(is_aligned(x) for x in (left, right) if x is not None)
    return (
        Loader("a", 1, "m", tile.rows, left_along_depth, aligned, lines is not None, ones),
        Loader("b", 2, "n", tile.cols, right_along_depth, aligned, source=source),
    ), tensors


def dispatch_tiles(
    program: Program,
    code: Shader,
    tensors: dict[str, Any],
    groups: int,
    cost: Cost,
    /,
    **params: Any,
) -> None:
    """Record ``groups`` workgroups, in dispatches short enough to stay clear of a watchdog."""
    dispatches = math.ceil(program.device.rates.seconds(cost) / SUBMIT_SECONDS)
    shares: dict[int, Cost] = {}
    for part in spans(groups, max(1, groups // dispatches if dispatches > 1 else groups)):
        if (count := part.stop - part.start) not in shares:
            shares[count] = replace(cost * (count / groups), dispatches=1)
        program.dispatch(code, tensors, count, shares[count], first_group=part.start, **params)


def _lines(program: Program, x: Tensor, *, usual: bool) -> tuple[Tensor, bool]:
    """View a (batch, width, depth) operand so that its rows are contiguous.

    Also say whether those rows run along the depth. Where either way will do, ``usual`` decides,
    so that a size of one does not compile a new shader.
    """
    for along_depth in (usual, not usual):
        view = x if along_depth else x.mT
        if view.strides[-1] == 1 or view.shape[-1] <= 1 or view.size == 0:
            return view, along_depth
    return dense_copy(program, x if usual else x.mT), usual

"""The host's side of the records in shaders/forest/lib/forest.wgsl, and the arrays they lie in."""

from typing import NamedTuple, Self

import numpy as np

from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.tensor import Tensor

RUN = 8
"""The rows that one thread scores. Each node is padded to whole runs."""

TILE_RUNS = 256
"""The runs that one workgroup of the radix sort takes."""

SMALL_NODE = 256
"""A node of up to this many rows is sorted by counting, and a larger one by radix."""

SCAN_BLOCK = 1024
PADDING = 2**31 - 1
MISSING_RIGHT, MISSING_LEFT = 1, 2

NODE = np.dtype(
    [(name, "u4") for name in ("start", "count", "key", "drawn")]
    + [("least_weight", "f4"), ("least_sum", "f4"), ("first_run", "u4"), ("first_tile", "u4")]
    + [(name, "u4") for name in ("top_weight", "top_value", "is_mixed")]
)
SPLIT = np.dtype(
    [(name, "i4") for name in ("merit", "exponent", "feature", "low", "high", "left_count")]
    + [(name, "i4") for name in ("missing", "varies", "line")]
)
_SEGMENT_WORDS = 6


class Task(NamedTuple):
    """What every search of a forest has in common."""

    features: int
    outputs: int
    classes: int
    """The most that an output has, or 0 for a regression."""
    logarithmic: bool
    """Whether the criterion is entropy or Poisson's, and not gini or squared error."""
    is_random: bool
    sides: int
    """The lines to a draw: 2 if missing values are tried on both sides."""
    key_bits: int
    least_rows: int

    @property
    def channels(self) -> int:
        return 1 + self.outputs * max(self.classes, 1)

    @property
    def digits(self) -> tuple[int, int]:
        """The passes of the radix sort, and the bits of each."""
        passes = ceil_div(self.key_bits, 8)
        return passes, ceil_div(self.key_bits, passes)

    @property
    def sums_per_run(self) -> int:
        """The sums also hold the sort's counts, of which a large node has a set for each tile."""
        return max(self.channels, ceil_div(2 ** self.digits[1], SMALL_NODE // RUN))


class Shard(NamedTuple):
    features: range
    ranks: Tensor


class Data(NamedTuple):
    """The training set on the device."""

    table: Tensor
    shards: list[Shard]
    targets: Tensor


class Scratch(NamedTuple):
    """The memory that one search after another works in."""

    owners: Tensor
    samples: Tensor
    items: Tensor
    other_items: Tensor
    sums: Tensor
    segments: Tensor

    @staticmethod
    def sizes(task: Task, runs: int, entries: int) -> list[int]:
        """The words of each array, for nodes of ``runs`` runs, and ``entries`` in all the lines."""
        sums = task.sums_per_run * entries + 1
        return [
            runs,
            RUN * runs * (task.outputs + 2),
            *[2 * RUN * entries] * 2,
            2 * (sums + ceil_div(sums, SCAN_BLOCK) + 1),
            _SEGMENT_WORDS * entries,
        ]

    @classmethod
    def zeros(cls, gpu: GpuDevice, task: Task, runs: int, entries: int) -> Self:
        return cls(*(gpu.zeros((size,), np.int32) for size in cls.sizes(task, runs, entries)))

    @property
    def runs(self) -> int:
        return self.owners.size

    @property
    def entries(self) -> int:
        return self.segments.size // _SEGMENT_WORDS

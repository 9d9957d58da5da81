"""How the lines of an (outer, length, inner) array are shared out: see shaders/lib/lanes.wgsl."""

from typing import NamedTuple

from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.tensor import Tensor

# Fewer elements than this do not pay for a thread's part in merging.
_LEAST_PER_LANE = 8
# Enough neighbouring lines to fill a memory transaction.
_SIDE_BY_SIDE = 32
# A thread that reads vec4s loads this many at once.
_VECTORS_IN_FLIGHT = 4


class Lanes(NamedTuple):
    lines: int
    length: int
    inner: int
    lanes: int
    along: bool
    span: int

    @staticmethod
    def of(x: Tensor, per_lane: int) -> "Lanes":
        """Share out the lines of ``x``, with up to ``per_lane`` elements for each thread."""
        return Lanes._sharing(x.shape, lies_along(x), per_lane, _LEAST_PER_LANE, _SIDE_BY_SIDE)

    @staticmethod
    def of_vectors(shape: tuple[int, ...], along: bool, per_lane: int) -> "Lanes":
        """Share out vec4s, which lie ``along`` the lines or across them."""
        outer, length, inner = shape
        shape = (
            (outer, ceil_div(length, 4), inner) if along else (outer, length, ceil_div(inner, 4))
        )
        return Lanes._sharing(shape, along, per_lane, _VECTORS_IN_FLIGHT, _SIDE_BY_SIDE // 4)

    @staticmethod
    def _sharing(
        shape: tuple[int, ...], along: bool, per_lane: int, least_per_lane: int, side_by_side: int
    ) -> "Lanes":
        outer, length, inner = shape
        lines = outer * inner
        most = 256 if along else 256 // min(side_by_side, power_of_two_from(lines))
        lanes = min(most, power_of_two_from(ceil_div(length, least_per_lane)))
        return Lanes(lines, length, inner, lanes, along, max(1, min(length, lanes * per_lane)))

    @property
    def spans(self) -> int:
        return max(1, ceil_div(self.length, self.span))

    @property
    def groups(self) -> int:
        return ceil_div(self.lines * self.lanes, 256) * self.spans

    @property
    def params(self) -> dict[str, int]:
        return self._asdict() | {"spans": self.spans}


def lies_along(x: Tensor) -> bool:
    """Whether an element is nearer in memory to the next of its line than to the next line."""
    outer, _, inner = x.shape
    return outer * inner == 1 or abs(x.strides[1]) <= abs(x.strides[2 if inner > 1 else 0])


def is_aligned(x: Tensor, axis: int) -> bool:
    """Whether each line along ``axis`` is dense, and begins a vec4."""
    others = (stride for i, stride in enumerate(x.strides) if i != axis and x.shape[i] > 1)
    return x.strides[axis] == 1 and not any(number % 4 for number in (x.offset, *others))


def power_of_two_from(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()

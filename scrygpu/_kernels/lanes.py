"""How the lines of an (outer, length, inner) array are shared out: see shaders/lib/lanes.wgsl."""

from typing import NamedTuple

from scrygpu._runtime.tensor import Tensor

# Fewer elements than this do not pay for a thread's part in merging.
_LEAST_PER_LANE = 8
# Enough neighbouring lines to fill a memory transaction.
_SIDE_BY_SIDE = 32


class Lanes(NamedTuple):
    lines: int
    length: int
    inner: int
    lanes: int
    along: bool
    span: int

    @staticmethod
    def of(x: Tensor, per_lane: int) -> "Lanes":
        """Each thread gets up to ``per_lane`` elements of a line."""
        outer, length, inner = x.shape
        lines, to_next_line = outer * inner, x.steps[2 if inner > 1 else 0]
        along = lines == 1 or abs(x.steps[1]) <= abs(to_next_line)
        most = 256 if along else 256 // min(_SIDE_BY_SIDE, power_of_two_from(lines))
        lanes = min(most, power_of_two_from(-(-length // _LEAST_PER_LANE)))
        return Lanes(lines, length, inner, lanes, along, max(1, min(length, lanes * per_lane)))

    @property
    def spans(self) -> int:
        return max(1, -(-self.length // self.span))

    @property
    def groups(self) -> int:
        return -(-self.lines * self.lanes // 256) * self.spans

    @property
    def params(self) -> dict[str, int]:
        return self._asdict() | {"spans": self.spans}


def power_of_two_from(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()

"""How the elements of a kernel's outputs are shared out: see shaders/arrays/lib/iterator.wgsl."""

from collections.abc import Sequence
from typing import NamedTuple

from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.tensor import Tensor, merge_axes


class TensorIterator(NamedTuple):
    size: int
    run: int
    """How many elements in a row lie next to each other in every output."""
    phase: int
    """How far into a vec4 each run begins."""
    vectors: bool
    """Whether a thread can have each vec4 of the outputs to itself, and so store it whole."""
    turns: int

    @staticmethod
    def of(outputs: Sequence[Tensor], inputs: int = 1) -> "TensorIterator":
        """Plan for outputs of one shape, in a kernel that reads this many arrays."""
        out = outputs[0]
        runs = merge_axes(out.shape, *(x.strides for x in outputs))
        run = runs[-1][0] if runs else 1
        # A lone input needs a second turn for two loads to be in flight.
        iterator = TensorIterator(out.size, run, out.offset % 4, True, 2 if inputs == 1 else 1)
        # Runs that begin within a vec4 could share it with the end of another.
        if (len(runs) < 2 or iterator.phase == 0) and all(map(iterator.lines_up, outputs)):
            return iterator
        return TensorIterator(out.size, out.size, 0, False, 1)

    def lines_up(self, x: Tensor) -> bool:
        """Whether each vec4 of the outputs has its elements in one vec4 of ``x``, and in place."""
        *outer, (length, stride) = merge_axes(x.shape, x.strides) or [(1, 1)]
        if stride != 1 or x.offset % 4 != self.phase or any(stride % 4 for _, stride in outer):
            return False
        return length == self.run or (self.phase == 0 and min(length, self.run) % 4 == 0)

    def rows_line_up(self, table: Tensor) -> bool:
        """Whether any choice of rows lines up, where they lie along ``table``'s last axis."""
        *outer, stride = table.strides
        width = table.shape[-1]
        if stride != 1 or table.offset % 4 or self.phase or any(stride % 4 for stride in outer):
            return False
        return width == self.run or width % 4 == 0

    @property
    def per_run(self) -> int:
        return ceil_div(self.phase + self.run, 4)

    @property
    def runs(self) -> int:
        return self.size // max(1, self.run)

    @property
    def groups(self) -> int:
        return ceil_div(self.runs * self.per_run, 256 * self.turns)

    @property
    def variant(self) -> dict[str, int]:
        return {"vectors": self.vectors, "turns": self.turns}

    @property
    def params(self) -> dict[str, int]:
        return self._asdict() | {"runs": self.runs, "per_run": self.per_run}

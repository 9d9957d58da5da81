"""The figures that every compiler's listing is reduced to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

LEGEND = """\
    regs       vector registers of a thread, 32 bits each
    sgpr       scalar registers wanted (AMD)
    spills     registers spilled to memory
    scratch    bytes of private memory
    lds        bytes of workgroup memory (AMD)
    waves      waves that fit at once: a SIMD's on AMD, a core's on Apple, an SM's on NVIDIA
    bytes      size of the code
    instrs     instructions in the whole shader
    all_loads  loads from storage in the whole shader, as bits x count
    stores     stores to storage in the whole shader, likewise

The other columns count the hot loop, with both sides of every branch. That is the innermost loop
with the most FMAs, or else the most memory accesses, or all the code.

    loop       instructions
    valu       vector arithmetic instructions
    fma        float32 multiply-adds, and their share of valu
    idiv       integer divisions by a runtime value: in the hot loop / in the whole shader
    lds_rd     reads of workgroup memory
    barriers   workgroup barriers
    loads      loads from storage. Apple's include those of uniforms
    stalls     waits for storage with no FMA since the load, each a full trip to memory
    overlap    FMAs issued while a load is in flight. 0 means that a prefetch hides nothing
"""


@dataclass(frozen=True, kw_only=True)
class Counts:
    """One shader on one GPU, in the terms of ``LEGEND``. None is what the compiler does not say."""

    regs: int
    sgpr: int | None = None
    spills: int
    scratch: int
    lds: int | None = None
    waves: int
    bytes: int
    instrs: int
    all_loads: Counter[int]
    stores: Counter[int]
    loop: int
    valu: int
    fma: int
    idiv: tuple[int, int]
    lds_rd: int
    barriers: int
    loads: Counter[int]
    stalls: int
    overlap: int

    @property
    def fma_percent(self) -> int:
        return 100 * self.fma // max(self.valu, 1)

    def cells(self) -> dict[str, str]:
        """A row of the table, by column."""
        row = {}
        for column, value in vars(self).items():
            if isinstance(value, Counter):
                row[column] = ",".join(f"{bits}x{n}" for bits, n in sorted(value.items())) or "-"
            elif isinstance(value, tuple):
                row[column] = "/".join(map(str, value))
            elif value is not None:
                row[column] = str(value)
            if column == "fma":
                row["fma%"] = str(self.fma_percent)
        return row


def count(code: Sequence[str], pattern: str) -> int:
    return len(re.findall(pattern, "\n".join(code), re.MULTILINE))


def inner_loops(code: list[str], jumps: Iterable[tuple[int, int]]) -> list[list[str]]:
    """The loops that hold no other, given each jump's target and place, in the code's order."""
    loops = [(start, end) for start, end in dict(jumps).items() if start < end]
    return [code[a:b] for a, b in loops if not any(a < c and d <= b for c, d in loops)]


def hottest(loops: list[list[str]], fma: str, memory: str) -> list[str]:
    return max(loops, key=lambda loop: (count(loop, fma), count(loop, memory)))


def scoreboard_hiding(loop: Iterable[tuple[set[int], int | None, bool]]) -> tuple[int, int]:
    """Count stalls and overlap where a load holds a numbered slot until something waits on it.

    An instruction is the slots that it waits on, the slot of its load, and whether it is an FMA.
    """
    stalls = overlap = since_load = 0
    in_flight: set[int] = set()
    for waits, load, is_fma in loop:
        stalls += bool(in_flight) and in_flight <= waits and since_load == 0
        in_flight -= waits
        if load is not None:
            in_flight.add(load)
            since_load = 0
        elif in_flight and is_fma:
            overlap, since_load = overlap + 1, since_load + 1
    return stalls, overlap

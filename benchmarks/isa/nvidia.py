"""Reads the listings of NAK, Mesa's compiler for NVIDIA's GPUs."""

import re
from collections import Counter

from benchmarks.isa.counts import Counts, count, hottest, scoreboard_hiding

_FMA = r"= ffma\b"
_MEMORY = r"\b(?:ld|st|atom)\.(?:global|shared|local)"
# What writes a vector register or predicate, and reads no memory. The others begin with u or b.
_VALU = r"^(?:@\S+ +)?[rp]\w[^=\n]*= (?!ld|atom)"
_INSTRUCTION_BYTES = 16


def describe(listing: str) -> Counts:
    # The listing shows the code after every pass, and then the figures.
    last_pass, _, summary = listing.rpartition("NAK IR after")[2].partition("Instruction count")
    stats = dict(re.findall(r"^(.+): (\d+)$", f"Instructions{summary}", re.MULTILINE))
    blocks: list[list[str]] = []
    entered_from: list[list[int]] = []
    for line in last_pass.splitlines():
        if opening := re.match(r"block.*\[(.*)\] -> {", line):
            blocks.append([])
            entered_from.append([int(block) for block in re.findall(r"\d+", opening[1])])
        elif "// delay=" in line:
            blocks[-1].append(line.strip())
    code = [line for block in blocks for line in block]
    loops = [[line for i in loop for line in blocks[i]] for loop in _inner_loops(entered_from)]
    loop = hottest(loops or [code], _FMA, _MEMORY)
    stalls, overlap = scoreboard_hiding(map(_dependencies, loop))
    return Counts(
        regs=int(stats["Num GPRs"]),
        spills=int(stats["Spills to mem"]),
        scratch=int(stats["SLM size"]),
        waves=int(stats["Max warps/SM"]),
        bytes=_INSTRUCTION_BYTES * int(stats["Instructions"]),
        instrs=int(stats["Instructions"]),
        all_loads=_widths(code, "ld"),
        stores=_widths(code, "st"),
        loop=len(loop),
        valu=count(loop, _VALU),
        fma=count(loop, _FMA),
        idiv=(_divisions(loop), _divisions(code)),
        lds_rd=count(loop, r"\bld\.shared"),
        barriers=count(loop, r"\bbar\.sync"),
        loads=_widths(loop, "ld"),
        stalls=stalls,
        overlap=overlap,
    )


def _inner_loops(entered_from: list[list[int]]) -> list[list[int]]:
    """Follow the edges back from each loop's end, since NAK may put other blocks in between."""
    loops = []
    for head, sources in enumerate(entered_from):
        if todo := [block for block in sources if block >= head]:
            loop = {head}
            while todo:
                if (block := todo.pop()) not in loop:
                    loop.add(block)
                    todo += entered_from[block]
            loops.append(loop)
    return [sorted(loop) for loop in loops if not any(other < loop for other in loops)]


def _widths(code: list[str], access: str) -> Counter[int]:
    found = (re.search(rf"\b{access}\.global\S*\.[biu](\d+) ", line) for line in code)
    return Counter(int(m[1]) for m in found if m)


def _divisions(code: list[str]) -> int:
    return min(count(code, r"mufu\.rcp"), count(code, r"f2i\.u32"))


def _dependencies(line: str) -> tuple[set[int], int | None, bool]:
    mask = re.search(r"wt=([01]+)", line)
    load = re.search(r"\bld\.global.*wr:(\d)", line)
    return (
        {slot for slot, bit in enumerate(reversed(mask[1])) if bit == "1"} if mask else set(),
        int(load[1]) if load else None,
        bool(re.search(_FMA, line)),
    )

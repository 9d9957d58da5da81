"""Reads the listings of NAK, Mesa's compiler for NVIDIA's GPUs."""

import re
from collections import Counter

from benchmarks.isa.counts import Counts, count, hot_loop, scoreboard_hiding

_FMA = r"= ffma\b"
_MEMORY = r"\b(?:ld|st|atom)\.(?:global|shared|local)"
# What writes a vector register or predicate, and reads no memory. The others begin with u or b.
_VALU = r"^(?:@\S+ +)?[rp]\w[^=\n]*= (?!ld|atom)"
_INSTRUCTION_BYTES = 16


def describe(listing: str) -> Counts:
    # The listing shows the code after every pass, and then the figures.
    last_pass, _, summary = listing.rpartition("NAK IR after")[2].partition("Instruction count")
    stats = dict(re.findall(r"^(.+): (\d+)$", f"Instructions{summary}", re.MULTILINE))
    labels: dict[str, int] = {}
    code: list[str] = []
    for line in last_pass.splitlines():
        if label := re.match(r"block\S* \d+ (L\d+)", line):
            labels[label[1]] = len(code)
        elif "// delay=" in line:
            code.append(line.strip())
    jumps = (
        (labels[jump[1]], i)
        for i, line in enumerate(code)
        if (jump := re.search(r"\bbra .*?(L\d+)", line))
    )
    loop = hot_loop(code, jumps, _FMA, _MEMORY)
    stalls, overlap = scoreboard_hiding(map(_dependencies, loop))
    return Counts(
        regs=int(stats["Num GPRs"]),
        spills=int(stats["Spills to mem"]),
        scratch=int(stats["SLM size"]),
        waves=int(stats["Max warps/SM"]),
        bytes=_INSTRUCTION_BYTES * int(stats["Instructions"]),
        instrs=int(stats["Instructions"]),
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

"""Reads the listings of AGX, Mesa's compiler for Apple's GPUs."""

import re
from collections import Counter

from benchmarks.isa.counts import Counts, count, hottest, inner_loops, scoreboard_hiding

_INSTRUCTION = re.compile(r"^ *([0-9a-f]+): [0-9a-f]+ +(.*)", re.MULTILINE)
_FMA = r"^ffma\b"
_MEMORY = r"^(?:l?load|l?store|stack_|l?atomic)"
_CONTROL = r"^(?:wait|jmp_|if|else|while|break|pop_exec|barrier|stop)"
_SLOTS = "ab"
_WAVE = 32


def describe(listing: str) -> Counts:
    summary = re.findall(r"^CS shader: (.*)", listing, re.MULTILINE)[0]
    stats = {name: int(n) for n, name in re.findall(r"(\d+)(?::\d+)? ([^,]+)", summary)}
    places: dict[int, int] = {}
    code: list[str] = []
    for address, text in _INSTRUCTION.findall(listing):
        if int(address, 16) in places:
            break  # The preamble follows, numbered from 0 again. It runs once for a dispatch.
        places[int(address, 16)] = len(code)
        code.append(text.strip())
    jumps = (
        (places[address + int(jump[1])], i)
        for address, i in places.items()
        if (jump := re.fullmatch(r"jmp_\w+ +(-\d+)", code[i]))
    )
    loop = hottest(inner_loops(code, jumps) or [code], _FMA, _MEMORY)
    stalls, overlap = scoreboard_hiding(map(_dependencies, loop))
    return Counts(
        regs=-(-stats["gprs"] // 2),  # AGX counts halves.
        spills=stats["spills:fills"],
        scratch=stats["scratch"],
        waves=stats["threads"] // _WAVE,
        bytes=stats["code size"],
        instrs=stats["instrs"],
        all_loads=_widths(code, "load"),
        stores=_widths(code, "store"),
        loop=len(loop),
        valu=len(loop) - count(loop, _MEMORY) - count(loop, _CONTROL),
        fma=count(loop, _FMA),
        idiv=(_divisions(loop), _divisions(code)),
        lds_rd=count(loop, "^lload"),
        barriers=count(loop, "^barrier"),
        loads=_widths(loop, "load"),
        stalls=stalls,
        overlap=overlap,
    )


def _widths(code: list[str], access: str) -> Counter[int]:
    found = (re.match(rf"{access} .*, i(\d+), ([xyzw]+)", line) for line in code)
    return Counter(int(m[1]) * len(m[2]) for m in found if m)


def _divisions(code: list[str]) -> int:
    return min(count(code, "^rcp"), count(code, "^f_to_u32"))


def _dependencies(line: str) -> tuple[set[int], int | None, bool]:
    wait = re.match(r"wait +(\w)", line)
    load = re.match(r"load .*, (\w)$", line)
    return (
        {_SLOTS.index(wait[1])} if wait else set(),
        _SLOTS.index(load[1]) if load else None,
        bool(re.match(_FMA, line)),
    )

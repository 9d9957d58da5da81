"""Reads the listings of ACO, Mesa's compiler for AMD's GPUs."""

import re
from collections import Counter

from benchmarks.isa.counts import Counts, count, hottest, inner_loops

_FMA = r"v_(?:dual_)?(?:fma|fmac|fmaak|fmamk|mac|mad)_f32"
_LOAD = re.compile(r"(?:buffer|global)_load_(?:dword(?:x(\d))?|b(\d+))")
_STORE = re.compile(r"(?:buffer|global)_store_(?:dword(?:x(\d))?|b(\d+))")


def describe(listing: str) -> Counts:
    stats = {name: int(n) for name, n in re.findall(r"^(.+): (\d+)$", listing, re.MULTILINE)}
    code = [line.strip() for line in re.findall(r"^(BB\d+:|\t\w[^;\n]*)", listing, re.MULTILINE)]
    labels = {line[:-1]: i for i, line in enumerate(code) if line.endswith(":")}
    jumps = ((labels[to], i) for i, line in enumerate(code) if (to := line.split()[-1]) in labels)
    loop = hottest(inner_loops(code, jumps) or [code], _FMA, "buffer_|ds_")
    stalls, overlap = _latency_hiding(loop)
    return Counts(
        regs=stats["VGPRs"],
        sgpr=stats["Pre-Sched SGPRs"],  # RDNA always allots 128, so this gives the demand.
        spills=stats["Spilled VGPRs"],
        scratch=stats["Scratch size"],
        lds=stats["LDS size"],
        waves=stats["Subgroups per SIMD"],
        bytes=stats["Code size"],
        instrs=stats["Instructions"],
        all_loads=_widths(code, _LOAD),
        stores=_widths(code, _STORE),
        loop=len(loop) - count(loop, r"^BB\d+:"),
        valu=count(loop, r"(?:^|:: )v_"),
        fma=count(loop, _FMA),
        idiv=(_divisions(loop), _divisions(code)),
        lds_rd=count(loop, "^ds_(?:read|load)"),
        barriers=count(loop, "s_barrier"),
        loads=_widths(loop, _LOAD),
        stalls=stalls,
        overlap=overlap,
    )


def _widths(code: list[str], access: re.Pattern[str]) -> Counter[int]:
    return Counter(int(m[2] or 32 * int(m[1] or 1)) for m in map(access.match, code) if m)


def _divisions(code: list[str]) -> int:
    """An integer division goes through a float reciprocal and back."""
    return min(count(code, "v_rcp_"), count(code, "v_cvt_u32_f32"))


def _latency_hiding(loop: list[str]) -> tuple[int, int]:
    """Loads return in order, and ``vmcnt(n)`` waits until at most n are left."""
    stalls = overlap = in_flight = since_load = 0
    for line in loop:
        if _LOAD.match(line):
            in_flight, since_load = in_flight + 1, 0
        elif wait := re.search(r"vmcnt\((\d+)\)", line):
            left = min(in_flight, int(wait[1]))
            stalls += in_flight > left == since_load == 0
            in_flight = left
        elif in_flight:
            fmas = len(re.findall(_FMA, line))
            overlap, since_load = overlap + fmas, since_load + fmas
    return stalls, overlap

"""The command line."""

import argparse
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks import isa
from benchmarks.isa.counts import LEGEND
from benchmarks.isa.variants import record

_SUMMARY = {
    "navi21": ("regs", "waves", "fma", "overlap", "fma%", "all_loads", "stores"),
    "apple": ("regs", "spills"),
    "nvidia": ("regs", "spills"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.isa",
        description=isa.__doc__,
        epilog=f"columns:\n{LEGEND}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="WGSL (default: the variants of typical calls)")
    add(
        "--gpu",
        action="append",
        choices=isa.GPUS,
        help="may be repeated (default: navi21, or with no files a summary of three)",
    )
    add("--unchecked", action="store_true", help="leave out naga's bounds checks and loop guards")
    add("--asm", type=Path, metavar="FOLDER", help="keep the listings and their WGSL there")
    options = parser.parse_intermixed_args()
    try:
        if not (options.files or options.gpu or options.asm):
            print(summary(unchecked=options.unchecked))
            return
        for gpu in options.gpu or ["navi21"]:
            sources = read(options.files) if options.files else distinct(main_variants(gpu))
            report(gpu, sources, unchecked=options.unchecked, asm=options.asm)
    except (OSError, UnicodeError, subprocess.CalledProcessError, isa.CompileError) as error:
        sys.exit(str(error))


def read(files: list[Path]) -> dict[str, str]:
    """Name each source by its file's stem, or by its path if stems repeat."""
    are_distinct = len({file.stem for file in files}) == len(files)
    return {f.stem if are_distinct else str(f): f.read_text(encoding="utf-8") for f in files}


def main_variants(gpu: str) -> dict[str, str]:
    """The source of each variant that does a typical call's work."""
    variants = record(isa.GPUS[gpu].kind, isa.GPUS[gpu].backend)
    return {variant.name: variant.source for variant in variants if variant.is_main}


def distinct(sources: Mapping[str, str]) -> dict[str, str]:
    """Keep each source under its first name only."""
    first = {source: name for name, source in reversed(list(sources.items()))}
    return {name: source for name, source in sources.items() if first[source] == name}


def summary(*, unchecked: bool) -> str:
    """The table of docs/internals/measurements.md."""
    sources = {gpu: main_variants(gpu) for gpu in _SUMMARY}
    counts = {gpu: isa.measure(gpu, own, unchecked=unchecked) for gpu, own in sources.items()}
    columns = [(gpu, column) for gpu, own in _SUMMARY.items() for column in own]
    table = [["variant", *map(" ".join, columns)], ["---"] * (1 + len(columns))]
    for name in dict.fromkeys(name for own in sources.values() for name in distinct(own)):
        cells = {gpu: own[name].cells() for gpu, own in counts.items() if name in own}
        table.append([name, *(cells[gpu][c] if gpu in cells else "" for gpu, c in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in table)


def report(gpu: str, sources: Mapping[str, str], *, unchecked: bool, asm: Path | None) -> None:
    rows = []
    for name, listing in isa.listings(gpu, sources, unchecked=unchecked).items():
        if asm:
            asm.mkdir(parents=True, exist_ok=True)
            stem = f"{name.replace('/', '_')}.{gpu}"
            (asm / f"{stem}.s").write_text(listing, encoding="utf-8")
            (asm / f"{stem}.wgsl").write_text(sources[name], encoding="utf-8")
        rows.append({"shader": name} | isa.GPUS[gpu].describe(listing).cells())
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    print(f"{gpu}: {isa.GPUS[gpu].title}, by Mesa's compiler. These are counts, not timings.")
    for name, *cells in table:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
    print(flush=True)


if __name__ == "__main__":
    main()

"""The command line."""

import argparse
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks import isa
from benchmarks.isa.compilers import Gpu
from benchmarks.isa.counts import LEGEND
from benchmarks.isa.variants import record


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
        help="may be repeated (default: navi21, or with no files one of each maker)",
    )
    add("--unchecked", action="store_true", help="leave out naga's bounds checks and loop guards")
    add("--asm", type=Path, metavar="FOLDER", help="keep the listings and their WGSL there")
    options = parser.parse_intermixed_args()
    try:
        for gpu in options.gpu or (["navi21"] if options.files else ["navi21", "apple", "nvidia"]):
            sources = read(options.files) if options.files else typical(isa.GPUS[gpu])
            report(gpu, sources, unchecked=options.unchecked, asm=options.asm)
    except (OSError, UnicodeError, subprocess.CalledProcessError, isa.CompileError) as error:
        sys.exit(str(error))


def read(files: list[Path]) -> dict[str, str]:
    """Name each source by its file's stem, or by its path if stems repeat."""
    are_distinct = len({file.stem for file in files}) == len(files)
    return {f.stem if are_distinct else str(f): f.read_text(encoding="utf-8") for f in files}


def typical(gpu: Gpu) -> dict[str, str]:
    """The variants that do each call's work, under the first call that uses them."""
    names: dict[str, str] = {}
    for variant in record(gpu.kind, gpu.backend):
        if variant.is_main:
            names.setdefault(variant.source, variant.name)
    return {name: source for source, name in names.items()}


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

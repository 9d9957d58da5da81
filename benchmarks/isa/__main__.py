"""The command line."""

import argparse
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks import isa
from benchmarks.isa.counts import LEGEND


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.isa",
        description=isa.__doc__,
        epilog=f"columns:\n{LEGEND}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="WGSL, with the entry point `main`")
    add("--gpu", action="append", choices=isa.GPUS, help="may be repeated (default: navi21)")
    add("--unchecked", action="store_true", help="leave out naga's bounds checks and loop guards")
    add("--asm", type=Path, metavar="FOLDER", help="keep the listings there, as SHADER.GPU.s")
    options = parser.parse_intermixed_args()
    try:
        for gpu in options.gpu or ["navi21"]:
            report(gpu, read(options.files), unchecked=options.unchecked, asm=options.asm)
    except (OSError, UnicodeError, subprocess.CalledProcessError, isa.CompileError) as error:
        sys.exit(str(error))


def read(files: list[Path]) -> dict[str, str]:
    """Name each source by its file's stem, or by its path if stems repeat."""
    are_distinct = len({file.stem for file in files}) == len(files)
    return {f.stem if are_distinct else str(f): f.read_text(encoding="utf-8") for f in files}


def report(gpu: str, sources: Mapping[str, str], *, unchecked: bool, asm: Path | None) -> None:
    rows = []
    for name, listing in isa.listings(gpu, sources, unchecked=unchecked).items():
        if asm:
            asm.mkdir(parents=True, exist_ok=True)
            (asm / f"{name.replace('/', '_')}.{gpu}.s").write_text(listing)
        rows.append({"shader": name} | isa.GPUS[gpu].describe(listing).cells())
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    print(f"{gpu}: {isa.GPUS[gpu].title}, by Mesa's compiler. These are counts, not timings.")
    for name, *cells in table:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")


if __name__ == "__main__":
    main()

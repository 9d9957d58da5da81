"""Checks, tunes, tests and benchmarks this machine's GPU from a pack, with no network."""

import argparse
import json
import os
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.offline import CONTENTS, DEFAULT_PACK, ROOT, plan
from benchmarks.offline.environment import make_environment, naming_nvidia
from benchmarks.offline.parts import Part, limit_of, run_part
from benchmarks.offline.report import Report, figures_of


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-run", description=__doc__)
    names = ", ".join(part.name for part in plan.measurements(DEFAULT_PACK, software=False))
    add = parser.add_argument
    add("names", nargs="*", metavar="PART", help=f"(default: all of {names})")
    add("--pack", type=Path, default=DEFAULT_PACK, metavar="FOLDER", help="(build/gpu-pack)")
    add(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or ROOT / "build" / "gpu-run",
        metavar="FOLDER",
        help="gets report.txt and figures.json (default: $OUT, else build/gpu-run)",
    )
    add("--time-limit", type=int, default=525, metavar="N", help="seconds in all (%(default)s)")
    return parser


@dataclass
class Run:
    """The parts of a report, against one deadline."""

    report: Report
    work: Path
    variables: dict[str, str]
    deadline: float

    def do(self, part: Part, variables: dict[str, str] | None = None) -> None:
        # Time that was kept from the installation would be of no use to any later part.
        place = self.report.parts.index(part)
        later = [] if part.name == "install" else self.report.parts[place + 1 :]
        limit = limit_of(part, later, self.deadline - time.monotonic())
        run_part(part, limit, self.work, variables or self.variables, self.report.write)
        print(f"{part.name}: {part.status}, in {part.seconds:.0f} s", flush=True)

    def find_adapter(self, listing: Part) -> bool:
        """Note the best adapter, and return whether there may be one."""
        self.do(listing)
        if not _has_vulkan_hardware(listing) and (named := naming_nvidia(self.variables)):
            again = plan.list_adapters("adapters-nvidia")
            self.report.parts.insert(self.report.parts.index(listing) + 1, again)
            self.do(again, named)
            if _has_vulkan_hardware(again):
                self.variables, listing = named, again
        adapters = figures_of(listing).get("adapters")
        self.report.adapter = adapters[0] if adapters else None
        # A listing that crashed or hung proves nothing, so the other parts still get their turn.
        return adapters != []


def _has_vulkan_hardware(listing: Part) -> bool:
    adapters = figures_of(listing).get("adapters", [])
    return any(a["backend"] == "Vulkan" and a["kind"] != "software" for a in adapters)


def check_pack(pack: Path) -> None:
    if not (pack / CONTENTS).is_file():
        sys.exit(f"There is no pack in {pack}. Make one with scripts/gpu-pack, and carry it here.")
    contents = json.loads((pack / CONTENTS).read_text())
    python, arch = "{}.{}".format(*sys.version_info), platform.machine()
    if (contents["python"], contents["arch"]) != (python, arch):
        sys.exit(
            f"The pack is for Python {contents['python']} on {contents['arch']}. Set PYTHON to "
            f"such an interpreter, or pack with `scripts/gpu-pack --python {python} --arch {arch}`."
        )


def choose_parts(pack: Path, names: Sequence[str], *, software: bool) -> list[Part]:
    parts = {part.name: part for part in plan.measurements(pack, software=software)}
    for name in names:
        if name not in parts:
            sys.exit(f"There is no part {name!r}. There are: {', '.join(parts)}.")
    return [part for name, part in parts.items() if not names or name in names]


def main() -> int:
    """Exit with 1 unless every part passed. A missed target is a figure, and no failure."""
    args = make_parser().parse_args()
    deadline = time.monotonic() + args.time_limit
    pack, out = args.pack.resolve(), args.out.resolve()
    check_pack(pack)
    install, listing = plan.install(pack), plan.list_adapters("adapters")
    report = Report(out, [install, listing, *choose_parts(pack, args.names, software=False)])
    try:
        out.mkdir(parents=True, exist_ok=True)
        report.write()
    except OSError as error:
        sys.exit(f"The report cannot be written in {out}: {error}")
    # Each part has its own process group, which a signal to this process would not reach.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="gpu-run-", ignore_cleanup_errors=True) as work:
        run = Run(report, Path(work), make_environment(pack, Path(work)), deadline)
        try:
            run.do(install)
            if install.passed and run.find_adapter(listing):
                parts = choose_parts(pack, args.names, software=report.is_software)
                report.parts[-len(parts) :] = parts
                for part in parts:
                    run.do(part)
        except KeyboardInterrupt:
            print("Interrupted.")
        report.write()
        print(f"\n{report.summary()}\n\nEach part's output is in {out / 'report.txt'}")
    return int(not all(part.passed for part in report.parts))


if __name__ == "__main__":
    sys.exit(main())

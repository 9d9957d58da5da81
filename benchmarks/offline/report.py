"""A run's two files, which are written anew every second: report.txt and figures.json."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import targets
from benchmarks.files import write_json, write_text
from benchmarks.offline.parts import Part

# A part that floods its output keeps this much of each end.
_KEPT_BYTES = 2**17


@dataclass
class Report:
    out: Path
    parts: list[Part]
    adapter: dict[str, str] | None = None

    @property
    def is_software(self) -> bool:
        return self.adapter is not None and self.adapter["kind"] == "software"

    def summary(self) -> str:
        lines = [f"Adapter: {self.adapter['name'] if self.adapter else 'none was listed'}"]
        if self.is_software:
            lines.append("THIS IS A SOFTWARE ADAPTER, at reduced sizes. No figure is a GPU's.")
        benchmarks = [figures for part in self.parts if "machine" in (figures := figures_of(part))]
        lines += ["", targets.text(benchmarks), "", "Parts"]
        lines += [f"  {part.name:<20}{part.seconds:5.0f} s  {part.status}" for part in self.parts]
        return "\n".join(lines)

    def write(self) -> None:
        mark = f" [{targets.NOT_A_GPU}]" if self.is_software else ""
        sections = [
            f"==== {part.name}: {part.status}{mark}\n{_both_ends(part.output)}"
            for part in self.parts
            if part.output and part.output.exists()
        ]
        write_text(self.out / "report.txt", "\n\n".join([self.summary(), *sections]) + "\n")
        parts = {
            part.name: {"status": part.status, "seconds": part.seconds, "figures": figures_of(part)}
            for part in self.parts
        }
        write_json(self.out / "figures.json", {"adapter": self.adapter, "parts": parts})


def figures_of(part: Part) -> dict[str, Any]:
    """What the part has saved so far, beside its output."""
    if part.output is None or not (path := part.output.with_suffix(".json")).exists():
        return {}
    return json.loads(path.read_text("utf-8"))


def _both_ends(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(_KEPT_BYTES)
        if (left_out := path.stat().st_size - 2 * _KEPT_BYTES) > 0:
            file.seek(left_out, os.SEEK_CUR)
            text += f"\n[{left_out:,} bytes are left out]\n".encode()
        return (text + file.read(_KEPT_BYTES)).decode(errors="replace").rstrip()

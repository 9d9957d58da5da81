"""Draws the sweep: a panel for each estimator, in which a miss lies above the line."""

import math
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.sweep.measure import ALLOWED_SECONDS, ALLOWED_SHARE, Point
from benchmarks.sweep.subjects import CALLS, WIDTHS

FORMATS = ("png", "svg", "pdf")
_COLUMNS = 5
_COLOURS = dict(zip(CALLS, ("#0072b2", "#e69f00", "#009e73"), strict=True))
_DASHES = dict(zip(WIDTHS, ("--", "-"), strict=True))


def draw(points: list[Point], machine: dict[str, Any], path: Path) -> None:
    names = list(dict.fromkeys(point.estimator for point in points))
    columns, lines = min(_COLUMNS, len(names)), math.ceil(len(names) / _COLUMNS)
    figure = Figure(figsize=(9.5, 1.2 + 1.5 * lines), layout="constrained")
    panels = figure.subplots(lines, columns, sharex=True, sharey=True, squeeze=False).ravel()
    top = 1.1 * max(1.1, *(point.seconds / point.allowed for point in points))
    for name, panel in zip(names, panels, strict=False):
        panel.axhspan(1, top, color="#d55e00", alpha=0.12, linewidth=0)
        panel.axhline(1, color="#d55e00", linewidth=0.8)
        for call, width in product(CALLS, WIDTHS):
            own = [p for p in points if (p.estimator, p.call, p.width) == (name, call, width)]
            rows, shares = [p.rows for p in own], [p.seconds / p.allowed for p in own]
            panel.plot(rows, shares, _DASHES[width], color=_COLOURS[call], marker=".", linewidth=1)
        panel.set(xscale="log", ylim=(0, top))
        panel.set_title(name.replace("HistGradient", "…"), fontsize=9)
        panel.minorticks_off()
        panel.tick_params(labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(names) :]:
        panel.set_visible(False)

    keys = [Line2D([], [], color=colour, label=call) for call, colour in _COLOURS.items()]
    keys += [
        Line2D([], [], color="gray", ls=ls, label=f"{n} features") for n, ls in _DASHES.items()
    ]
    limit = f"scikit-learn's time + {ALLOWED_SHARE:.0%} + {ALLOWED_SECONDS * 1000:g} ms"
    title = f'Time under device="auto", where 1 is {limit}'
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False, title=title)
    gpu = ", and a GPU" if any(point.device == "gpu" for point in points) else ""
    figure.supxlabel(f"rows ({machine['cpu']}, threads: {machine['threads']}{gpu})", fontsize=9)
    figure.savefig(path, dpi=100)

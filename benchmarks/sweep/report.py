"""The sweep as tables for people and as JSON for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from benchmarks.report import aligned, duration
from benchmarks.sweep.measure import (
    ALLOWED_BYTES,
    ALLOWED_MEMORY_FACTOR,
    ALLOWED_SECONDS,
    ALLOWED_SHARE,
    AwkwardPoint,
    Point,
)
from benchmarks.sweep.subjects import CALLS, Subject

_LIMIT = f"{ALLOWED_SHARE:.0%} plus {ALLOWED_SECONDS * 1000:g} ms behind scikit-learn"
# Below these, a figure is fixed cost and noise, so growth is counted from them.
_LEAST_SECONDS, _LEAST_BYTES = 1e-3, 2**20
# Outgrowing a cache slows any code down, so growth is listed only from this multiple of the work's.
_STEEP = 1.5

_LEGEND = f"""\
sweep: device="auto" beside scikit-learn, on synthetic float64 blobs, in turns in one process
  margin  the time to spare before scrygpu is {_LIMIT}
  memory  how far resident memory rose in scrygpu's first call
  growth  since a tenth of the rows: of the work, scrygpu's time and its memory, counted from at
          least 1 ms and 1 MiB
  wgpu    whether it had been imported by then, by any estimator"""

_Growth = dict[str, float]


def text(subjects: list[Subject], points: list[Point]) -> str:
    growth, parts = _growth(points), [_LEGEND]
    titles = ["", "width", "rows", "scikit-learn", "scrygpu", "margin", "", "memory"]
    titles += ["growth: work", "time", "memory", "on", "wgpu"]
    for subject in subjects:
        own = [point for point in points if point.estimator == subject.row.name]
        own.sort(key=lambda point: (CALLS.index(point.call), point.width, point.rows))
        rows = aligned([titles, *(_row(point, growth[point]) for point in own)])
        parts.append("\n  ".join([f"{subject.name}: {subject.description}", *rows]))
    parts.append("\n".join(_summary(points, growth)))
    return "\n\n".join(parts)


def awkward_text(points: list[AwkwardPoint]) -> str:
    titles = ["data", "", "rows", "width", "scikit-learn", "scrygpu", "", "their MiB", "ours", ""]
    rows = [
        [
            point.case,
            f"{point.estimator} {point.call}".strip(),
            f"{point.rows:,}",
            f"{point.width:,}",
            duration(point.sklearn_seconds),
            duration(point.seconds),
            "MISS" * (point.margin < 0),
            *(f"{(n or 0) / 2**20:.0f}" for n in (point.sklearn_peak_bytes, point.peak_bytes)),
            "MISS" * point.exceeds_memory,
        ]
        for point in points
    ]
    slow, large = sum(p.margin < 0 for p in points), sum(p.exceeds_memory for p in points)
    return "\n  ".join(["sweep: awkward data", *aligned([titles, *rows])]) + (
        f"\nsweep: {slow} of {len(points)} awkward points are more than {_LIMIT}, and {large} "
        f"take over {ALLOWED_MEMORY_FACTOR} times its memory plus {ALLOWED_BYTES >> 20} MiB"
    )


def record(points: list[Point], awkward: list[AwkwardPoint], failure: str | None) -> dict[str, Any]:
    growth = _growth(points)
    return {
        "allowed": {"share": ALLOWED_SHARE, "seconds": ALLOWED_SECONDS},
        "failure": failure,
        "points": [asdict(p) | {"margin_seconds": p.margin, "growth": growth[p]} for p in points],
        "awkward": [asdict(p) | {"margin_seconds": p.margin} for p in awkward],
    }


def _growth(points: list[Point]) -> dict[Point, _Growth]:
    at = {(p.estimator, p.call, p.width, p.rows): p for p in points}
    return {p: _since(at.get((p.estimator, p.call, p.width, p.rows // 10)), p) for p in points}


def _since(before: Point | None, point: Point) -> _Growth:
    if before is None:
        return {}
    figures = {
        "work": (before.work, point.work, 0),
        "time": (before.seconds, point.seconds, _LEAST_SECONDS),
        "sklearn_time": (before.sklearn_seconds, point.sklearn_seconds, _LEAST_SECONDS),
        "memory": (before.peak_bytes, point.peak_bytes, _LEAST_BYTES),
        "sklearn_memory": (before.sklearn_peak_bytes, point.sklearn_peak_bytes, _LEAST_BYTES),
    }
    return {
        name: max(new, least) / max(old, least)
        for name, (old, new, least) in figures.items()
        if old is not None and new is not None
    }


def _row(point: Point, growth: _Growth) -> list[str]:
    return [
        point.call,
        str(point.width),
        f"{point.rows:,}",
        duration(point.sklearn_seconds),
        duration(point.seconds),
        f"{point.margin * 1000:+.2f} ms",
        "WRONG" if not point.agrees else "MISS" if point.margin < 0 else "",
        "-" if point.peak_bytes is None else f"{point.peak_bytes / 2**20:.1f} MiB",
        *(f"{growth[name]:.1f}x" if name in growth else "-" for name in ("work", "time", "memory")),
        point.device,
        "yes" if point.wgpu_imported else "no",
    ]


def _summary(points: list[Point], growth: dict[Point, _Growth]) -> Iterator[str]:
    def named(point: Point) -> str:
        return f"  {point.estimator}, {point.call}, {point.rows:,} x {point.width}"

    misses = [point for point in points if point.margin < 0]
    yield f"sweep: {len(misses)} of {len(points)} points are more than {_LIMIT}"
    for point in misses:
        yield f"{named(point)}: {duration(point.seconds)} against {duration(point.sklearn_seconds)}"

    steep = [
        f"{named(point)}: {name} {grown[name]:.1f}x, work {grown['work']:.1f}x, "
        f"scikit-learn's {name} {grown[f'sklearn_{name}']:.1f}x"
        for point, grown in growth.items()
        for name in ("time", "memory")
        if name in grown and grown[name] > _STEEP * grown["work"]
    ]
    yield f"sweep: {len(steep)} times or memories grew over {_STEEP} times as fast as the work"
    yield from steep

    imported = {point.rows: "yes" if point.wgpu_imported else "no" for point in points}
    sizes = ", ".join(f"{rows:,} rows {answer}" for rows, answer in imported.items())
    yield f"sweep: wgpu imported: {sizes}"

    if wrong := [point for point in points if not point.agrees]:
        yield f"sweep: FAILED, {len(wrong)} answers differ from scikit-learn's"
        yield from (f"{named(point)}: the error is {point.error:.1e}" for point in wrong)

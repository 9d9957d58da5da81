"""The figures as tables for people and as JSON for programs."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from benchmarks.job import Job, Settings
from benchmarks.measure import Result
from benchmarks.targets import NOT_A_GPU

LEGEND = """\
cold      the first run in a fresh process: imports are left out, starting the device is counted
          (a process that is kept from an earlier job has no cold time or memory: see --processes)
warm      the median of the later runs, with half their range
speed-up  the first row's time over this row's
memory    how far resident memory rose during the cold run
error     the distance from the first row's answer; every run is checked before its time counts"""


def header(machine: dict[str, Any], settings: Settings) -> str:
    rows = [["CPU", "{cpu}, {cores} cores, {threads} threads".format_map(machine)]]
    for blas in machine["blas"]:
        text = "{internal_api} {version}, {architecture} kernel, {num_threads} threads"
        rows.append(["BLAS", text.format_map(blas)])
    for adapter in machine["adapters"]:
        used = " (under test)" if settings.gpu == f"gpu:{adapter['index']}" else ""
        text = "gpu:{index} {name}, {kind}, {backend}, {driver}"
        rows.append(["Adapter", text.format_map(adapter) + used])
    if torch := machine["torch"]:
        devices = "; ".join(f"{name}: {text}" for name, text in torch["devices"].items())
        rows.append(["PyTorch", f"{torch['version']}; {devices}"])
    rows.append(["System", machine["system"]])
    rows.append(["Versions", ", ".join(" ".join(pair) for pair in machine["versions"].items())])

    lines = [f"{name:<10}{text}" for name, text in rows]
    if kernel := machine["openblas_coretype"]:
        lines.append(f"OPENBLAS_CORETYPE={kernel} is set: it may slow NumPy's BLAS, not PyTorch's.")
    if settings.gpu is None:
        lines.append("There is no hardware adapter, so scrygpu runs on the CPU only.")
    if settings.software:
        lines.append("A software adapter runs shaders on the CPU: its times say nothing of a GPU.")
    if settings.quick:
        lines.append("Quick mode: the sizes are too small to compare speeds by.")
    return "\n".join(lines)


def table(job: Job, results: list[Result]) -> str:
    rows = [["", "cold", "speed-up", "warm", "", "speed-up", "memory", "error"]]
    rows += [_row(result, baseline=results[0]) for result in results if not result.failure]
    lines = aligned(rows)
    for result in results:
        if details := ", ".join(_details(job, result)):
            lines.append(f"{result.contender}: {details}")
    mark = f" [{NOT_A_GPU}]" if any(result.software for result in results) else ""
    return "\n  ".join([f"{job.name}: {job.description}{mark}", *lines])


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def record(job: Job, results: list[Result]) -> dict[str, Any]:
    return {
        "name": job.name,
        "description": job.description,
        "flops": job.flops,
        "bytes_moved": job.bytes_moved,
        "results": [asdict(result) for result in results],
    }


def _row(result: Result, baseline: Result) -> list[str]:
    comparable = not (result.software or baseline.failure)
    spread = (max(result.warm_seconds) - min(result.warm_seconds)) / 2 / result.warm
    return [
        result.contender,
        duration(result.cold) if result.cold else "-",
        f"{baseline.cold / result.cold:.2f}x"
        if comparable and result.cold and baseline.cold
        else "-",
        duration(result.warm),
        f"+-{spread:.0%}" if len(result.warm_seconds) > 1 else "",
        f"{baseline.warm / result.warm:.2f}x" if comparable else "-",
        "-" if result.peak_bytes is None else f"{result.peak_bytes / 2**20:.1f} MiB",
        "-" if result is baseline else f"{result.error:.0e}",
    ]


def _details(job: Job, result: Result) -> Iterator[str]:
    if result.failure:
        yield f"FAILED, {result.failure}"
        return
    if job.flops and not result.software:
        yield f"{job.flops / result.warm / 1e9:,.1f} GFLOP/s"
    if job.bytes_moved and not result.software:
        yield f"{job.bytes_moved / result.warm / 1e9:,.2f} GB/s"
    for name, values in result.notes.items():
        yield f"{name} {statistics.median(values):.2f}"
    for name, count in result.counters.items():
        yield f"{name} {count:,}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.2f} ms"

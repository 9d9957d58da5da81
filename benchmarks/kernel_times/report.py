"""Sums a job's timings up, kernel by kernel, for JSON and as a table."""

import statistics
from collections import defaultdict
from typing import Any

from benchmarks.kernel_times.jobs import KernelJob
from benchmarks.kernel_times.timestamps import Timing

LEGEND = """\
Times are the device's, in microseconds, with each dispatch in a pass of its own. A kernel's rates
follow from the cost that it declares, and those of the whole from the job's least work."""

_COLUMNS = {"workgroups": 16, "runs": 7, "median us": 12, "share": 7, "GFLOP/s": 11, "GB/s": 9}


def record(job: KernelJob, timings: list[Timing]) -> dict[str, Any]:
    """The kernels are in the order in which they first ran."""
    rows: dict[object, list[Timing]] = defaultdict(list)
    for timing in timings:
        kernel = timing.kernel
        rows[kernel.serial if job.by_dispatch else (kernel.shader, kernel.sizes)].append(timing)
    seconds = sum(timing.seconds for timing in timings)
    kernels = [_kernel(row, seconds, job.exact_costs) for row in rows.values()]
    whole = {"name": "the whole", "runs": job.calls, "microseconds": seconds / job.calls * 1e6}
    whole |= _rates(job.flops, job.bytes_moved, seconds / job.calls)
    totals = [whole]
    if job.by_dispatch:
        # The heaviest dispatch runs once a step. One that also runs between epochs counts too.
        steps = len(max(rows.values(), key=lambda row: len(row) * row[0].kernel.cost.flops))
        step = [kernel["microseconds"] for kernel in kernels if kernel["runs"] >= steps]
        name = f"a step of {len(step)} dispatches"
        totals.insert(0, {"name": name, "runs": steps, "microseconds": sum(step)})
    return {"kernels": kernels, "totals": totals}


def table(figures: dict[str, Any]) -> str:
    rows = [_line("", *_COLUMNS)]
    for row in (*figures["kernels"], *figures["totals"]):
        rates = (row.get("flops_per_second"), row.get("bytes_per_second"))
        rows.append(
            _line(
                row["name"],
                "-".join(map(str, dict.fromkeys(row.get("workgroups", ())))),
                str(row["runs"]),
                f"{row['microseconds']:,.1f}",
                f"{row['share']:.0%}" if "share" in row else "",
                *(f"{rate / 1e9:,.1f}" if rate else "" for rate in rates),
            )
        )
    return "\n".join(rows)


def _line(name: str, *cells: str) -> str:
    return f"  {name:<32}{''.join(map(str.rjust, cells, _COLUMNS.values()))}".rstrip()


def _kernel(timings: list[Timing], job_seconds: float, exact_costs: bool) -> dict[str, Any]:
    kernels, times = zip(*timings, strict=True)
    workgroups = [kernel.workgroups for kernel in kernels]
    flops = sum(kernel.cost.flops for kernel in kernels)
    bytes_moved = sum(kernel.cost.memory_bytes for kernel in kernels)
    return {
        "name": f"{kernels[0].shader.name} {kernels[0].sizes}".rstrip(),
        "workgroups": [min(workgroups), max(workgroups)],
        "runs": len(times),
        "microseconds": statistics.median(times) * 1e6,
        "share": sum(times) / job_seconds if job_seconds else 0,
        **(_rates(flops, bytes_moved, sum(times)) if exact_costs else {}),
    }


def _rates(flops: float | None, bytes_moved: float | None, seconds: float) -> dict[str, float]:
    """A short dispatch can begin and end within one tick, and then has no rate."""
    amounts = {"flops_per_second": flops, "bytes_per_second": bytes_moved}
    return {name: amount / seconds for name, amount in amounts.items() if amount and seconds > 0}

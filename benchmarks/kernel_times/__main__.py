"""Times the chosen jobs' kernels, and reports each as it ends. Exits with 1 if any job failed."""

import argparse
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

import scrygpu
from benchmarks.files import write_json
from benchmarks.kernel_times import report
from benchmarks.kernel_times.jobs import KernelJob, all_jobs
from benchmarks.kernel_times.timestamps import KernelTimer
from benchmarks.options import choose_fashion_mnist, choose_jobs
from benchmarks.targets import NOT_A_GPU
from scrygpu._runtime.adapters import find_adapter


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.kernel_times",
        description="Time each kernel of some real jobs on the device, by timestamp queries.",
    )
    add = parser.add_argument
    add("names", nargs="*", help="jobs, such as mlp, ops or 'matmul.4096*' (default: all)")
    add("--list", action="store_true", help="name the jobs and stop")
    add("--quick", action="store_true", help="tiny sizes, which a software adapter always gets")
    add("--json", type=Path, metavar="PATH", help="also write every figure to this file")
    add("--adapter", type=int, default=0, metavar="INDEX", help="from `scrygpu info`")
    add("--fashion-mnist", type=Path, metavar="FOLDER", help="as for `python -m benchmarks`")
    return parser


def measure(job: KernelJob, timer: KernelTimer) -> dict[str, Any]:
    run = job.prepare(timer.gpu)
    run()  # compiles the shaders, and wakes the device's clocks

    def repeat() -> None:
        for _ in range(job.calls):
            run()

    if not (timings := timer.time(repeat)):
        raise RuntimeError("no shader ran")
    return report.record(job, timings)


def main() -> int:
    args = make_parser().parse_args()
    if args.json and not args.json.parent.is_dir():
        sys.exit(f"There is no folder {args.json.parent} to write {args.json.name} in.")
    adapter = find_adapter(f"gpu:{args.adapter}")
    software = adapter.kind == "software"
    folder = choose_fashion_mnist(args.fashion_mnist)
    jobs = choose_jobs([*all_jobs(args.quick or software, folder)], args.names)
    if args.list:
        print("\n".join(f"{job.name}: {job.description}" for job in jobs))
        return 0

    warnings.simplefilter("ignore", ConvergenceWarning)
    timer = KernelTimer(adapter)
    print(f"{adapter}, whose clock ticks every {timer.period:g} ns\n{report.LEGEND}")
    document = {"adapter": str(adapter), "software": software, "tick_ns": timer.period, "jobs": []}
    mark = f" [{NOT_A_GPU}]" if software else ""
    for job in jobs:
        # The name comes first, so that a report which a driver cuts off shows where.
        print(f"\n{job.name}: {job.description}{mark}", flush=True)
        try:
            figures = measure(job, timer)
            print(report.table(figures), flush=True)
        except Exception as error:
            traceback.print_exc()
            figures = {"failure": f"{type(error).__name__}: {error}"}
            print(f"  FAILED, {figures['failure']}", flush=True)
        document["jobs"].append({"name": job.name, "description": job.description, **figures})
        if args.json:
            write_json(args.json, document)
    return int(any("failure" in job for job in document["jobs"]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except scrygpu.DeviceError as error:
        sys.exit(str(error))

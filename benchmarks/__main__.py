"""Chooses the jobs, runs them and reports. Exits with 1 if any contender failed."""

import importlib.util
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from benchmarks import report, targets
from benchmarks.files import write_json
from benchmarks.job import Job, Settings
from benchmarks.machine import describe
from benchmarks.measure import Result, measure
from benchmarks.options import choose_fashion_mnist, choose_jobs, make_parser
from benchmarks.suites import all_jobs
from benchmarks.sweep import report as sweep_report
from benchmarks.sweep.awkward import AWKWARD
from benchmarks.sweep.measure import AwkwardPoint, Point, sweep
from benchmarks.sweep.subjects import SUBJECTS, Subject
from benchmarks.worker import Workers

SWEEP_SECONDS = 80
SHORT_JOB_WEIGHT = 0.1


def choose_adapter(adapters: list[dict[str, Any]], args: Namespace) -> dict[str, Any] | None:
    for adapter in adapters:  # best first
        is_software = adapter["kind"] == "software"
        if is_software == args.software and args.adapter in (None, adapter["index"]):
            return adapter
    if args.software or args.adapter is not None:
        wanted = "software" if args.software else "hardware"
        sys.exit(f"No such {wanted} adapter: see `scrygpu info`, and --software.")
    return None


def check_outputs(args: Namespace) -> None:
    for path in filter(None, (args.json, args.plot)):
        if not path.parent.is_dir():
            sys.exit(f"There is no folder {path.parent} to write {path.name} in.")
    if args.plot:
        if not importlib.util.find_spec("matplotlib"):
            sys.exit("--plot needs matplotlib: pip install '.[plot]'")
        from benchmarks.sweep.plot import FORMATS

        if args.plot.suffix[1:].lower() not in FORMATS:
            sys.exit(f"--plot's file must end in one of: {', '.join(FORMATS)}.")


def run_jobs(
    jobs: list[Job], settings: Settings, args: Namespace, deadline: float, reserve: float
) -> Iterator[tuple[Job, list[Result]]]:
    """Repeats stop early enough to give every job its turn, and to leave `reserve` seconds."""
    weights = [SHORT_JOB_WEIGHT if job.shares_processes else 1 for job in jobs]
    with closing(Workers(deadline)) as running:
        for done, job in enumerate(jobs):
            if time.monotonic() > deadline:
                sys.exit(f"Out of time before {job.name}: raise --time-limit or choose fewer jobs.")
            repeats = args.repeats or (1 if settings.quick else job.repeats)
            share = (deadline - reserve - time.monotonic()) * weights[done] / sum(weights[done:])
            enough = deadline if args.repeats else time.monotonic() + share
            yield (
                job,
                measure(job, running, repeats=repeats, processes=args.processes, enough=enough),
            )


def main() -> int:
    args = make_parser().parse_args()
    deadline = time.monotonic() + args.time_limit
    check_outputs(args)
    machine = describe(args.threads)
    adapter = choose_adapter(machine["adapters"], args)
    if args.gpu_only and not adapter:
        sys.exit("--gpu-only needs a hardware adapter: see `scrygpu info`, and --software.")
    settings = Settings(
        quick=args.quick or args.software,
        fashion_mnist=choose_fashion_mnist(args.fashion_mnist),
        gpu=f"gpu:{adapter['index']}" if adapter else None,
        software=args.software,
        torch_devices=[*machine["torch"]["devices"]] if machine["torch"] and args.torch else [],
        gpu_only=args.gpu_only,
    )
    # At full size the awkward data and the longest jobs would not fit in a default run's time.
    has_time = bool(args.names or args.list or settings.quick)
    known = [job for job in all_jobs(settings) if has_time or not job.on_request]
    chosen = choose_jobs([*known, *SUBJECTS, *(AWKWARD if has_time else [])], args.names)
    jobs = [job for job in chosen if isinstance(job, Job)]
    swept = [subject for subject in chosen if not isinstance(subject, Job)]
    subjects = [subject for subject in swept if isinstance(subject, Subject)]
    if args.list:
        print("\n".join(f"{job.name}: {job.description}" for job in chosen))
        return 0
    if args.plot and not subjects:
        sys.exit("--plot draws the sweep, which is not among the chosen jobs.")

    print(
        report.header(machine, settings), *([report.LEGEND] if jobs else []), sep="\n\n", flush=True
    )
    document = {"argv": sys.argv[1:], "machine": machine, "adapter": adapter}
    document |= {"quick": settings.quick, "jobs": []}

    def save() -> None:
        if args.json:
            write_json(args.json, document)

    failed = False
    for job, results in run_jobs(jobs, settings, args, deadline, SWEEP_SECONDS if swept else 0):
        failed |= any(result.failure for result in results)
        print(f"\n{report.table(job, results)}", flush=True)
        document["jobs"].append(report.record(job, results))
        save()  # after every job, so that an interrupted run keeps what it measured
    if adapter and (tried := [t for t in targets.TARGETS if t.job in {j.name for j in jobs}]):
        print(f"\n{targets.text([document], tried)}", flush=True)
    if swept:
        timings, failure = sweep(swept, settings, args.repeats, deadline)
        points = [timing for timing in timings if isinstance(timing, Point)]
        awkward = [timing for timing in timings if isinstance(timing, AwkwardPoint)]
        failed |= bool(failure) or not all(point.agrees for point in points)
        if subjects:
            print(f"\n{sweep_report.text(subjects, points)}", flush=True)
        if awkward:
            print(f"\n{sweep_report.awkward_text(awkward)}", flush=True)
        if failure:
            print(f"\nsweep: FAILED, {failure}", flush=True)
        document["sweep"] = sweep_report.record(points, awkward, failure)
        save()
        if args.plot and points:
            from benchmarks.sweep.plot import draw

            draw(points, machine, args.plot)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

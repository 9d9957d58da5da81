"""Chooses the jobs, runs them and reports. Exits with 1 if any contender failed."""

import json
import sys
import time
from argparse import Namespace
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.data import DEBIAN_FASHION_MNIST, has_fashion_mnist
from benchmarks.job import Job, Settings
from benchmarks.machine import describe
from benchmarks.measure import measure
from benchmarks.options import make_parser
from benchmarks.suites import all_jobs
from benchmarks.worker import Workers


def choose_adapter(adapters: list[dict[str, Any]], args: Namespace) -> dict[str, Any] | None:
    for adapter in adapters:  # best first
        is_software = adapter["kind"] == "software"
        if is_software == args.software and args.adapter in (None, adapter["index"]):
            return adapter
    if args.software or args.adapter is not None:
        wanted = "software" if args.software else "hardware"
        sys.exit(f"No such {wanted} adapter: see `scrygpu info`, and --software.")
    return None


def choose_fashion_mnist(given: Path | None) -> Path | None:
    if given and not has_fashion_mnist(given):
        sys.exit(f"{given} does not hold Fashion-MNIST's train-*-ubyte.gz files.")
    return given or (DEBIAN_FASHION_MNIST if has_fashion_mnist(DEBIAN_FASHION_MNIST) else None)


def choose_jobs(jobs: list[Job], patterns: list[str]) -> list[Job]:
    def matches(job: Job, pattern: str) -> bool:
        suite = job.name.partition(".")[0]
        return pattern == suite or fnmatchcase(job.name, pattern)

    for pattern in patterns:
        if not any(matches(job, pattern) for job in jobs):
            sys.exit(f"No job matches {pattern!r}. There are: {', '.join(j.name for j in jobs)}.")
    return [job for job in jobs if not patterns or any(matches(job, p) for p in patterns)]


def main() -> int:
    args = make_parser().parse_args()
    deadline = time.monotonic() + args.time_limit
    if args.json and not args.json.parent.is_dir():
        sys.exit(f"There is no folder {args.json.parent} to write the JSON in.")
    machine = describe(args.threads)
    adapter = choose_adapter(machine["adapters"], args)
    settings = Settings(
        quick=args.quick or args.software,
        fashion_mnist=choose_fashion_mnist(args.fashion_mnist),
        gpu=f"gpu:{adapter['index']}" if adapter else None,
        software=args.software,
        torch_devices=[*machine["torch"]["devices"]] if machine["torch"] and args.torch else [],
    )
    jobs = choose_jobs(all_jobs(settings), args.names)
    if args.list:
        print("\n".join(f"{job.name}: {job.description}" for job in jobs))
        return 0

    print(report.header(machine, settings), flush=True)
    document = {"argv": sys.argv[1:], "machine": machine, "adapter": adapter}
    document |= {"quick": settings.quick, "jobs": []}
    failed = False
    with closing(Workers(deadline)) as running:
        for done, job in enumerate(jobs):
            if time.monotonic() > deadline:
                sys.exit(f"Out of time before {job.name}: raise --time-limit or choose fewer jobs.")
            repeats = args.repeats or (1 if settings.quick else job.repeats)
            # Repeats may use most of a job's share of the time left, so every job gets its turn.
            share = 0.7 * (deadline - time.monotonic()) / (len(jobs) - done)
            enough = deadline if args.repeats else time.monotonic() + share
            results = measure(
                job, running, repeats=repeats, processes=args.processes, enough=enough
            )
            failed |= any(result.failure for result in results)
            print(f"\n{report.table(job, results)}", flush=True)
            document["jobs"].append(report.record(job, results))
            if args.json:  # after every job, so that an interrupted run keeps what it measured
                args.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

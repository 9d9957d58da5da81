"""The command line."""

import argparse
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchmarks.data import DEBIAN_FASHION_MNIST, has_fashion_mnist
from benchmarks.machine import usable_cores


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Check scrygpu's answers, then time it beside scikit-learn and PyTorch.",
    )
    add = parser.add_argument
    add("names", nargs="*", help="suites or jobs, such as sweep or 'mlp.*-float32' (default: all)")
    add("--list", action="store_true", help="name the jobs and stop")
    add("--quick", action="store_true", help="tiny sizes and one repeat, to see that all runs")
    add("--json", type=Path, metavar="PATH", help="also write every figure to this file")
    add("--plot", type=Path, metavar="PATH", help="draw the sweep in this file; needs matplotlib")
    add("--adapter", type=int, metavar="INDEX", help="from `scrygpu info` (default: the best)")
    add("--software", action="store_true", help="test a software adapter; implies --quick")
    add("--gpu-only", action="store_true", help="on the CPU, run only what the GPU has to beat")
    add("--no-torch", dest="torch", action="store_false", help="leave PyTorch out")
    add(
        "--fashion-mnist",
        type=Path,
        metavar="FOLDER",
        help=f"holds the four *-ubyte.gz files (default: {DEBIAN_FASHION_MNIST}, else synthetic)",
    )
    for flag, default, text in [
        ("--threads", usable_cores(), "for every library (default: %(default)s)"),
        ("--repeats", None, "warm runs in each process (default: the job's own)"),
        ("--processes", None, "give every contender N fresh processes, and so cold runs, a job"),
        ("--time-limit", 465, "seconds after which the rest fails (default: %(default)s)"),
    ]:
        add(flag, type=_positive, default=default, metavar="N", help=text)
    return parser


def choose_fashion_mnist(given: Path | None) -> Path | None:
    if given and not has_fashion_mnist(given):
        sys.exit(f"{given} does not hold Fashion-MNIST's train-*-ubyte.gz files.")
    return given or (DEBIAN_FASHION_MNIST if has_fashion_mnist(DEBIAN_FASHION_MNIST) else None)


def choose_jobs(jobs: list[Any], patterns: list[str]) -> list[Any]:
    def matches(job: Any, pattern: str) -> bool:
        suite = job.name.partition(".")[0]
        return pattern == suite or fnmatchcase(job.name, pattern)

    for pattern in patterns:
        if not any(matches(job, pattern) for job in jobs):
            sys.exit(f"No job matches {pattern!r}. There are: {', '.join(j.name for j in jobs)}.")
    return [job for job in jobs if not patterns or any(matches(job, p) for p in patterns)]

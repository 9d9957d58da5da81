"""Logs and reports the paths of a cross-validated fit, which finish on any thread."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from joblib import Parallel, delayed

from scrygpu._algorithms.lasso.descent import Descent
from scrygpu._compat.progress import Reporter


class PathProgress:
    """Follows ``count`` paths, one for each ratio and fold, and then the fit of all rows."""

    def __init__(self, reporter: Reporter, count: int, verbose: int) -> None:
        self._reporter, self._count, self._verbose = reporter, count, verbose
        self._lock, self._reported = threading.Lock(), 0
        self._seen: set[int] = set()
        self._lines: dict[int, list[str]] = {}
        self._log: Any = None
        self._logged = 0
        if count:
            reporter.begin("path")

    def open_log(self) -> None:
        """Start joblib's clock. Its lines are part of the log, so each path is a job of its own."""
        if self._verbose and self._log is None:
            jobs = (delayed(self._print)(number) for number in range(self._count))
            self._log = Parallel(1, "threading", verbose=self._verbose, return_as="generator")(jobs)

    def solved(self, number: int, fits: Sequence[Descent], scale: float) -> None:
        """Take a path of ours. ``scale`` turns its gaps into those of weights that average one."""
        with self._lock:
            if number in self._seen:  # it was solved again in float64
                return
            self._seen.add(number)
            if self._verbose > 2:
                states = [(f.w, f.gap * scale, f.tolerance * scale, f.sweeps) for f in fits]
                self._lines[number] = list(map(str, states))
            elif self._verbose:
                # Every path has the same lines, so they need not wait for their turn.
                steps = range(len(fits))
                self._lines[self._logged] = [f"Path: {i:03} out of {len(fits):03}" for i in steps]
            while self._logged in self._lines:
                next(self._log)
                self._logged += 1
            if self._logged == self._count:
                next(self._log, None)
            self._advance()

    def following(self, path: Callable[..., Any]) -> Callable[..., Any]:
        """Return scikit-learn's ``path``, which keeps its own log, reporting after each call."""

        def reported(*args: Any, **kwargs: Any) -> Any:
            result = path(*args, **kwargs)
            with self._lock:
                self._advance()
            return result

        return reported

    def _print(self, number: int) -> None:
        lines = self._lines.pop(number)
        if self._verbose > 1:
            print(*lines, sep="\n")  # noqa: T201
        else:
            sys.stderr.write("." * len(lines))

    def _advance(self) -> None:
        if self._reported < self._count:
            self._reported += 1
            self._reporter.end("path")
            self._reporter.begin("path" if self._reported < self._count else "refit")

"""A joblib backend that hands all of a search's tasks to one function, which can regroup them."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from joblib.parallel import ParallelBackendBase, get_active_backend, parallel_config

Task = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
"""What ``delayed`` makes: a function and its arguments."""


@contextlib.contextmanager
def tasks_run_by(run: Callable[[list[Task]], list[Any]]) -> Iterator[None]:
    """Make the block's first ``Parallel`` get each call's results from ``run``, in order.

    Every later one, as in ``run`` or in a refit, has the backend that the user chose.
    """
    with contextlib.ExitStack() as stack:
        # Under accel, one cross-validation function comes here again through another.
        if not isinstance(get_active_backend()[0], _Collector):
            stack.enter_context(parallel_config(_Collector(run, on_taken=stack.close)))
        yield


class _Collector(ParallelBackendBase):
    """Queues what is submitted, and runs it all when the first result is asked for."""

    supports_sharedmem = True

    def __init__(
        self, run: Callable[[list[Task]], list[Any]], on_taken: Callable[[], None]
    ) -> None:
        super().__init__()
        self._run, self._on_taken = run, on_taken

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: Any) -> int:
        self._on_taken()
        parallel.pre_dispatch, parallel.verbose = "all", 0  # the tasks have not run yet
        return self.effective_n_jobs(n_jobs)

    def effective_n_jobs(self, n_jobs: int) -> int:
        return 2  # with one, joblib calls the tasks itself

    def compute_batch_size(self) -> int:
        return sys.maxsize // 2

    def start_call(self) -> None:
        self._tasks: list[Task] = []
        self._results = functools.cache(functools.partial(self._run, self._tasks))

    def submit(self, func: Any, callback: Any = None) -> Any:
        start, results = len(self._tasks), self._results
        self._tasks += func.items
        callback(None)
        return SimpleNamespace(get=lambda timeout=None: results()[start : start + len(func)])

    apply_async = submit  # its name before joblib 1.5

"""The host's resources: its threads and its memory."""

import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from scrygpu._runtime import fork
from scrygpu._runtime.cost import core_count
from scrygpu._runtime.memory import memory_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

# No machine is short of this much, so smaller results skip the look-up.
_ALWAYS_FITS = 2**28

# A thread's stack, its arena in malloc and its buffer in OpenBLAS, which exits if refused one.
_THREAD_ADDRESS_SPACE = 2**27

# Where SciPy's wheels keep their libraries.
_IN_SCIPY = re.compile(r"scipy(\.libs|[/\\]\.dylibs)[/\\]")

_lock = fork.new_lock()
_holders = {"all": 0, "scipy": 0}
_blas_limit: Any = None
_worker = threading.local()


def thread_count() -> int:
    """As many threads as BLAS may use now, so that threadpoolctl and joblib govern ours too."""
    if libraries := _blas().lib_controllers:
        return int(max(library.num_threads for library in libraries))
    # threadpoolctl does not know Apple's Accelerate. A list's first entry is the outermost level's.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), core_count()) if asked.isdecimal() and int(asked) else core_count()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """Map NumPy work over threads, each with a single-threaded BLAS.

    ``threads`` stands in for :func:`thread_count` where an estimator's ``n_jobs`` decides.

    An error or Ctrl-C waits for the calls that are running, so a long one should loop over
    :func:`until_abandoned`.
    """
    todo = list(items)
    workers = 1 if len(todo) < 2 or _holders["all"] else min(len(todo), threads or thread_count())
    if workers > 1:
        workers = min(workers, address_space_left() // _THREAD_ADDRESS_SPACE)
    if workers <= 1:
        return [function(item) for item in todo]
    abandoned = threading.Event()
    with single_threaded_blas():
        pool = ThreadPoolExecutor(workers, "scrygpu", setattr, (_worker, "abandoned", abandoned))
        try:
            return list(pool.map(function, todo))
        except BaseException:
            abandoned.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def repeatable_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, is_small: bool = False
) -> list[Result]:
    """As :func:`parallel_map`, but BLAS keeps to one thread, and so one rounding, in every case."""
    todo = list(items)
    if len(todo) > 1 and not is_small:
        return parallel_map(function, todo)
    with single_threaded_blas():
        return [function(item) for item in todo]


def until_abandoned(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, but end a call of :func:`parallel_map` once nobody waits for its result."""
    abandoned = getattr(_worker, "abandoned", None)
    for item in items:
        if abandoned is not None and abandoned.is_set():
            raise CancelledError
        yield item


def check_result_fits(op: str, what: str, nbytes: float) -> None:
    """Refuse a result that cannot fit in memory, before the system kills the process over it."""
    if not result_fits(nbytes):
        raise MemoryError(
            f"{op}: {what} would take {nbytes / 2**30:,.1f} GiB ({int(nbytes):,} bytes), but this "
            f"process can have {memory_bytes() / 2**30:,.1f} GiB. Ask for fewer rows at a time."
        )


def result_fits(nbytes: float) -> bool:
    return nbytes <= _ALWAYS_FITS or nbytes <= memory_bytes()


def address_space_left() -> int:
    """How many more bytes this process may map, under ``ulimit -v`` and ``ulimit -d``."""
    left = sys.maxsize
    if sys.platform != "win32":
        import resource

        for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if 0 < (limit := resource.getrlimit(kind)[0]) < sys.maxsize:
                import psutil

                left = min(left, limit - getattr(psutil.Process().memory_info(), field, 0))
    return max(0, left)


def free_bytes() -> int:
    """How much more memory this process can take, within the host's and its own limits."""
    import psutil

    unused = memory_bytes() - psutil.Process().memory_info().rss
    return int(max(0, min(unused, psutil.virtual_memory().available, address_space_left())))


def _blas() -> Any:
    # SciPy brings a BLAS of its own, which an earlier look would have missed.
    return _loaded_blas("scipy.linalg" in sys.modules)


@functools.cache
def _loaded_blas(_with_scipy: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def single_threaded_blas() -> contextlib.AbstractContextManager[None]:
    return _limiting("all")


def one_blas_pool() -> contextlib.AbstractContextManager[None]:
    """Keep SciPy's own BLAS to one thread, for code that takes turns between it and NumPy's.

    Each one's idle threads spin on the cores that the other's need, which can triple the time.
    """
    return _limiting("scipy")


@contextlib.contextmanager
def _limiting(which: str) -> Iterator[None]:
    """The limits are process-wide, so only the last of several callers may lift one."""
    with _lock:
        _holders[which] += 1
        if _holders[which] == 1:
            _apply_limits()
    try:
        yield
    finally:
        with _lock:
            _holders[which] -= 1
            if not _holders[which]:
                _apply_limits()


def _apply_limits() -> None:
    global _blas_limit
    if _blas_limit is not None:
        _blas_limit.restore_original_limits()
    blas, _blas_limit = _blas(), None
    if _holders["all"]:
        _blas_limit = blas.limit(limits=1)
    elif _holders["scipy"] and len(blas.lib_controllers) > 1:
        paths = [library.filepath for library in blas.lib_controllers]
        _blas_limit = blas.select(filepath=list(filter(_IN_SCIPY.search, paths))).limit(limits=1)

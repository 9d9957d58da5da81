"""How much memory there is, and how work is cut down until its buffers fit."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from scrygpu._runtime.errors import DeviceMemoryError

Built = TypeVar("Built")
Choice = TypeVar("Choice")

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes() -> int:
    """The least of the host's memory, the container's limit and the address-space limit."""
    import psutil

    limits: list[int] = [psutil.virtual_memory().total]
    if sys.platform != "win32":
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def default_budget(kind: str) -> int:
    """The bytes to hold on this kind of adapter while ``memory_limit`` is None.

    A driver may page instead of refusing an allocation, and wgpu does not tell a card's size.
    """
    if kind == "discrete":
        return 4 * 2**30
    # The others take the host's memory, where the data lie too.
    share = memory_bytes() // 3
    return min(share, 2 * 2**30) if kind == "unknown" else share


def largest_that_fits(build: Callable[[int], Built], most: int, least: int = 1) -> Built:
    """Call ``build(size)``, halving the size for as long as the device refuses an allocation.

    One rule covers the binding limit, the memory budget and a GPU that other processes have filled.
    ``build`` should allocate everything before it uploads anything.
    """
    size = max(most, least)
    while size > least:
        try:
            return build(size)
        except DeviceMemoryError:
            size = max(least, (size + 1) // 2)
    return build(size)


def first_that_fits(build: Callable[[Choice], Built], choices: Sequence[Choice]) -> Built:
    """Call ``build`` with each choice in turn, for as long as the device refuses an allocation."""
    for choice in choices[:-1]:
        with contextlib.suppress(DeviceMemoryError):
            return build(choice)
    return build(choices[-1])


def spans(total: int, size: int) -> Iterator[slice]:
    """Cut ``range(total)`` into slices of ``size``, the last of which may be shorter."""
    for start in range(0, total, size):
        yield slice(start, min(start + size, total))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple

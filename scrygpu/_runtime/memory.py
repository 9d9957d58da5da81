"""Cuts work down until its buffers fit on the device."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from scrygpu._errors import DeviceMemoryError

Built = TypeVar("Built")
Choice = TypeVar("Choice")


def largest_that_fits(build: Callable[[int], Built], most: int, least: int = 1) -> Built:
    """Call ``build(size)``, halving the size for as long as the device refuses an allocation.

    One rule covers the binding limit, ``memory_limit`` and a GPU that other processes have filled.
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

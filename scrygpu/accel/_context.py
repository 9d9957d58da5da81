"""What the calls in progress mean for those that are made within them."""

import contextlib
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from scrygpu._compat.registry import REGISTRY
from scrygpu._runtime.profile import running_op


class Context(NamedTuple):
    serving: frozenset[Hashable] = frozenset()
    """The calls that our steps are serving. If one is made again, they want scikit-learn's."""
    is_listed: bool = True
    """Whether a profile gives an uncovered call a row, as it does outside any estimator."""
    is_plain: bool = False
    """Whether this is a worker of a route, in which every call is scikit-learn's."""


current: ContextVar[Context] = ContextVar("scrygpu_accel", default=Context())  # noqa: B039


@contextlib.contextmanager
def entered(context: Context) -> Iterator[None]:
    token = current.set(context)
    try:
        yield
    finally:
        current.reset(token)


def in_route() -> bool:
    """Whether a route is running, which has chosen scikit-learn's code if it calls that.

    A search places no work itself, so the estimators in it choose for themselves.
    """
    if op := running_op.get():
        entry = REGISTRY.get(op.partition(".")[0])
        return entry is None or bool(entry.threshold)
    return current.get().is_plain

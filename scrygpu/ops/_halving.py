"""When halving an op's long axis should come before cutting its others."""

from collections.abc import Iterable
from typing import Any

from scrygpu.ops._array import Array


def halving_helps(operands: Iterable[Any]) -> bool:
    """It does not for Arrays that are small enough to bind, and only stride too far.

    Their halves would stride as far, down to a length of one.
    """
    arrays = [x for x in operands if isinstance(x, Array)]
    return not arrays or any(x.size > x._device.max_elements for x in arrays)

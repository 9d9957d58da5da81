"""Deep copies in which some objects are replaced, wherever they are held."""

import copy
import gc
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def deep_copy(anything: Any, replaced: dict[int, Any]) -> Any:
    """Copy all but the objects whose ids are keys of ``replaced``, and use its values for those."""
    # A masked array, such as a search's param_ column, would copy its items with no memo.
    masked = [
        part
        for part in parts(anything, lambda part: id(part) in replaced)
        if isinstance(part, np.ma.MaskedArray) and part.dtype == object
    ]
    memo = replaced | {id(column): column.copy() for column in masked}
    for column in masked:
        for index, value in np.ndenumerate(column.data):
            memo[id(column)].data[index] = copy.deepcopy(value, memo)
    return copy.deepcopy(anything, memo)


def parts(anything: Any, is_whole: Callable[[Any], bool]) -> Iterator[Any]:
    """Give all that a deep copy would visit, but not the contents of a part that ``is_whole``."""
    seen: dict[int, Any] = {}
    todo = [anything]
    while todo:
        part = todo.pop()
        if id(part) in seen:
            continue
        yield seen.setdefault(id(part), part)
        if isinstance(part, np.ndarray):
            todo += np.asarray(part).flat if part.dtype == object else ()
        elif not (isinstance(part, type | ModuleType | FunctionType) or is_whole(part)):
            todo += gc.get_referents(part)

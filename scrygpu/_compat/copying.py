"""Deep copies in which some objects are replaced, wherever they are held."""

import copy
import gc
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def deep_copy(anything: Any, replaced: dict[int, Any]) -> Any:
    """Copy all but the objects whose ids are keys of ``replaced``, and use its values for those."""
    # A masked array, such as a search's param_ column, would copy its items with no memo, and
    # pandas would not copy them at all.
    pandas = sys.modules.get("pandas")
    kinds: Any = (np.ma.MaskedArray, *((pandas.DataFrame, pandas.Series) if pandas else ()))
    tables = [p for p in parts(anything, lambda part: id(part) in replaced) if isinstance(p, kinds)]
    memo = replaced | {id(table): table.copy() for table in tables}
    for table in tables:
        _copy_objects(table, memo[id(table)], memo)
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


def _copy_objects(table: Any, other: Any, memo: dict[int, Any]) -> None:
    """Put deep copies of the Python objects of a masked array, series or frame into its copy."""
    if isinstance(table, np.ma.MaskedArray):
        if table.dtype == object:
            other.data[...] = copy.deepcopy(table.data, memo)
    elif table.ndim == 1:
        if table.dtype == object:
            other.iloc[:] = copy.deepcopy(table.to_numpy(), memo)
    else:
        for column in np.flatnonzero([dtype == np.dtype(object) for dtype in table.dtypes]):
            other.iloc[:, column] = copy.deepcopy(table.iloc[:, column].to_numpy(), memo)

"""Strided views of GPU memory, with the part of NumPy's interface that kernels use."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scrygpu._runtime.handles import Handle

HostArray: TypeAlias = NDArray[Any]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    """A view of a buffer of float32, int32 or int8. ``offset`` and ``strides`` count elements."""

    buffer: Handle
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie in C order with no gaps."""
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.size == 0 or all(
            length == 1 or stride == dense for length, stride, dense in axes
        )

    @property
    def extent(self) -> range:
        """From the first element that the view touches to the last."""
        reaches = [
            (n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True) if n
        ]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        return range(first, first + sum(map(abs, reaches)) + 1)

    def is_same_view(self, other: "Tensor") -> bool:
        axes = zip(self.shape, self.strides, other.strides, strict=False)
        same_place = self.buffer is other.buffer and self.offset == other.offset
        return (
            same_place and self.shape == other.shape and all(n == 1 or a == b for n, a, b in axes)
        )

    @property
    def mT(self) -> Self:  # noqa: N802 (NumPy's name)
        return self.transpose((*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def transpose(self, axes: Sequence[int]) -> Self:
        return replace(
            self,
            shape=tuple(self.shape[a] for a in axes),
            strides=tuple(self.strides[a] for a in axes),
        )

    def broadcast_to(self, shape: tuple[int, ...]) -> Self:
        own = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - self.ndim), *own))

    def reshape(self, shape: tuple[int, ...]) -> Self:
        view = self.reshaped_or_none(shape)
        if view is None:
            raise ValueError(f"A view with strides {self.strides} cannot take the shape {shape}.")
        return view

    def reshaped_or_none(self, shape: tuple[int, ...]) -> Self | None:
        """Return a view with the new shape, or None if that would take a copy."""
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape array of size {self.size} into shape {shape}")
        if self.is_dense:
            return replace(self, shape=shape, strides=dense_strides(shape))
        runs = merge_axes(self.shape, self.strides)
        strides: list[int] = []
        left, stride = 1, 1
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, stride = runs.pop()
            if left % length:
                return None
            strides.append(stride)
            left, stride = left // length, stride * length
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    def __getitem__(self, key: Any) -> Self:
        """NumPy's basic indexing: integers, slices, None and one Ellipsis."""
        shape: list[int] = []
        strides: list[int] = []
        offset, axis = self.offset, 0
        for item in expand_index(key, self.ndim):
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            length, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                taken = range(length)[item]
                shape.append(len(taken))
                strides.append(stride * taken.step if len(taken) > 1 else stride)
                offset += stride * taken.start if taken else 0
            elif -length <= item < length:
                offset += stride * (item % length)
            else:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {length}"
                )
            axis += 1
        return type(self)(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)


def expand_index(key: Any, ndim: int) -> list[int | slice | None]:
    """Check a basic index, and spell out the axes that it leaves implicit."""
    items = list(key) if isinstance(key, tuple) else [key]
    for place, item in enumerate(items):
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            items[place] = operator.index(item)
        elif not (item is None or item is ... or isinstance(item, slice)):
            kind = type(item).__name__
            raise IndexError(f"only integers, slices, None and ... can index an Array, not {kind}")
    if items.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    named = len(items) - items.count(None) - items.count(...)
    if named > ndim:
        raise IndexError(f"too many indices: the array has {ndim} axes, but {named} were indexed")
    gap = items.index(...) if ... in items else len(items)
    items[gap : gap + 1] = [slice(None)] * (ndim - named)
    return items


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """Join neighbouring axes that every view walks evenly, into runs of (length, *strides)."""
    runs: list[tuple[int, ...]] = []
    for length, *own in zip(shape, *strides, strict=True):
        if length == 1:
            continue
        if runs and runs[-1][1:] == tuple(stride * length for stride in own):
            runs[-1] = (runs[-1][0] * length, *own)
        else:
            runs.append((length, *own))
    return runs

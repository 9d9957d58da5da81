"""Arrays that stay on a device between ops."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.placement import device_for_arrays, effective_device
from scrygpu._dispatch.route import Op, Route
from scrygpu._dispatch.vetting import open_as_asked
from scrygpu._runtime import adapters
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.precision import FLOAT32_MAX, largest_magnitude
from scrygpu._runtime.program import Device, DeviceArray, HostArray
from scrygpu._runtime.tensor import expand_index
from scrygpu.ops._operators import FUNCTIONS, Operators

_NO_COST = Cost()


class Array(Operators):
    """An array in a device's memory. Make one with :func:`to_device`.

    Slices, transposes and most reshapes are views. The memory is freed when the last view goes.
    The arithmetic, comparison, in-place and ``@`` operators call :mod:`scrygpu.ops`.

    Examples
    --------
    >>> import scrygpu
    >>> x = scrygpu.to_device([[1.0, 2.0], [3.0, 4.0]])
    >>> (x @ x.T)[0].numpy()
    array([ 5., 11.], dtype=float32)
    """

    __module__ = "scrygpu"
    __slots__ = ("_bounds", "_data", "_device", "_dtype")

    _data: DeviceArray
    _device: Device
    _dtype: np.dtype[Any]
    _bounds: list[int]
    """The least and the most that an integer can be, if the host knows. Views share the list."""

    def __init__(self) -> None:
        raise TypeError("Make an Array with scrygpu.to_device(x).")

    @classmethod
    def _wrap(cls, device: Device, data: DeviceArray, dtype: DTypeLike = np.float32) -> "Array":
        array = object.__new__(cls)
        array._device, array._data, array._dtype = device, data, np.dtype(dtype)
        array._bounds = []
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._data.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32, int32, int8 or bool."""
        return self._dtype

    @property
    def device(self) -> str:
        """One of "cpu", "gpu" (the first adapter) or "gpu:N"; valid as a ``device`` argument."""
        return self._device.name

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return self._like(self._data.transpose(tuple(reversed(range(self.ndim)))))

    def numpy(self) -> HostArray:
        """Wait for the work that produces this array, and copy it to the host."""
        if not self._device.is_gpu:
            return np.array(self._data, order="C")
        dense = self if self._data.is_dense else self.__copy__()
        (values,) = self._device.read(dense._data)
        return values.astype(self._dtype, copy=False)

    def reshape(self, *shape: Any) -> "Array":
        """Give the elements a new shape, as a view where possible. One length may be -1."""
        wanted = shape[0] if len(shape) == 1 and np.iterable(shape[0]) else shape
        # A stand-in with no memory lets NumPy resolve the -1 and word the errors.
        stand_in = np.broadcast_to(False, (self.size,))
        lengths = stand_in.reshape([operator.index(length) for length in wanted]).shape
        if not self._device.is_gpu:
            return self._like(self._data.reshape(lengths))
        view = self._data.reshaped_or_none(lengths)
        return self.__copy__().reshape(lengths) if view is None else self._like(view)

    def __getitem__(self, key: Any) -> "Array":
        # The trailing Ellipsis keeps NumPy from returning a scalar.
        return self._like(self._data[(*expand_index(key, self.ndim), ...)])

    def __setitem__(self, key: Any, values: "ArrayLike | Array") -> None:
        FUNCTIONS["assign"](self[key], values)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d Array")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __copy__(self) -> "Array":
        """A dense copy in new memory on the same device."""
        copy = empty(self._device, self.shape, self._dtype)
        FUNCTIONS["assign"](copy, self)
        copy._bounds += self._bounds
        return copy

    def __deepcopy__(self, memo: object) -> "Array":
        return self.__copy__()

    def __imatmul__(self, other: "ArrayLike | Array") -> "Array":
        product = self @ other
        if product.shape != self.shape:
            raise ValueError(f"@=: the product has shape {product.shape}, not {self.shape}.")
        self[...] = product
        return self

    def __matmul__(self, other: "ArrayLike | Array") -> "Array":
        return cast(Array, FUNCTIONS["matmul"](self, other))

    def __rmatmul__(self, other: ArrayLike) -> "Array":
        return cast(Array, FUNCTIONS["matmul"](other, self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("An Array cannot become a NumPy array without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.numpy(), "device": self.device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Like a fitted model, it must load where there is no GPU.
        op, values = Op("Array", fitted=True), state["values"]
        loaded = run_on_device(op, state["device"], lambda device: upload(device, values))
        self._device, self._data, self._dtype = loaded._device, loaded._data, loaded._dtype
        self._bounds = loaded._bounds

    def _like(self, view: DeviceArray) -> "Array":
        array = Array._wrap(self._device, view, self._dtype)
        array._bounds = self._bounds
        return array


def to_device(x: ArrayLike | Array, device: str = "auto") -> Array:
    """Copy ``x`` to a device, where ops can use it any number of times.

    Parameters
    ----------
    x : array-like or Array
        Floats become float32, and integers int32; int8 and bool are kept. An ``Array`` that is
        already in the right place is returned as it is.
    device : {"auto", "cpu", "gpu", "gpu:N"}
        "auto" follows the settings, then takes the best hardware GPU, or else the CPU.

    Examples
    --------
    >>> import numpy as np, scrygpu
    >>> scrygpu.to_device(np.ones((2, 3)), device="cpu")
    Array(shape=(2, 3), dtype=float32, device='cpu')
    """
    if isinstance(x, Array) and device == "auto":
        return x
    target, reason = resolve_device(device)
    if isinstance(x, Array) and x._device is target:
        return x
    op, values = Op("to_device", home=target, pinned=reason), np.asarray(x)
    return cast(Array, run_on_device(op, device, lambda _: upload(target, values)))


def run_on_device(op: Op, requested: str, run: Callable[[Any], Any]) -> Any:
    """Execute an op whose device no cost decides. ``run`` takes the device that does the work."""
    return execute(op, [Route("gpu", _NO_COST, run), Route("cpu", _NO_COST, run)], requested)[0]


def resolve_device(requested: str) -> tuple[Device, str]:
    """Return the device that holds resident arrays for a ``device`` argument, and the reason."""
    choice = effective_device(requested)
    if choice == "cpu":
        return CPU, "device='cpu' was chosen"
    if choice != "auto":
        named = open_as_asked(adapters.find_adapter(choice), {})
        return named, f"device={choice!r}; using {named.adapter}"
    return device_for_arrays()


def upload(device: Device, values: HostArray, name: str = "x") -> Array:
    array = empty(device, values.shape, checked_dtype(values, name))
    device.write(array._data, values)
    if values.dtype.kind in "iu" and values.size:
        array._bounds += int(values.min()), int(values.max())
    return array


def empty(device: Device, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    if device.is_gpu:
        return Array._wrap(device, cast(GpuDevice, device).large_zeros(shape, dtype), dtype)
    return Array._wrap(device, device.empty(shape, dtype), dtype)


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What real numbers or booleans of this dtype become in an ``Array``."""
    if dtype in (np.bool_, np.int8):
        return dtype
    return np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def checked_dtype(values: HostArray, name: str) -> np.dtype[Any]:
    """Return the stored dtype, unless the values do not fit it."""
    kind, wide = values.dtype.kind, values.dtype.itemsize > 4 or values.dtype == np.uint32
    if kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers or booleans, not {values.dtype}.")
    if wide and values.size:
        if kind == "f":
            fits = largest_magnitude(values) <= FLOAT32_MAX
        else:
            fits = -(2**31) <= int(values.min()) <= int(values.max()) < 2**31
        if not fits:
            raise ValueError(
                f"{name} has values beyond {stored_dtype(values.dtype)}'s range, which an Array "
                "cannot hold."
            )
    return stored_dtype(values.dtype)

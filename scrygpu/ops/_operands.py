"""Checks the operands of an op, and finds the device that resident ones tie it to."""

import operator
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scrygpu._dispatch.route import Op
from scrygpu._runtime.program import HostArray
from scrygpu.ops._array import Array, checked_dtype, resolve_device

Input: TypeAlias = ArrayLike | Array
Operand: TypeAlias = HostArray | Array


def as_operand(op: str, name: str, value: Any) -> Operand:
    if isinstance(value, Array):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiubc":
        kind = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"{op}: {name} must be a dense array of numbers, not {kind}.")
    return array


def as_reals(op: str, name: str, value: Any) -> Operand:
    x = as_operand(op, name, value)
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: {name} must be real, not {x.dtype}.")
    return x


def as_floats(op: str, name: str, value: Any, least_axes: int = 0) -> Operand:
    """Check an operand of floats. NumPy's integers become float64, as in its own functions."""
    x = as_reals(op, name, value)
    if x.ndim < least_axes:
        raise ValueError(f"{op}: {name} needs at least {least_axes} axes, but has shape {x.shape}.")
    if x.dtype.kind == "f":
        return x
    if isinstance(x, Array):
        raise TypeError(f"{op}: {name} is an Array of {x.dtype}, but only float32 will do.")
    return x.astype(np.float64)


def as_integers(op: str, name: str, value: Any) -> Operand:
    x = as_operand(op, name, value)
    if x.dtype.kind in "iu":
        return x
    if x.size == 0 and not isinstance(x, Array):  # an empty list comes as floats
        return x.astype(np.intp)
    raise TypeError(f"{op}: {name} must hold integers, not {x.dtype}.")


def whole_number(op: str, name: str, value: Any, least: float = -np.inf) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}.") from None
    if number < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {number}.")
    return number


def as_sequence(op: str, name: str, value: Any) -> list[Any]:
    if not np.iterable(value):
        raise TypeError(f"{op}: {name} must be a sequence, got {value!r}.")
    return list(value)


def real_number(op: str, name: str, value: Any, least: float = -np.inf) -> float:
    if not (type(value) is float or isinstance(value, Real)):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}.")
    if not (least <= (number := float(value)) and abs(number) < np.inf):
        limit = f" and at least {least}" if least > -np.inf else ""
        raise ValueError(f"{op}: {name} must be finite{limit}, got {value!r}.")
    return number


def checked_axis(op: str, axis: Any, shape: tuple[int, ...], name: str = "x") -> int:
    number = whole_number(op, "axis", axis)
    if not -len(shape) <= number < len(shape):
        raise np.exceptions.AxisError(
            f"{op}: axis {number} is out of bounds for {name}, of shape {shape}."
        )
    return number % len(shape)


def shape_error(op: str, operands: dict[str, Any], problem: str) -> ValueError:
    shapes = ", ".join(f"{name} has shape {np.shape(x)}" for name, x in operands.items())
    return ValueError(f"{op}: {shapes}, but {problem}.")


def resident_op(op: str, operands: dict[str, Any], requested: str, **outs: Any) -> Op | None:
    """Return the op pinned to the device of its Arrays, or None if no operand is one."""
    resident = {name: x for name, x in (operands | outs).items() if isinstance(x, Array)}
    if not resident:
        return None
    first, *others = resident.values()
    places = ", ".join(f"{name} is on {x.device!r}" for name, x in resident.items())
    if any(other._device is not first._device for other in others):
        raise ValueError(f"{op}: {places}. Move them to one device with to_device.")
    agrees = requested == "auto" or (requested == "gpu" and first._device.is_gpu)
    if not agrees and resolve_device(requested)[0].name != first.device:
        raise ValueError(f"{op}: device={requested!r} was asked for, but {places}.")
    for name, x in operands.items():
        if name not in resident:
            checked_dtype(x, f"{op}: {name}")
    return Op(op, "ops", home=first._device, pinned=places)

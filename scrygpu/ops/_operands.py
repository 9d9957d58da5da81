"""Checks the operands of an op, and finds the device that resident ones tie it to."""

from typing import Any

import numpy as np

from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import Device, DeviceArray, HostArray
from scrygpu.ops._array import Array, resolve_device, upload


def as_operand(op: str, name: str, value: Any) -> HostArray | Array:
    if isinstance(value, Array):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiubc":
        kind = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"{op}: {name} must be a dense array of numbers, not {kind}.")
    return array


def resident_device(op: str, operands: dict[str, Any], requested: str) -> Device | None:
    """Return the device of the operands that are Arrays, or None if there are none."""
    resident = {name: x for name, x in operands.items() if isinstance(x, Array)}
    if not resident:
        return None
    first, *others = resident.values()
    places = ", ".join(f"{name} is on {x.device!r}" for name, x in resident.items())
    if any(other._device is not first._device for other in others):
        raise ValueError(f"{op}: {places}. Move them to one device with to_device.")
    agrees = requested == "auto" or (requested == "gpu" and first._device.is_gpu)
    if not agrees and resolve_device(requested)[0].name != first.device:
        raise ValueError(f"{op}: device={requested!r} was asked for, but {places}.")
    note_decision(op, first._device.kind, places)
    return first._device


def resident_floats(op: str, device: Device, operands: dict[str, Any]) -> dict[str, DeviceArray]:
    """Return every operand as float32 data on ``device``, uploading those that are not there."""
    for name, x in operands.items():
        if isinstance(x, Array) and x.dtype != np.float32:
            raise TypeError(f"{op}: {name} is an Array of {x.dtype}, but only float32 will do.")
    arrays = {
        name: x if isinstance(x, Array) else upload(device, _as_floats(x), name)
        for name, x in operands.items()
    }
    return {name: array._data for name, array in arrays.items()}


def _as_floats(values: HostArray) -> HostArray:
    return values.astype(np.float32) if values.dtype.kind in "iub" else values

"""A GPU as a device: its memory accounts, its transfers and its queue of waiting dispatches."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime import fork, profile
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.config import setting
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.driver import Driver, Launch, Window
from scrygpu._runtime.errors import DeviceMemoryError, ShaderError
from scrygpu._runtime.handles import Handle
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.memory import ceil_div, default_budget
from scrygpu._runtime.shaders import Shader
from scrygpu._runtime.tensor import HostArray, Tensor, dense_strides
from scrygpu._runtime.tuning import gpu_tuning

SUBMIT_SECONDS = 0.1
"""Watchdogs kill longer submits, and Ctrl-C waits for the one in flight."""

# Enough to hide a submit's overhead, and few enough that the GPU works while the host encodes.
_SUBMIT_DISPATCHES = 1024
# Transfers go in pieces, because a device is lost when a staging copy does not fit.
_TRANSFER_BYTES = 2**24
# Two submits' uploads are staged at a time, and staging memory is slowest when first touched.
_UPLOAD_BYTES = 2**22
# Waiting dispatches keep their temporaries alive.
_UNSUBMITTED_BYTES = 2**28
# Several drivers index buffers with signed 32-bit byte offsets.
_LARGEST_BUFFER = 2**31 - 16
# The strictest that WebGPU allows.
_BINDING_ALIGNMENT = 256


@dataclass(slots=True)
class Dispatch:
    """One recorded step of a program."""

    launch: Launch
    seconds: float
    buffers: list[Handle]


class GpuDevice:
    is_gpu = True
    kind = "gpu"

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.name = f"gpu:{adapter.index}" if adapter.index else "gpu"
        self.rates, _, self.tiles, _ = gpu_tuning(adapter)
        limits = adapter.limits
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"])
        self.max_elements = min(largest, _LARGEST_BUFFER) // 16 * 4
        self.budget = default_budget(adapter.kind)
        self.driver = Driver(adapter)
        self.binds: Counter[Shader] = Counter()
        """How often each compiled shader has been bound."""
        self.on_rejection: Callable[[Adapter, ShaderError], None] | None = None
        self._waiting: list[Dispatch] = []
        self._waiting_seconds = 0.0
        self._staged_bytes = 0
        self._new_bytes = 0

    @property
    def held_bytes(self) -> int:
        with self.driver.exclusive():
            return self.driver.registry.held_bytes

    def free_elements(self) -> int:
        """How many more 32-bit elements ``memory_limit``, or else the default budget, allows."""
        return max(0, int(setting("memory_limit") or self.budget) - self.held_bytes) // 4

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Tensor:
        return self._allocate(shape, dtype, self.max_elements, "addresses")

    empty = zeros

    def large_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Tensor:
        """An array that may exceed a binding. Each dispatch can then use only a part of it."""
        return self._allocate(
            shape, dtype, self.adapter.limits["max-buffer-size"] // 16 * 4, "holds"
        )

    def _allocate(self, shape: tuple[int, ...], dtype: DTypeLike, most: int, verb: str) -> Tensor:
        given = np.dtype(dtype)
        stored = given if given == np.int8 else np.dtype("f4" if given.kind == "f" else "i4")
        # Whole vec4s, so that vector loads stay in bounds, and never none, which would abort.
        elements = max(1, ceil_div(math.prod(shape) * stored.itemsize, 16)) * 4
        if elements > most:
            raise DeviceMemoryError(
                f"An array of shape {shape} takes {4 * elements:,} bytes, but {self.adapter} "
                f"{verb} at most {4 * most:,}."
            )
        with self.driver.exclusive():
            # Waiting dispatches may be all that holds some of the memory.
            room = (setting("memory_limit") or self.budget) - self.driver.registry.held_bytes
            if self._waiting and (4 * elements > room or self._new_bytes > _UNSUBMITTED_BYTES):
                self._submit()
                self.driver.wait()
            if 4 * elements > room and elements > self.free_elements():
                raise DeviceMemoryError(
                    f"An array of shape {shape} takes {4 * elements:,} bytes, but {self._room()}."
                )
            buffer = self.driver.create_buffer(4 * elements)
            self._new_bytes += 4 * elements
            profile.note_held_bytes(self.driver.registry.held_bytes)
        return Tensor(buffer, stored, shape, dense_strides(shape))

    def _room(self) -> str:
        left = f"leaves {4 * self.free_elements():,}"
        if limit := setting("memory_limit"):
            return f"memory_limit={limit} {left}"
        return (
            f"the default budget of {self.budget:,} for {self.adapter} {left}. If it has more "
            "memory, set a larger memory_limit"
        )

    def put(self, values: HostArray) -> Tensor:
        tensor = self.zeros(values.shape, values.dtype)
        self.write(tensor, values)
        return tensor

    def write(self, target: Tensor, values: HostArray) -> None:
        assert target.is_dense
        assert target.shape == values.shape
        if target.dtype == np.int8:
            # Writes go by whole words, so these bytes must have their buffer to themselves.
            assert target.offset == 0
            target, flat = _as_words(target), values
            values = np.zeros(target.shape, np.int32)
            values.view(np.int8)[: flat.size].reshape(flat.shape)[...] = flat
        offset = 4 * target.offset
        for piece in _pieces(values, _UPLOAD_BYTES // 4):
            data = np.ascontiguousarray(piece, target.dtype)
            with self.driver.exclusive():
                # A write lands ahead of whatever has not been submitted yet.
                overtakes = any(target.buffer in step.buffers for step in self._waiting)
                if overtakes or self._staged_bytes + data.nbytes > _UPLOAD_BYTES:
                    self._submit()
                self.driver.write(target.buffer, offset, data)
                self._staged_bytes += data.nbytes
            profile.count("bytes_uploaded", data.nbytes)
            offset += data.nbytes

    def read(self, *sources: Tensor) -> list[HostArray]:
        results = []
        reads: list[tuple[Handle, int, HostArray]] = []
        for source in sources:
            assert source.is_dense
            words = _as_words(source)
            flat, offset = np.empty(words.size, words.dtype), 4 * words.offset
            skipped = source.offset - offset // source.dtype.itemsize
            own = flat.view(source.dtype)[skipped : skipped + source.size]
            results.append(own.reshape(source.shape))
            for piece in _pieces(flat, _TRANSFER_BYTES // 4):
                if sum(read[2].nbytes for read in reads) + piece.nbytes > 2 * _TRANSFER_BYTES:
                    self._read_back(reads)
                    reads = []
                reads.append((source.buffer, offset, piece))
                offset += piece.nbytes
        if reads:
            self._read_back(reads)
        return results

    def bind(
        self,
        shader: Shader,
        tensors: Mapping[str, Tensor | None],
        params: Mapping[str, Any],
        groups: int,
        cost: Cost,
    ) -> Dispatch:
        given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        windows = {binding.name: self.window_on(given[binding.name]) for binding in shader.bindings}
        views = {}
        for name, tensor in given.items():
            # A view with no binding of its own is reached through another's.
            window = windows.get(name) or next(
                (w for w in windows.values() if w.buffer is tensor.buffer), None
            )
            start = window.offset // tensor.dtype.itemsize if window else 0
            views[name] = (tensor.offset - start, *(0, 0, 0, *tensor.strides)[-3:])
        packed = shader.pack({"groups": groups, **views, **params})
        try:
            with self.driver.exclusive():
                launch = self.driver.prepare(shader, packed, list(windows.values()), groups)
                self.binds[shader] += 1
        except ShaderError as error:
            if self.on_rejection:
                self.on_rejection(self.adapter, error)
            raise
        return Dispatch(launch, self.rates.seconds(cost), [w.buffer for w in windows.values()])

    def can_bind(self, tensor: Tensor) -> bool:
        try:
            self.window_on(tensor)
        except DeviceMemoryError:
            return False
        return True

    def window_on(self, tensor: Tensor) -> Window:
        """The part of its buffer to bind, which is all of it unless that is too large."""
        buffer, most, itemsize = tensor.buffer, 4 * self.max_elements, tensor.dtype.itemsize
        if buffer.nbytes <= most:
            return Window(buffer, 0, buffer.nbytes)
        start = tensor.extent.start * itemsize // _BINDING_ALIGNMENT * _BINDING_ALIGNMENT
        if tensor.extent.stop * itemsize - start > most:
            raise DeviceMemoryError(
                f"An array of shape {tensor.shape} spans {len(tensor.extent) * itemsize:,} bytes, "
                f"but {self.adapter} addresses at most {most:,}."
            )
        return Window(buffer, start, min(most, buffer.nbytes - start))

    def run(self, steps: Sequence[Dispatch], repeats: int) -> None:
        todo, done = list(steps) * repeats, 0
        starts = [0.0, *itertools.accumulate([step.seconds for step in steps] * repeats)]
        while done < len(todo):
            # Leaving the block after each submit lets Ctrl-C and other threads in.
            with self.driver.exclusive():
                deadline = starts[done] + SUBMIT_SECONDS - self._waiting_seconds
                end = min(
                    bisect.bisect(starts, deadline) - 1,
                    done + _SUBMIT_DISPATCHES - len(self._waiting),
                )
                # A dispatch that is too long for any submit gets one to itself.
                end = max(end, done if self._waiting else done + 1)
                self._waiting += todo[done:end]
                self._waiting_seconds += starts[end] - starts[done]
                profile.count("dispatches", end - done)
                if (done := end) < len(todo):
                    self._submit()

    def flush(self) -> None:
        """Start the waiting dispatches, so that they run while the host does other work."""
        with self.driver.exclusive():
            if self._waiting:
                self._submit()

    def _read_back(self, reads: Sequence[tuple[Handle, int, HostArray]]) -> None:
        with self.driver.exclusive():
            self._submit(reads)
        profile.count("readbacks")
        profile.count("bytes_downloaded", sum(read[2].nbytes for read in reads))

    def _submit(self, reads: Sequence[tuple[Handle, int, HostArray]] = ()) -> None:
        try:
            self.driver.submit([step.launch for step in self._waiting], reads)
        except DeviceMemoryError:
            raise  # No staging buffer: nothing was submitted, so the work can go on waiting.
        except BaseException as error:
            # The queue may hold other callers' work, whose results must not pass for computed.
            self.driver.fail(f"a submit failed with {error!r}")
            raise
        self._waiting = []
        self._waiting_seconds, self._staged_bytes, self._new_bytes = 0.0, 0, 0
        profile.count("submits")


def _as_words(dense: Tensor) -> Tensor:
    """The 32-bit words in which a dense array lies."""
    if dense.dtype != np.int8:
        return dense
    first, end = dense.offset // 4, ceil_div(dense.offset + dense.size, 4)
    return Tensor(dense.buffer, np.dtype(np.int32), (end - first,), (1,), first)


def _pieces(values: HostArray, most: int) -> Iterator[HostArray]:
    """Cut an array of any layout into views of at most ``most`` elements, in C order."""
    if values.size <= most:
        if values.size:
            yield values
    elif (rows := most // (values.size // len(values))) > 0:
        for start in range(0, len(values), rows):
            yield values[start : start + rows]
    else:
        for row in values:
            yield from _pieces(row, most)


_devices: dict[int, GpuDevice] = {}
_opening = fork.new_lock()


def is_open(adapter: Adapter) -> bool:
    return adapter.index in _devices and not _devices[adapter.index].driver.failure


def compiled_kernels(adapter: Adapter) -> list[str]:
    """The name of each variant that this process need not compile again."""
    return [code.name for code in list(_devices[adapter.index].binds)] if is_open(adapter) else []


def open_device(adapter: Adapter) -> GpuDevice:
    """Return the adapter's one device, opening it on first use and again after a loss."""
    fork.check_not_forked(adapter.backend)
    if not is_open(adapter):
        with _opening, hold_interrupts():
            if not is_open(adapter):
                _devices[adapter.index] = GpuDevice(adapter)
    return _devices[adapter.index]

"""The calls that go beneath wgpu-py's public API, and every private name of it in use.

There are two reasons. wgpu-py waits in ``wgpuDevicePoll``, which aborts the process if the device
is lost, as releasing the device does. And its wrappers cost several times what the calls do.

Importing this loads wgpu, so call ``load_wgpu`` first.
"""

import ctypes
import itertools
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

from wgpu import GPUError, MapMode
from wgpu.backends.wgpu_native import GPUBindGroup, ffi, lib
from wgpu.backends.wgpu_native._api import from_c_string_view, get_wgpu_instance, libf

# A sleep can last half a millisecond however short it is, so a young submit only gets a yield.
_YIELDING_SECONDS = 1e-3
# After that the end of a submit is noticed this late at most: by a share of its time, or a span.
_LATE_SHARE, _LATE_SECONDS = 1 / 16, 1e-3
# Asking whether the device is lost doubles a poll's cost, so a running submit asks this seldom.
_POLLS_PER_PROBE = 16
_CHECKED_DISPATCH = libf.wgpuComputePassEncoderDispatchWorkgroups
_UNCHECKED_DISPATCH = lib.wgpuComputePassEncoderDispatchWorkgroups

opengl_lock = threading.RLock()
"""Every OpenGL device's lock. A poll visits all devices, and aborts if one is busy for seconds."""


class NativeDevice:
    """One device, with at most one buffer waiting to be mapped."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._instance = get_wgpu_instance()
        self._empty_layout = ffi.new("WGPUBindGroupLayoutDescriptor *")
        self._buffer: Any = None
        self._size, self._since = 0, 0.0
        self._outcome: str | None = ""
        """None while a buffer waits, then why it could not be mapped, or nothing."""
        self._on_mapped = ffi.callback(
            "WGPUBufferMapCallback", self._note_outcome, onerror=self._note_error
        )
        self._map_callback = ffi.new(
            "WGPUBufferMapCallbackInfo *",
            {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": self._on_mapped},
        )
        # A reference that is never dropped keeps the device from being released, even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def is_lost(self) -> bool:
        """Ask the driver, and run the callbacks of finished work."""
        self._poll()
        return self._is_marked_lost()

    def _poll(self) -> None:
        """Unlike a poll of one device, this only marks a lost one as lost."""
        with opengl_lock:
            lib.wgpuInstanceProcessEvents(self._instance)

    def _is_marked_lost(self) -> bool:
        """Creating any object on such a device fails in the ordinary way."""
        try:
            probe = libf.wgpuDeviceCreateBindGroupLayout(self._device._internal, self._empty_layout)
        except GPUError:
            return True
        lib.wgpuBindGroupLayoutRelease(probe)
        return False

    def map_when_done(self, buffer: Any, size: int) -> None:
        """Have the start of ``buffer`` mapped for reading once the submit that fills it ends."""
        self._buffer, self._size, self._since = buffer, size, time.perf_counter()
        self._outcome = None
        libf.wgpuBufferMapAsync(buffer._internal, MapMode.READ, 0, size, self._map_callback[0])

    def wait_until_mapped(self) -> str:
        """Return why that failed, or nothing."""
        for polls in itertools.count(1):
            self._poll()
            # Another device's poll may run the callback at any moment, so this is read once.
            outcome = self._outcome
            if (outcome is not None or polls % _POLLS_PER_PROBE == 0) and self._is_marked_lost():
                break
            if outcome is None:
                age = time.perf_counter() - self._since
                time.sleep(0 if age < _YIELDING_SECONDS else min(age * _LATE_SHARE, _LATE_SECONDS))
                continue
            if self._buffer is not None and not outcome:
                self._buffer._map_state = "mapped"
                self._buffer._mapped_status = 0, self._size, MapMode.READ
                self._buffer = None
            return outcome
        return "the driver reports a reset or a removal"

    def _note_outcome(self, status: int, message: Any, *_: Any) -> None:
        is_mapped = status == lib.WGPUMapAsyncStatus_Success
        self._outcome = "" if is_mapped else f"a readback failed: {from_c_string_view(message)}"

    def _note_error(self, _kind: Any, error: BaseException, _traceback: Any) -> None:
        """A signal's handler can raise inside the callback, and the wait must end even so."""
        self._outcome = f"a readback was interrupted by {error!r}"

    def write(self, buffer: Any, offset: int, data: bytes) -> None:
        """Stage a few bytes, which land ahead of the next submit."""
        queue, source = self._device.queue._internal, ffi.from_buffer(data)
        libf.wgpuQueueWriteBuffer(queue, buffer._internal, offset, source, len(data))

    def create_bind_group(self, layout: Any, entries: Sequence[tuple[int, Any, int, int]]) -> Any:
        """Each entry is a binding's number, and its buffer, offset and size."""
        array = ffi.new(
            "WGPUBindGroupEntry[]",
            [(ffi.NULL, number, buffer._internal, *span) for number, buffer, *span in entries],
        )
        descriptor = ffi.new(
            "WGPUBindGroupDescriptor *",
            {"layout": layout._internal, "entryCount": len(entries), "entries": array},
        )
        group = libf.wgpuDeviceCreateBindGroup(self._device._internal, descriptor)
        return GPUBindGroup("", group, self._device)

    @staticmethod
    def dispatch_all(compute: Any, launches: Iterable[tuple[Any, Any, tuple[int, int]]]) -> None:
        """Encode each pipeline, bind group and grid. Errors surface when the encoder finishes."""
        set_pipeline = lib.wgpuComputePassEncoderSetPipeline
        set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
        # This one stays wgpu-py's, as the place where benchmarks watch the dispatches. Meanwhile it
        # does without its check for errors, which takes six calls and can find none this early.
        dispatch = compute.dispatch_workgroups
        encoder, no_offsets, current = compute._internal, ffi.NULL, None
        try:
            libf.wgpuComputePassEncoderDispatchWorkgroups = _UNCHECKED_DISPATCH
            for pipeline, group, (width, height) in launches:
                if pipeline is not current:
                    current = pipeline
                    set_pipeline(encoder, pipeline._internal)
                set_bind_group(encoder, 0, group._internal, 0, no_offsets)
                dispatch(width, height)
        finally:
            libf.wgpuComputePassEncoderDispatchWorkgroups = _CHECKED_DISPATCH

"""Every call into an open wgpu device.

Any error inside a submit aborts the process, so this class rules out all that it can: command
buffers are used once, no buffer is destroyed by hand or left mapped, and a submit is made only when
the one before has run to its end and the driver has just denied that the device is lost.
"""

import atexit
import contextlib
import re
import textwrap
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scrygpu._runtime import fork
from scrygpu._runtime.adapters import Adapter, native_adapter
from scrygpu._runtime.errors import DeviceError, DeviceLostError, DeviceMemoryError, ShaderError
from scrygpu._runtime.handles import Handle, Registry
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.loader import load_wgpu
from scrygpu._runtime.memory import ceil_div, round_up
from scrygpu._runtime.shaders import Shader, shader
from scrygpu._runtime.tensor import HostArray

# wgpu files both of these under validation errors, so only the text tells them from our bugs.
_LOST = ("device is lost", "device was lost")
_NO_MEMORY = ("not enough memory", "out of memory")
# WebGPU promises this many storage bindings, and some kernels use them all.
_DEFAULT_BINDINGS = 8
# Metal has 31 buffer slots, and the uniform and wgpu's table of buffer sizes take one each.
_MOST_BINDINGS = 29
_KEPT_PARAMS = 256
# Dispatches' arguments share buffers of this size, each starting where any adapter can bind it.
_PARAMS_BYTES, _PARAMS_ALIGNMENT = 2**14, 256
# Readbacks up to this size share one staging buffer.
_KEPT_STAGING_BYTES = 2**16
_BRIEF_CHARACTERS = 400


class Window(NamedTuple):
    """The bytes of a buffer that a binding shows."""

    buffer: Handle
    offset: int
    size: int


@dataclass(slots=True)
class Launch:
    """A pipeline with its arguments and its grid."""

    pipeline: Any
    arguments: Handle
    grid: tuple[int, int]


class Driver:
    """Hold :meth:`exclusive` around the other methods."""

    def __init__(self, adapter: Adapter) -> None:
        wgpu = load_wgpu()
        from scrygpu._runtime import native

        self.adapter = adapter
        self.failure: str | None = None
        self._wgpu = wgpu
        self.errors: tuple[type[Exception], ...] = (ShaderError, wgpu.GPUError)
        """What a shader that the driver rejects raises."""
        is_opengl = adapter.backend.startswith("OpenGL")
        self.registry = Registry(native.opengl_lock if is_opengl else threading.RLock())
        self._objects = self.registry.objects
        self._pipelines: dict[Shader, tuple[Any, Any]] = {}
        self._rejections: dict[Shader, str] = {}
        # Lavapipe recompiles some shaders around their uniforms for each dispatch, and Mesa 22
        # never frees the result. So there the arguments lie in storage, if a binding is to spare.
        slots = adapter.limits["max-storage-buffers-per-shader-stage"]
        is_lavapipe = "llvmpipe" in adapter.name and adapter.backend == "Vulkan"
        self._stores_params = is_lavapipe and slots > _DEFAULT_BINDINGS
        self.most_bindings = min(slots - self._stores_params, _MOST_BINDINGS)
        self._compiles_late = False
        self._recent_params: dict[bytes, tuple[Any, int]] = {}
        self._params: Any = None
        self._params_used = _PARAMS_BYTES
        self._submitted = 0
        self._finished_count = np.zeros(1, np.uint32)
        self._in_flight: tuple[Any, list[HostArray]] | None = None
        """The running submit's staging buffer, and the arrays that it fills."""
        fork.protect(self, is_device=True)
        try:
            self._device = native_adapter(adapter).request_device_sync(
                required_limits=adapter.limits
            )
        except (RuntimeError, wgpu.GPUError) as error:
            kind = DeviceLostError if _says(error, *_LOST) else DeviceError
            kind = DeviceMemoryError if _says(error, *_NO_MEMORY) else kind
            raise kind(f"{adapter} could not be opened: {_in_brief(error)}") from error
        self._native = native.NativeDevice(self._device)
        atexit.register(self._wait_at_exit)
        with self.exclusive():
            self._staging = self._allocate(_KEPT_STAGING_BYTES, "MAP_READ|COPY_DST")
            self._finished = self.registry.keep(self._allocate(16, "STORAGE|COPY_SRC"))
            marker = [Window(self._finished, 0, 16)]
            self._mark_finished = self.prepare(shader("mark_finished"), bytes(16), marker, 1)
        # Lavapipe makes machine code at a shader's first dispatch. An empty one for each shader
        # keeps a submit from compiling a dozen while Ctrl-C waits.
        self._compiles_late = is_lavapipe

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lock other threads and Ctrl-C out, and turn the driver's faults into ``DeviceError``."""
        fork.check_not_forked()
        with self.registry.lock, hold_interrupts():
            if self.failure:
                raise DeviceLostError(self.failure)
            self.registry.free_dropped()
            try:
                yield
            except self._wgpu.GPUError as error:
                self._fail_if_lost(error)
                raise

    @property
    def compiled_names(self) -> set[str]:
        return {code.name for code in self._pipelines}

    def create_buffer(self, size: int) -> Handle:
        """Allocate zeroed storage."""
        return self.registry.keep(self._allocate(size, "STORAGE|COPY_SRC|COPY_DST"), size)

    def prepare(
        self, code: Shader, params: bytes, windows: Sequence[Window], groups: int
    ) -> Launch:
        """Bind arguments to a shader, compiling it on first use, or raise ``ShaderError``."""
        if is_new := code not in self._pipelines:
            self._pipelines[code] = self._compile_or_reject(code)
        pipeline, layout = self._pipelines[code]
        entries = [(0, *self._place_of(params), len(params))]
        for binding, (buffer, offset, size) in zip(code.bindings, windows, strict=True):
            entries.append((binding.number, self._objects[buffer.key], offset, size))
        arguments = self.registry.keep(self._native.create_bind_group(layout, entries))
        if is_new and self._compiles_late:
            self.submit([Launch(pipeline, arguments, (0, 0))])
            self.wait()
        # Shaders number their workgroups across both dimensions and skip the surplus.
        height = ceil_div(groups, self.adapter.limits["max-compute-workgroups-per-dimension"])
        return Launch(pipeline, arguments, (ceil_div(groups, height), height))

    def _place_of(self, params: bytes) -> tuple[Any, int]:
        """Return the buffer and offset of these arguments, which no shader can change.

        Loops repeat their shapes, so recent ones are kept. A buffer lives while any is bound.
        """
        place = self._recent_params.pop(params, None)
        if place is None:
            if self._params_used + len(params) > _PARAMS_BYTES:
                usage = "STORAGE|COPY_DST" if self._stores_params else "UNIFORM|COPY_DST"
                self._params, self._params_used = self._allocate(_PARAMS_BYTES, usage), 0
            place = self._params, self._params_used
            self._native.write(*place, params)
            self._params_used += round_up(len(params), _PARAMS_ALIGNMENT)
        self._recent_params[params] = place
        if len(self._recent_params) > _KEPT_PARAMS:
            del self._recent_params[next(iter(self._recent_params))]
        return place

    def write(self, buffer: Handle, offset: int, data: HostArray) -> None:
        """Stage bytes, which land ahead of the next submit."""
        self._device.queue.write_buffer(self._objects[buffer.key], offset, data)

    def submit(
        self, launches: Sequence[Launch], reads: Sequence[tuple[Handle, int, HostArray]] = ()
    ) -> None:
        """Run ``launches`` in one pass, then fill each array of ``reads`` from (buffer, offset)."""
        encoder = self._device.create_command_encoder()
        self._encode(encoder, [*launches, self._mark_finished])
        copies = [*reads, (self._finished, 0, self._finished_count)]
        staging, size = self._encode_copies(encoder, copies)
        commands = encoder.finish()
        # Encoding overlapped the previous submit. Waiting only now keeps one submit in flight,
        # which bounds both staged uploads and the delay before Ctrl-C is answered.
        self.wait()
        self._device.queue.submit([commands])
        self._submitted += 1
        self._in_flight = staging, [target for _, _, target in copies]
        self._native.map_when_done(staging, size)
        if reads:
            self.wait()

    def wait(self) -> None:
        """Return once the last submit has run to its end, on a device that is not lost."""
        if cause := self._native.wait_until_mapped():
            raise self.fail(cause)
        if self._in_flight:
            self._copy_out(*self._in_flight)
            self._in_flight = None
            # Some drivers own up to a reset only in the next submit, which would abort.
            if self._finished_count[0] != self._submitted % 2**32:
                raise self.fail("its work was cut short, as by the system's GPU watchdog")

    def _wait_at_exit(self) -> None:
        """Keep work from running while the driver unloads."""
        with contextlib.suppress(DeviceError), self.exclusive():
            self._native.wait_until_mapped()

    def fail(self, cause: str) -> DeviceLostError:
        """Give the device up, and return the error that all later calls get."""
        if self.failure is None:
            self.failure = f"The device on {self.adapter} was lost: {' '.join(cause.split())}."
        return DeviceLostError(self.failure)

    def _fail_if_lost(self, error: Exception) -> None:
        # After a loss an error may speak only of an object that was left invalid.
        if _says(error, *_LOST, *_NO_MEMORY) or self._native.is_lost():
            raise self.fail(_in_brief(error)) from error

    def _encode(self, encoder: Any, launches: Sequence[Launch]) -> None:
        compute, objects = encoder.begin_compute_pass(), self._objects
        self._native.dispatch_all(
            compute, ((each.pipeline, objects[each.arguments.key], each.grid) for each in launches)
        )
        compute.end()

    def _encode_copies(
        self, encoder: Any, copies: Sequence[tuple[Handle, int, HostArray]]
    ) -> tuple[Any, int]:
        """Return the staging buffer, and how many of its bytes the copies fill."""
        size, place = sum(copy[2].nbytes for copy in copies), 0
        is_small = size <= _KEPT_STAGING_BYTES
        staging = self._staging if is_small else self._allocate(size, "MAP_READ|COPY_DST")
        for buffer, offset, target in copies:
            source = self._objects[buffer.key]
            encoder.copy_buffer_to_buffer(source, offset, staging, place, target.nbytes)
            place += target.nbytes
        return staging, size

    def _copy_out(self, staging: Any, targets: Sequence[HostArray]) -> None:
        try:
            mapped, place = staging.read_mapped(copy=False), 0
            for target in targets:
                target[...] = np.frombuffer(mapped, target.dtype, target.size, place)
                place += target.nbytes
            staging.unmap()
        except BaseException as error:
            # A submit that found the buffer still mapped would abort.
            self.fail(f"a readback failed with {error!r}")
            raise

    def _compile_or_reject(self, code: Shader) -> tuple[Any, Any]:
        if code not in self._rejections:
            try:
                return self._compile(code)
            except (self._wgpu.GPUError, self._wgpu.GPUPipelineError) as error:
                self._fail_if_lost(error)
                self._rejections[code] = (
                    f"{self.adapter} rejected the shader {code.name!r}: {_in_brief(error)}"
                )
        raise ShaderError(self._rejections[code], code.name)

    def _compile(self, code: Shader) -> tuple[Any, Any]:
        kinds = {b.number: "storage" if b.writable else "read-only-storage" for b in code.bindings}
        kinds[0] = "read-only-storage" if self._stores_params else "uniform"
        layout = self._device.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for number, kind in kinds.items()
            ]
        )
        source = code.source_with_stored_params if self._stores_params else code.source
        module = self._device.create_shader_module(label=code.name, code=source)
        pipeline = self._device.create_compute_pipeline(
            label=code.name,
            layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": "main"},
        )
        return pipeline, layout

    def _allocate(self, size: int, usage: str) -> Any:
        try:
            return self._device.create_buffer(size=size, usage=usage)
        except self._wgpu.GPUError as error:
            # The only place where the device survives running out of memory.
            if _says(error, *_NO_MEMORY):
                raise DeviceMemoryError(
                    f"{self.adapter} has no room for {size:,} bytes."
                ) from error
            raise


def _in_brief(error: Exception) -> str:
    """The compiler's complaint on one line, without wgpu's preamble or a compiler's warnings."""
    lines = str(error).split("Caused by:")[-1].splitlines()
    kept = (line for line in lines if not re.search(r"^\s*In wgpu|\bwarning( X\d+)?:", line))
    return textwrap.shorten(" ".join(kept), _BRIEF_CHARACTERS, placeholder=" ...")


def _says(error: Exception, *phrases: str) -> bool:
    return any(phrase in str(error).lower() for phrase in phrases)

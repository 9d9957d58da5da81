"""Every call into an open wgpu device.

Any error inside a submit aborts the process, so this class makes them impossible instead: command
and staging buffers are used once, no buffer is destroyed by hand, and after a failure that may have
lost the device nothing more is submitted.
"""

import contextlib
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scrygpu._errors import DeviceError, DeviceLostError, DeviceMemoryError, ShaderError
from scrygpu._runtime import fork
from scrygpu._runtime.adapters import Adapter, native_adapter
from scrygpu._runtime.handles import Handle, Registry
from scrygpu._runtime.interrupts import hold_interrupts
from scrygpu._runtime.program import HostArray
from scrygpu._runtime.shaders import Shader, shader

# wgpu files both of these under validation errors, so only the text tells them from our bugs.
_LOST = ("device is lost", "device was lost")
_NO_MEMORY = ("not enough memory", "out of memory")
# WebGPU promises this many storage bindings, and some kernels use them all.
_DEFAULT_BINDINGS = 8
# Metal has 31 buffer slots, and the uniform and wgpu's table of buffer sizes take one each.
_MOST_BINDINGS = 29
_KEPT_PARAMS = 256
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
        import wgpu

        self.adapter = adapter
        self.failure: str | None = None
        self._wgpu = wgpu
        self.errors: tuple[type[Exception], ...] = (ShaderError, wgpu.GPUError)
        """What a shader that the driver rejects raises."""
        self.registry = Registry()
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
        self._recent_params: dict[bytes, Any] = {}
        self._submitted = 0
        self._idle = True
        fork.protect(self, is_device=True)
        try:
            self._device = native_adapter(adapter).request_device_sync(
                required_limits=adapter.limits
            )
        except (RuntimeError, wgpu.GPUError) as error:
            kind = DeviceMemoryError if _says(error, *_NO_MEMORY) else DeviceError
            raise kind(f"{adapter} could not be opened: {error}") from error
        with self.exclusive():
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
                if _says(error, *_LOST, *_NO_MEMORY):
                    raise self.fail(str(error)) from error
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
        entries = [{"binding": 0, "resource": {"buffer": self._buffer_of(params)}}]
        for binding, (buffer, offset, size) in zip(code.bindings, windows, strict=True):
            resource = {"buffer": self._objects[buffer.key], "offset": offset, "size": size}
            entries.append({"binding": binding.number, "resource": resource})
        arguments = self.registry.keep(
            self._device.create_bind_group(layout=layout, entries=entries)
        )
        if is_new and self._compiles_late:
            self.submit([Launch(pipeline, arguments, (0, 0))])
            self.wait()
        # Shaders number their workgroups across both dimensions and skip the surplus.
        height = -(-groups // self.adapter.limits["max-compute-workgroups-per-dimension"])
        return Launch(pipeline, arguments, (-(-groups // height), height))

    def _buffer_of(self, params: bytes) -> Any:
        """Loops repeat their shapes, so recent arguments are kept. No shader can change them."""
        buffer = self._recent_params.pop(params, None)
        if buffer is None:
            usage = "STORAGE|COPY_DST" if self._stores_params else "UNIFORM|COPY_DST"
            buffer = self._allocate(len(params), usage)
            self._device.queue.write_buffer(buffer, 0, params)
        self._recent_params[params] = buffer
        if len(self._recent_params) > _KEPT_PARAMS:
            del self._recent_params[next(iter(self._recent_params))]
        return buffer

    def write(self, buffer: Handle, offset: int, data: HostArray) -> None:
        """Stage bytes, which land ahead of the next submit."""
        self._device.queue.write_buffer(self._objects[buffer.key], offset, data)

    def submit(
        self, launches: Sequence[Launch], reads: Sequence[tuple[Handle, int, HostArray]] = ()
    ) -> None:
        """Run ``launches`` in one pass, then fill each array of ``reads`` from (buffer, offset)."""
        encoder = self._device.create_command_encoder()
        self._encode(encoder, [*launches, self._mark_finished])
        finished = np.zeros(1, np.uint32)
        copies = [*reads, (self._finished, 0, finished)] if reads else []
        staging = self._encode_copies(encoder, copies) if copies else None
        commands = encoder.finish()
        # Encoding overlapped the previous submit. Waiting only now keeps one submit in flight,
        # which bounds both staged uploads and the delay before Ctrl-C is answered.
        self.wait()
        self._submitted += 1
        self._idle = False
        self._device.queue.submit([commands])
        if staging is not None:
            self._copy_out(staging, [target for _, _, target in copies])
            if finished[0] != self._submitted % 2**32:
                raise self.fail("its work was cut short, as by the system's GPU watchdog")

    def wait(self) -> None:
        if not self._idle:
            with self._failing_on_runtime_error():
                self._device.queue.on_submitted_work_done_sync()
            self._idle = True

    def fail(self, cause: str) -> DeviceLostError:
        """Give the device up, and return the error that all later calls get."""
        if self.failure is None:
            self.failure = f"The device on {self.adapter} was lost: {' '.join(cause.split())}."
        return DeviceLostError(self.failure)

    def _encode(self, encoder: Any, launches: Sequence[Launch]) -> None:
        compute = encoder.begin_compute_pass()
        objects, pipeline = self._objects, None
        for launch in launches:
            if launch.pipeline is not pipeline:
                pipeline = launch.pipeline
                compute.set_pipeline(pipeline)
            compute.set_bind_group(0, objects[launch.arguments.key])
            compute.dispatch_workgroups(*launch.grid)
        compute.end()

    def _encode_copies(self, encoder: Any, copies: Sequence[tuple[Handle, int, HostArray]]) -> Any:
        staging = self._allocate(sum(copy[2].nbytes for copy in copies), "MAP_READ|COPY_DST")
        place = 0
        for buffer, offset, target in copies:
            source = self._objects[buffer.key]
            encoder.copy_buffer_to_buffer(source, offset, staging, place, target.nbytes)
            place += target.nbytes
        return staging

    def _copy_out(self, staging: Any, targets: Sequence[HostArray]) -> None:
        with self._failing_on_runtime_error():
            staging.map_sync("READ_NOSYNC")
        self._idle = True
        mapped, place = staging.read_mapped(copy=False), 0
        for target in targets:
            target[...] = np.frombuffer(mapped, target.dtype, target.size, place)
            place += target.nbytes
        staging.unmap()

    def _compile_or_reject(self, code: Shader) -> tuple[Any, Any]:
        if code not in self._rejections:
            try:
                return self._compile(code)
            except (self._wgpu.GPUError, self._wgpu.GPUPipelineError) as error:
                if _says(error, *_LOST, *_NO_MEMORY):
                    raise self.fail(str(error)) from error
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

    @contextlib.contextmanager
    def _failing_on_runtime_error(self) -> Iterator[None]:
        """wgpu reports a wait on a lost device as a plain RuntimeError."""
        try:
            yield
        except RuntimeError as error:
            raise self.fail(str(error)) from error


def _in_brief(error: Exception) -> str:
    """The compiler's complaint on one line, without wgpu's preamble or a compiler's warnings."""
    lines = str(error).split("Caused by:")[-1].splitlines()
    kept = (line for line in lines if not re.search(r"^\s*In wgpu|\bwarning( X\d+)?:", line))
    return textwrap.shorten(" ".join(kept), _BRIEF_CHARACTERS, placeholder=" ...")


def _says(error: Exception, *phrases: str) -> bool:
    return any(phrase in str(error).lower() for phrase in phrases)

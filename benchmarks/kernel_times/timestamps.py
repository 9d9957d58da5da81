"""Opens a device on which every dispatch is timed by timestamp queries.

WebGPU stamps only the two ends of a pass, so each dispatch gets a pass of its own. The dispatches
still go out in the batches that the runtime forms, so caches and clocks are as in a real run.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from scrygpu import DeviceError
from scrygpu._runtime.adapters import Adapter, native_adapter
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.driver import Launch
from scrygpu._runtime.gpu import Dispatch, open_device
from scrygpu._runtime.shaders import Shader

FEATURE = "timestamp-query"
# A query set holds at most 4,096 stamps.
_PASSES = 2048


class Kernel(NamedTuple):
    """One recorded dispatch, which may run many times."""

    serial: int
    shader: Shader
    sizes: str
    """A product's m x k x n, or nothing."""
    workgroups: int
    cost: Cost


class Timing(NamedTuple):
    kernel: Kernel
    seconds: float


class KernelTimer:
    """Takes over an adapter's device, which must not be open yet, for the rest of the process."""

    def __init__(self, adapter: Adapter) -> None:
        if FEATURE not in adapter.features:
            raise DeviceError(f"{adapter} has no timestamp queries.")
        native = native_adapter(adapter)
        self._request = native.request_device_sync
        with mock.patch.object(native, "request_device_sync", self._request_with_timestamps):
            self.gpu = open_device(adapter)
        # Only now, because the runtime has a quicker way to load wgpu.
        from wgpu.backends.wgpu_native._ffi import lib

        self.period: float = lib.wgpuQueueGetTimestampPeriod(self._device.queue._internal)
        """Nanoseconds to a tick: 1 on NVIDIA's cards, but 10 and more on AMD's and Intel's."""
        self._queries = self._device.create_query_set(type="timestamp", count=2 * _PASSES)
        self._ticks = self._device.create_buffer(size=16 * _PASSES, usage="QUERY_RESOLVE|COPY_SRC")
        # By the launch's id. Keeping the launch itself would keep its temporaries allocated.
        self._kernels: dict[int, Kernel] = {}
        self._serials = itertools.count()
        self._timings: list[Timing] = []
        self._bind, self.gpu.bind = self.gpu.bind, self._bind_and_note
        self._submit, self.gpu.driver.submit = self.gpu.driver.submit, self._submit_timed

    def time(self, run: Callable[[], object]) -> list[Timing]:
        """Call `run`, and return the times of its dispatches in the order in which they ran."""
        self._finish()
        self._timings = []
        run()
        self._finish()
        return self._timings

    def _finish(self) -> None:
        self.gpu.read(self.gpu.zeros((1,)))

    def _request_with_timestamps(self, **options: Any) -> Any:
        features = [*options.pop("required_features", ()), FEATURE]
        self._device = self._request(required_features=features, **options)
        return self._device

    def _bind_and_note(
        self, shader: Shader, tensors: Any, params: Mapping[str, Any], groups: int, cost: Cost
    ) -> Dispatch:
        step = self._bind(shader, tensors, params, groups, cost)
        sizes = "x".join(str(params[size]) for size in "mkn") if params.keys() >= {*"mkn"} else ""
        self._kernels[id(step.launch)] = Kernel(next(self._serials), shader, sizes, groups, cost)
        return step

    def _submit_timed(self, launches: Sequence[Launch], *reads: Any) -> None:
        # The driver's own launches, such as the empty one that compiles a shader, are not work.
        if not all(all(launch.grid) for launch in launches):
            self._submit(launches, *reads)
            return
        for start in range(0, len(launches), _PASSES):
            batch = launches[start : start + _PASSES]
            began, ended = self._stamp(batch).T
            for launch, ticks in zip(batch, (ended - began).tolist(), strict=True):
                self._timings.append(Timing(self._kernels[id(launch)], ticks * self.period / 1e9))
        self._submit([], *reads)

    def _stamp(self, launches: Sequence[Launch]) -> NDArray[np.int64]:
        """Run the launches, and return the ticks at which each began and ended."""
        encoder = self._device.create_command_encoder()
        for index, launch in enumerate(launches):
            compute = encoder.begin_compute_pass(
                timestamp_writes={
                    "query_set": self._queries,
                    "beginning_of_pass_write_index": 2 * index,
                    "end_of_pass_write_index": 2 * index + 1,
                }
            )
            compute.set_pipeline(launch.pipeline)
            compute.set_bind_group(0, self.gpu.driver.registry.objects[launch.arguments.key])
            compute.dispatch_workgroups(*launch.grid)
            compute.end()
        encoder.resolve_query_set(self._queries, 0, 2 * len(launches), self._ticks, 0)
        commands = encoder.finish()
        self.gpu.driver.wait()  # raises if the device is lost, when a submit would abort
        self._device.queue.submit([commands])
        ticks = self._device.queue.read_buffer(self._ticks, 0, 16 * len(launches))
        return np.frombuffer(ticks, np.int64).reshape(-1, 2)

"""A recorded list of steps, and the interface of the devices that run one."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.cost import Cost, Rates
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.shaders import Shader
from scrygpu._runtime.tensor import HostArray as HostArray
from scrygpu._runtime.tensor import Tensor

DeviceArray: TypeAlias = Any
"""A NumPy array on the CPU, a ``Tensor`` on a GPU. Shapes, slices and ``mT`` work on both."""


class Device(Protocol):
    """What the CPU and a GPU have in common. A GPU stores every float as float32."""

    is_gpu: bool
    kind: str
    """Either "cpu" or "gpu", as ``device_`` and decisions give it."""
    name: str
    rates: Rates
    max_elements: int
    """The most elements that one array can have."""

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray: ...

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray: ...

    def put(self, values: HostArray) -> DeviceArray:
        """Make ``values`` readable by kernels. The CPU does not copy them."""

    def write(self, target: DeviceArray, values: HostArray) -> None:
        """Overwrite a dense array, after all the work that was run before."""

    def read(self, *sources: DeviceArray) -> list[HostArray]:
        """Fetch dense arrays in one readback. The CPU does not copy them."""

    def run(self, steps: Sequence[Any], repeats: int) -> None: ...


class Program:
    """Record once, run many times. A step keeps alive all the memory that it touches."""

    def __init__(self, device: Device, beside: "Program | None" = None) -> None:
        """Programs that never run at the same time can share scratch memory through ``beside``."""
        self._scratch: list[HostArray] = beside._scratch if beside else []
        self.device = device
        self.on_gpu = device.is_gpu
        self.steps: list[Any] = []

    @property
    def gpu(self) -> GpuDevice:
        assert self.on_gpu
        return cast(GpuDevice, self.device)

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        """Return CPU memory for one kernel's temporary. The next kernel will overwrite it."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        if not self._scratch or self._scratch[-1].size < nbytes:
            self._scratch.append(self.device.empty((nbytes,), np.uint8))
        return np.ndarray(shape, dtype, self._scratch[-1])

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """Record a CPU step."""
        self.steps.append(functools.partial(function, *args, **kwargs))

    def dispatch(
        self,
        shader: Shader,
        tensors: Mapping[str, Tensor | None],
        groups: int,
        cost: Cost,
        /,
        **params: Any,
    ) -> None:
        """Record a GPU step of ``groups`` workgroups.

        ``tensors`` go to the shader's bindings of the same names, and their offsets and strides to
        its ``View`` fields. ``params`` fill the other fields.
        """
        if groups:
            self.steps.append(self.gpu.bind(shader, tensors, params, groups, cost))

    def run(self, repeats: int = 1) -> None:
        """Run the steps in order. A GPU may hold them back until a result is read."""
        self.device.run(self.steps, repeats)

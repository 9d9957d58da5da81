"""Under a DRM shim, compiles each FILE.wgsl, with the driver's output in FILE.out and .err."""

import ctypes
import os
import sys
from pathlib import Path

import wgpu
from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native.extras import set_instance_extras

_FEATURES = {"shader-f16", "subgroup"}


def main(checks: str, *files: str) -> None:
    if checks == "unchecked":  # wgpu-py has no public way to ask.
        trusted = libf.wgpuDeviceCreateShaderModuleTrusted
        libf.wgpuDeviceCreateShaderModule = lambda device, source: trusted(device, source, 0)
    set_instance_extras(backends=["Vulkan"])
    (adapter,) = wgpu.gpu.enumerate_adapters_sync()
    device = adapter.request_device_sync(
        required_features=sorted(_FEATURES & adapter.features), required_limits=adapter.limits
    )
    for file in map(Path, files):
        ctypes.CDLL(None).fflush(None)
        for stream, suffix in ((1, ".out"), (2, ".err")):
            with file.with_suffix(suffix).open("w") as output:
                os.dup2(output.fileno(), stream)
        module = device.create_shader_module(code=file.read_text(encoding="utf-8"))
        device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": "main"}
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

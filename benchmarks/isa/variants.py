"""Records the shader variants that public calls choose on a kind of adapter.

The calls run in a process of their own, on any adapter, which poses as that kind. Dispatches are
noted and dropped, so realistic sizes cost little. Each call ends where it would read a result.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import scrygpu
from benchmarks.pose import pose_as
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import adapters
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import Shader


class Variant(NamedTuple):
    call: str
    kernel: str
    number: int
    """Counts from 1 among the call's variants of this kernel."""
    is_main: bool
    """Whether this is the kernel that does the call's work."""
    source: str

    @property
    def name(self) -> str:
        name = self.call if self.is_main else f"{self.call}.{self.kernel}"
        return f"{name}.{self.number}" if self.number > 1 else name


@functools.cache
def record(kind: str, backend: str) -> list[Variant]:
    """Return all that the calls of calls.py dispatch on an adapter that has not been tuned."""
    with tempfile.TemporaryDirectory() as cache:
        output = subprocess.check_output(
            [sys.executable, "-m", __spec__.name, kind, backend],
            cwd=Path(__file__).resolve().parents[2],
            env=os.environ | {"SCRYGPU_CACHE_DIR": cache},
        )
    return [Variant(*fields) for fields in json.loads(output)]


class _Readback(BaseException):
    """Ends a call. No handler of faults takes it for one."""


def _run_calls(kind: str, backend: str) -> list[Variant]:
    from benchmarks.isa.calls import CALLS  # Only this process needs scikit-learn.

    variants = []
    used: list[Shader] = []

    def note(_: Program, shader: Shader, /, *args: Any, **params: Any) -> None:
        if shader not in used:
            used.append(shader)

    def end(*args: Any, **options: Any) -> NoReturn:
        raise _Readback

    pose_as(kind=kind, backend=backend)
    Program.dispatch, GpuDevice.read = note, end
    scrygpu.set_config(device="gpu", strict=True)
    with _vetting.on_trial(adapters.find_adapter("gpu")):
        for name, call in CALLS.items():
            used.clear()
            with contextlib.suppress(_Readback):
                call.run()
            kernels = [shader.name for shader in used]
            if not kernels or call.kernel not in (None, *kernels):
                sys.exit(f"The call {name} should run {call.kernel or 'a shader'}: {kernels}")
            for i, shader in enumerate(used):
                number = kernels[: i + 1].count(shader.name)
                is_main = shader.name == call.kernel
                variants.append(Variant(name, shader.name, number, is_main, shader.source))
    return variants


if __name__ == "__main__":
    json.dump(_run_calls(*sys.argv[1:]), sys.stdout)

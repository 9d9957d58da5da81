"""Helpers that several test modules share."""

import os
import subprocess
import sys
import textwrap
from dataclasses import replace

from scrygpu._dispatch.execute import execute
from scrygpu._dispatch.route import Op, Route
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.driver import Driver

NO_DRIVER = {
    "VK_ICD_FILENAMES": "/nonexistent.json",
    "VK_DRIVER_FILES": "/nonexistent.json",
    "__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json",
}
"""An environment in which Linux's loaders find no GPU driver."""


def made_up_adapter(kind, backend="Vulkan"):
    return Adapter(0, f"{kind} card", kind, backend, "", {}, frozenset())


def place(threshold, cost, requested="auto", *, on_cpu=None, fitted=False, **for_gpu):
    """Return the device that a call of this cost gets."""
    routes = [
        Route("gpu", cost, lambda device: device, **for_gpu),
        Route("cpu", on_cpu or cost.on_cpu(), lambda device: device),
    ]
    return execute(Op(threshold, threshold, fitted), routes, requested)[0]


def run_python(code, *, env=None, cwd=None, timeout=120):
    """Run code in a new interpreter, so that a crash or hang fails one test. Return its stdout."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def rewrite_shaders(monkeypatch, rewrite):
    """Make devices compile ``rewrite(adapter, shader)``, as a faulty driver in effect would.

    Devices are opened afresh, so that no other test gets the spoiled pipelines.
    """
    compile_shader = Driver._compile

    def spoiled(driver, code):
        return compile_shader(driver, replace(code, source=rewrite(driver.adapter, code)))

    monkeypatch.setattr(Driver, "_compile", spoiled)
    monkeypatch.setattr("scrygpu._runtime.gpu._devices", {})


def doing_nothing(source):
    """A shader that compiles and runs, but writes no result."""
    idle = source.replace("fn main(", "fn unused(")
    return idle + "\n@compute @workgroup_size(1) fn main() {}"

"""Helpers that several test modules share."""

import os
import subprocess
import sys
import textwrap

from scrygpu._runtime.adapters import Adapter

NO_DRIVER = {
    "VK_ICD_FILENAMES": "/nonexistent.json",
    "VK_DRIVER_FILES": "/nonexistent.json",
    "__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json",
}
"""An environment in which Linux's loaders find no GPU driver."""


def made_up_adapter(kind, backend="Vulkan"):
    return Adapter(0, f"{kind} card", kind, backend, "", {}, frozenset())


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

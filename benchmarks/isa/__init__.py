"""Compiles WGSL for real GPUs on a machine that has none, and counts what came out.

The path is a user's own: wgpu, naga and one of Mesa's Vulkan drivers. A no-op DRM shim stands in
for the kernel's driver, so nothing runs, and no figure is a timing.
"""

from benchmarks.isa.compilers import GPUS, CompileError, listings, measure
from benchmarks.isa.counts import Counts

__all__ = ["GPUS", "CompileError", "Counts", "listings", "measure"]

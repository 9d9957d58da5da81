"""Runs Mesa's compilers, each in processes of its own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.isa import amd, apple, nvidia
from benchmarks.isa.counts import Counts

_PROJECT = Path(__file__).resolve().parents[2]
# Starting a process costs about as much as compiling this many shaders.
_FEWEST_TO_A_PROCESS = 8


class CompileError(Exception):
    """A compiler rejected a shader, or did not start."""


@dataclass(frozen=True)
class Gpu:
    """A GPU that a DRM shim can pose as."""

    title: str
    release: str
    """The Debian release whose backports have the driver, as scripts/gpu-compilers unpacks it."""
    driver: str
    shim: str
    environment: Mapping[str, str]
    describe: Callable[[str], Counts]
    kind: str
    backend: str
    """With ``kind``, the adapter that most users of such a GPU have."""


def _radeon(family: str, title: str, kind: str) -> Gpu:
    settings = {"AMDGPU_GPU_ID": family, "RADV_DEBUG": "cs,asm,shaderstats,nocache"}
    return Gpu(title, "bookworm", "radeon", "amdgpu", settings, amd.describe, kind, "Vulkan")


GPUS = {
    "navi21": _radeon("navi21", "AMD Radeon RX 6800 (RDNA 2)", "discrete"),
    "navi31": _radeon("navi31", "AMD Radeon RX 7900 (RDNA 3)", "discrete"),
    "renoir": _radeon("renoir", "AMD Ryzen 4000's graphics (GCN 5)", "integrated"),
    "apple": Gpu(
        title="Apple M1",
        release="trixie",
        driver="asahi",
        shim="asahi",
        environment={"AGX_MESA_DEBUG": "shaders,shaderdb"},
        describe=apple.describe,
        kind="integrated",
        backend="Metal",
    ),
    "nvidia": Gpu(
        title="NVIDIA GA102 (Ampere)",
        release="trixie",
        driver="nouveau",
        shim="nouveau",
        environment={"NOUVEAU_CHIPSET": "172", "NAK_DEBUG": "print"},
        describe=nvidia.describe,
        kind="discrete",
        backend="Vulkan",
    ),
}


def measure(gpu: str, sources: Mapping[str, str], *, unchecked: bool = False) -> dict[str, Counts]:
    """Compile each named WGSL source for one of ``GPUS``, and count its machine code."""
    found = listings(gpu, sources, unchecked=unchecked)
    return {name: GPUS[gpu].describe(listing) for name, listing in found.items()}


def listings(gpu: str, sources: Mapping[str, str], *, unchecked: bool = False) -> dict[str, str]:
    """Return all that the compiler prints for each source, whose entry point must be ``main``.

    ``unchecked`` leaves out naga's bounds checks and loop guards.
    """
    subprocess.run([_PROJECT / "scripts/gpu-compilers"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        files: dict[str, Path] = {}
        names: dict[Path, str] = {}
        for name, source in sources.items():
            if source not in files:
                files[source] = file = Path(folder, f"{len(files)}.wgsl")
                file.write_text(source, encoding="utf-8")
                names[file] = name
        processes = min(len(os.sched_getaffinity(0)), -(-len(files) // _FEWEST_TO_A_PROCESS))
        shares = [dict(list(names.items())[i::processes]) for i in range(processes)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda share: _compile(GPUS[gpu], share, unchecked), shares))
        return {name: _output(files[text]) for name, text in sources.items()}


def _output(file: Path) -> str:
    return "".join(file.with_suffix(end).read_text(encoding="utf-8") for end in (".out", ".err"))


def _compile(gpu: Gpu, names: Mapping[Path, str], unchecked: bool) -> None:
    root = _PROJECT / "build/compilers" / gpu.release
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
    # The driver needs its own release's C library, so that release's loader starts Python.
    (loader,) = (file for folder in libraries for file in folder.glob("ld-linux*"))
    command: list[str | Path] = [loader, "--library-path", ":".join(map(str, libraries))]
    command += ["--preload", f"lib{gpu.shim}_noop_drm_shim.so"]
    command += [sys.executable, "-P", Path(__file__).with_name("worker.py")]
    command += ["unchecked" if unchecked else "checked", *names]
    environment = {
        **os.environ,
        **gpu.environment,
        "VK_DRIVER_FILES": str(root / f"usr/share/vulkan/icd.d/{gpu.driver}_icd.json"),
        "NODEVICE_SELECT": "1",
        "PYTHONUNBUFFERED": "",  # It would make the driver write a word at a time.
        # A shader that is found in a cache prints nothing.
        "MESA_SHADER_CACHE_DISABLE": "true",
        "VK_ENABLE_PIPELINE_CACHE": "false",
    }
    worker = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if worker.returncode:
        begun = [file for file in names if file.with_suffix(".err").exists()]
        if not begun:
            raise CompileError(f"The compiler for {gpu.title} did not start:\n{worker.stderr}")
        said = _output(begun[-1]).rpartition("GPUValidationError: ")[2]
        raise CompileError(f"{names[begun[-1]]} does not compile for {gpu.title}:\n{said[-3000:]}")

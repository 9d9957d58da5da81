"""Compiles WGSL files with FXC, in Windows' Python. See scripts/fxc.

wgpu is asked for a DirectX 12 pipeline of each file, and its call of D3DCompile is recorded and
refused. That gives naga's HLSL and wgpu's flags, and spares Wine's driver the pipeline. Each
distinct call is then made for real.
"""
# ruff: noqa: T201

import contextlib
import ctypes
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import NamedTuple

import wgpu

E_FAIL = -0x7FFFBFFB
PAGE_EXECUTE_READWRITE = 0x40
# Source and its size, name, defines, includes, entry point, target, two flags, code, and errors.
Signature = ctypes.WINFUNCTYPE(
    c_int32,
    *(c_void_p, c_size_t, c_char_p, c_void_p, c_void_p, c_char_p, c_char_p),
    *(c_uint32, c_uint32, c_void_p, c_void_p),
)
fxc = ctypes.WinDLL("d3dcompiler_47")
d3d_compile = Signature(("D3DCompile", fxc))
# The fourth and fifth methods of ID3DBlob.
blob_start = ctypes.WINFUNCTYPE(c_void_p)(3, "GetBufferPointer")
blob_size = ctypes.WINFUNCTYPE(c_size_t)(4, "GetBufferSize")

# FXC picks a float vector's component by a dot product with a row of the identity matrix.
PICKS_BY_PRODUCT = re.compile(r"^\s*dp[234]\b.*\bicb\[", re.MULTILINE)
SPREADS_NAN = (
    "A float vector is indexed at run time, so a NaN or infinity in one component spoils the "
    "others. Index its bits instead."
)

# What must be said of two shaders that wgpu's own checks let through.
CONTROLS = {
    "sync operation": "if i > 1u { room[i] = x[0]; workgroupBarrier(); x[i] = room[3u - i]; }",
    SPREADS_NAN: "let sum = x[0] + x[1]; x[i] = vec4(sum[i]);",
}
AROUND_CONTROL = """
@group(0) @binding(0) var<storage, read_write> x: array<vec4<f32>>;
var<workgroup> room: array<vec4<f32>, 4>;
@compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { %s }"""


class Call(NamedTuple):
    hlsl: bytes
    entry_point: bytes
    target: bytes
    flags1: int
    flags2: int


class Outcome(NamedTuple):
    seconds: float
    complaint: str | None


@contextlib.contextmanager
def recorded_calls() -> Iterator[list[Call]]:
    """Divert D3DCompile, by a jump over its first instructions."""
    calls = []

    @Signature
    def record(source: int, size: int, *rest: object) -> int:
        calls.append(Call(ctypes.string_at(source, size), *rest[3:7]))
        return E_FAIL

    start = ctypes.cast(d3d_compile, c_void_p)
    # mov rax, record; jmp rax
    jump = b"\x48\xb8" + bytes(ctypes.cast(record, c_void_p)) + b"\xff\xe0"
    original = ctypes.string_at(start, len(jump))
    ctypes.windll.kernel32.VirtualProtect(
        start, c_size_t(len(jump)), PAGE_EXECUTE_READWRITE, byref(c_uint32())
    )
    ctypes.memmove(start, jump, len(jump))
    try:
        yield calls
    finally:
        ctypes.memmove(start, original, len(jump))


def translate(device: wgpu.GPUDevice, wgsl: str) -> Call | Outcome:
    """Return the call that wgpu makes for a shader, or wgpu's own objection to it."""
    with recorded_calls() as calls:
        try:
            module = device.create_shader_module(code=wgsl)
            device.create_compute_pipeline(
                layout="auto", compute={"module": module, "entry_point": "main"}
            )
        except wgpu.GPUError as error:
            return calls[0] if calls else Outcome(0, str(error))
    raise RuntimeError("wgpu made a pipeline without calling FXC.")


def text_of(blob: c_void_p) -> str:
    return ctypes.string_at(blob_start(blob)).decode()


def assembly(code: c_void_p) -> str:
    listing = c_void_p()
    start, size = c_void_p(blob_start(code)), c_size_t(blob_size(code))
    fxc.D3DDisassemble(start, size, 0, None, byref(listing))
    return text_of(listing)


def compile_hlsl(call: Call) -> Outcome:
    code, errors = c_void_p(), c_void_p()
    began = time.thread_time()
    result = d3d_compile(
        call.hlsl, len(call.hlsl), None, None, None, *call[1:], byref(code), byref(errors)
    )
    seconds = time.thread_time() - began
    if result >= 0:
        return Outcome(seconds, SPREADS_NAN if PICKS_BY_PRODUCT.search(assembly(code)) else None)
    text = text_of(errors) if errors else ""
    lines = [line for line in text.splitlines() if "warning X" not in line]
    return Outcome(seconds, "\n".join(lines) or f"FXC returned {result % 2**32:#x}.")


def main(paths: list[Path]) -> int:
    files = [file for path in paths for file in (path.glob("*.wgsl") if path.is_dir() else [path])]
    if not files:
        sys.exit("There is no .wgsl file to compile.")
    logging.getLogger("wgpu").setLevel(logging.CRITICAL)
    adapters = wgpu.gpu.enumerate_adapters_sync()
    (adapter,) = (found for found in adapters if found.info["backend_type"] == "D3D12")
    device = adapter.request_device_sync(required_limits=adapter.limits)
    for expected, body in CONTROLS.items():
        complaint = compile_hlsl(translate(device, AROUND_CONTROL % body)).complaint
        if expected not in (complaint or ""):
            sys.exit(f"The control shader `{body}` was not caught: {complaint}")

    translations = {file: translate(device, file.read_text("utf-8")) for file in files}
    calls = {call for call in translations.values() if isinstance(call, Call)}
    longest_first = sorted(calls, key=lambda call: -len(call.hlsl))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = dict(zip(longest_first, pool.map(compile_hlsl, longest_first), strict=True))

    outcomes = {file: compiled.get(found, found) for file, found in translations.items()}
    for file in sorted(outcomes, key=lambda file: (-outcomes[file].seconds, file)):
        print(f"{outcomes[file].seconds:6.2f} s  {file.name}")
    failures = {file: found.complaint for file, found in outcomes.items() if found.complaint}
    for file, complaint in failures.items():
        print(f"\n{file.name}: {complaint}")
    seconds = sum(outcome.seconds for outcome in compiled.values())
    print(
        f"FXC compiled {len(outcomes)} variants, {len(calls)} of them distinct, "
        f"in {seconds:.0f} CPU seconds, with {len(failures)} failures."
    )
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))

"""The counts of benchmarks/isa, on shaders whose machine code is known beforehand."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import isa
from benchmarks.isa.counts import scoreboard_hiding

pytestmark = pytest.mark.slow

HEAD = """
@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
"""
# Each round loads one vector, and at once uses it in 4 FMAs.
STALLS = f"""{HEAD}
    var sum = vec4f(1.0);
    for (var i = id.x; i < arrayLength(&x); i += 64u) {{ sum = fma(sum, x[i], sum); }}
    out[id.x] = sum;
}}"""
# All 264 floats are live across the loop, which is more than any GPU has registers.
VECTORS = range(66)
SPILLS = f"""{HEAD}
    {"".join(f"var s{j} = x[id.x + {j}u];" for j in VECTORS)}
    for (var i = id.x; i < arrayLength(&x); i += 64u) {{
        let next = x[i];
        {"".join(f"s{j} = fma(s{j}, next, next);" for j in VECTORS)}
    }}
    {"".join(f"out[id.x + {j}u] = s{j};" for j in VECTORS)}
}}"""

ATOMIC = """
@group(0) @binding(0) var<storage, read_write> x: array<atomic<u32>>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
    atomicStore(&x[id.x], atomicLoad(&x[id.x + 64u]));
}"""


def bits(widths):
    return sum(width * n for width, n in widths.items())


@pytest.mark.parametrize("gpu_name", isa.GPUS)
def test_known_shaders(gpu_name):
    # A comment makes no new SPIR-V, so a driver's cache would hide the third listing.
    sources = {"stalls": STALLS, "spills": SPILLS, "again": f"{STALLS}// 2", "atomic": ATOMIC}
    found = isa.measure(gpu_name, sources)
    stalls, spills = found["stalls"], found["spills"]
    assert found["again"] == stalls
    assert found["atomic"].stalls > 0
    assert (stalls.fma, stalls.spills, stalls.scratch) == (4, 0, 0)
    # NAK loads the four floats one by one, so only the last FMA finds them all there.
    assert stalls.overlap == (3 if gpu_name == "nvidia" else 0)
    assert stalls.fma < stalls.valu < stalls.loop < stalls.instrs
    assert (stalls.stalls > 0) == (stalls.overlap == 0)
    assert bits(stalls.loads) >= bits(stalls.stores) == 128
    assert spills.fma == 4 * len(VECTORS)
    assert bits(spills.stores) == 128 * len(VECTORS)
    assert spills.spills > 0
    assert spills.regs > stalls.regs
    assert spills.waves < stalls.waves


def test_unchecked_code_is_shorter():
    checked, unchecked = (
        isa.measure("navi21", {"": STALLS}, unchecked=flag)[""] for flag in (False, True)
    )
    assert unchecked.fma == checked.fma
    assert unchecked.loop < checked.loop


def test_a_load_is_in_flight_until_its_own_slot_is_waited_on():
    def load(slot):
        return set(), slot, False

    def fma(*waits):
        return set(waits), None, True

    assert scoreboard_hiding([fma(), load(0), fma(), fma(1), fma(0), fma()]) == (0, 2)
    assert scoreboard_hiding([load(0), load(1), fma(0, 1)]) == (1, 0)


def test_the_command_prints_a_row_or_names_the_bad_shader(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "benchmarks.isa", *arguments]
        root = Path(__file__).parents[2]
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)

    good, bad = tmp_path / "good one.wgsl", tmp_path / "bad.wgsl"
    good.write_text(STALLS)
    bad.write_text(STALLS.replace("fma", "unheard_of"))

    _, header, row, _ = run("--asm", tmp_path, good).stdout.splitlines()
    assert dict(zip(header.split()[1:], row.split()[2:], strict=True))["fma"] == "4"
    assert "s_endpgm" in (tmp_path / "good one.navi21.s").read_text()

    refused = run(good, bad)
    assert refused.returncode == 1
    assert refused.stderr.startswith("bad does not compile for AMD")
    assert "unheard_of" in refused.stderr

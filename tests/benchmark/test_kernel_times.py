"""Timestamp queries, in a process of their own because they take over the device."""

import json
import subprocess
import sys

import pytest

from benchmarks.offline import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]

COUNT_AND_SCALE = """
import numpy as np, scrygpu
from benchmarks.kernel_times.timestamps import KernelTimer

timer = KernelTimer(scrygpu.devices()[0])
x = scrygpu.to_device(np.ones((64, 64), "f4"), device="gpu")
stamp, ticks, results = timer._stamp, [], []
timer._stamp = lambda launches: ticks.append(stamp(launches)) or ticks[-1]
timer.period = 52.0
with scrygpu.profile() as counted:
    timings = timer.time(lambda: results.append((x @ x + x).numpy()))

assert (results[0] == 65).all()
assert [timing.kernel.shader.name for timing in timings] == ["matmul", "elementwise"]
assert counted.dispatches == 2
np.testing.assert_allclose([t.seconds for t in timings], np.diff(np.vstack(ticks))[-2:, 0] * 52e-9)
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_dispatch_is_timed_once_in_ticks_of_the_devices_period():
    python("-c", COUNT_AND_SCALE)


def test_jobs_are_reported_kernel_by_kernel(tmp_path):
    path = tmp_path / "times.json"
    jobs = ["mlp", "matmul.*.chosen", "matmul.*.64x64x16/256", "ops.reductions"]
    text = python("-m", "benchmarks.kernel_times", "--quick", "--json", str(path), *jobs)
    document = json.loads(path.read_text())
    assert text.count("not a GPU's timing") == len(jobs) * document["software"]
    mlp, _, tiled, _ = document["jobs"]
    step = mlp["totals"][0]
    assert step["runs"] == 4  # 2 epochs of 2 batches
    assert sum(kernel["runs"] >= 4 for kernel in mlp["kernels"]) > 4
    (kernel,) = tiled["kernels"]
    assert (kernel["name"], kernel["workgroups"]) == ("matmul 128x32x128", [4, 4])
    assert kernel["flops_per_second"] * kernel["microseconds"] == pytest.approx(2e6 * 128**2 * 32)

"""A device that its Vulkan driver reports as lost, at each moment at which that can happen."""

import atexit
import ctypes
import itertools
import json
import os
import shutil
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from fault_support import in_subprocess, let_auto_pick_the_gpu, the_gpu
from numpy.testing import assert_array_equal

import scrygpu as sg
from estimator_cases import ESTIMATORS, Data, summary
from scrygpu import ops
from scrygpu._runtime import gpu as gpus

pytestmark = pytest.mark.slow
# Large enough for a staging buffer of its own.
X = np.arange(20_000, dtype=np.float32)


def lavapipe_library():
    chosen = os.environ.get("VK_DRIVER_FILES", "").split(os.pathsep)
    for manifest in [*map(Path, chosen), *Path("/usr/share/vulkan/icd.d").glob("*.json")]:
        if manifest.name.startswith("lvp_icd"):
            library = json.loads(manifest.read_text())["ICD"]["library_path"]
            return str(manifest.parent / library) if "/" in library else library
    return None


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a scenario in a process whose only Vulkan driver is lose_device.c."""
    if not (lavapipe := lavapipe_library()) or not shutil.which("cc"):
        pytest.skip("This needs Mesa's lavapipe and a C compiler.")
    folder = tmp_path_factory.mktemp("driver")
    library, manifest = folder / "lose_device.so", folder / "lose_device.json"
    source = Path(__file__).with_name("lose_device.c")
    build = ["cc", "-shared", "-fPIC", f"-DLAVAPIPE={json.dumps(lavapipe)}", "-o", library]
    subprocess.run([*build, source, "-ldl"], check=True)
    entry = {"library_path": str(library), "api_version": "1.3.230"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": entry}))
    env = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(manifest))
    env["LOSING_DRIVER"] = str(library)
    return lambda scenario, *args: in_subprocess(scenario, *args, env=env, timeout=300)


def driver():
    return ctypes.CDLL(os.environ["LOSING_DRIVER"])


def lose_device(call="", spared=0, quiet=False):
    driver().lose_device(call.encode(), spared, quiet)


def losses():
    return ctypes.c_int.in_dll(driver(), "losses").value


def with_fallbacks(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sg.FallbackWarning)
        result = call()
    return result, [str(w.message) for w in caught if w.category is sg.FallbackWarning]


def add():
    assert_array_equal(ops.add(X, X, device="gpu"), 2 * X)


def assert_runs_on_the_gpu():
    with sg.config_context(strict=True), sg.profile() as p:
        add()
    assert p.dispatches


def survives(call=add):
    """Whether the call met a loss. If so it must warn, and the next must get a new device."""
    before = losses()
    _, warned = with_fallbacks(call)
    lose_device(spared=-1)
    assert len(warned) == losses() - before, warned
    assert all("runs on the CPU" in message for message in warned)
    assert_runs_on_the_gpu()
    return bool(warned)


def losing_in(owner, name):
    real = getattr(owner, name)

    def lose_and_call(*args, **kwargs):
        lose_device()
        return real(*args, **kwargs)

    return mock.patch.object(owner, name, lose_and_call)


def while_idle():
    array = sg.to_device(X, "gpu")
    assert_runs_on_the_gpu()
    lose_device()
    assert survives()
    with pytest.raises(sg.DeviceError, match="lost"):
        array.numpy()
    del array
    lose_device()
    with sg.config_context(strict=True), pytest.raises(sg.DeviceError, match="lost"):
        add()
    assert_runs_on_the_gpu()


def in_each_call_of(name):
    """From a device's opening through its allocations, uploads and compiles to its readback."""
    assert_runs_on_the_gpu()
    for spared in itertools.count():
        gpus._devices.clear()
        lose_device(name, spared)
        if not survives():
            break
    assert spared > 0


def around_a_submit():
    assert_runs_on_the_gpu()
    from wgpu.backends.wgpu_native import GPUBuffer, GPUCommandEncoder

    from scrygpu._runtime.native import NativeDevice

    for owner, name in [
        (GPUCommandEncoder, "finish"),
        (NativeDevice, "map_when_done"),
        (NativeDevice, "wait_until_mapped"),
    ]:

        def call(owner=owner, name=name):
            with losing_in(owner, name):
                add()

        assert survives(call)
    # The result is on the host by then, so only the next call notices.
    with losing_in(GPUBuffer, "read_mapped"):
        assert_runs_on_the_gpu()
    assert survives()


def during_a_long_wait():
    a = np.ones((600, 600), np.float32)

    def multiply():
        assert (ops.matmul(a, a, device="gpu") == 600).all()

    multiply()
    lose_device("vkGetSemaphoreCounterValue", spared=4)
    assert survives(multiply)


def in_fits(quiet):
    """Under "auto", with submits that are followed by others and not by a readback."""
    let_auto_pick_the_gpu()
    gpus._SUBMIT_DISPATCHES, data = 4, Data.of(300)
    for name in ("MLPClassifier", "KMeans"):
        case = ESTIMATORS[name]
        with sg.config_context(device="cpu"):
            on_cpu = summary(case.fitted(data), data.X)
        assert case.fitted(data).device_ == "gpu"
        lose_device("vkQueueSubmit" if quiet else "vkGetSemaphoreCounterValue", 3, quiet)
        model, warned = with_fallbacks(lambda case=case: case.fitted(data))
        assert (model.device_, len(warned)) == ("cpu", 1)
        assert ("cut short" in warned[0]) == quiet
        assert_array_equal(summary(model, data.X), on_cpu)
    assert_runs_on_the_gpu()


def among_threads():
    assert_runs_on_the_gpu()
    before = losses()
    lose_device("vkGetSemaphoreCounterValue", spared=20)
    with ThreadPoolExecutor(4) as pool:
        _, warned = with_fallbacks(lambda: list(pool.map(lambda _: add(), range(60))))
    assert losses() == before + 1
    assert warned
    assert_runs_on_the_gpu()


def at_each_moment():
    for scenario in (while_idle, around_a_submit, during_a_long_wait, among_threads):
        scenario()


def in_each_creation():
    for name in ("vkCreateBuffer", "vkAllocateMemory", "vkMapMemory", "vkCreateComputePipelines"):
        in_each_call_of(name)


def in_fits_both_ways():
    in_fits(quiet=False)
    in_fits(quiet=True)


def at_exit(moment):
    if moment == "after our last look":
        atexit.register(lose_device)
    assert_runs_on_the_gpu()
    if moment == "with work in flight":
        with the_gpu().driver.exclusive():
            the_gpu().driver.submit([])
    if moment != "after our last look":
        lose_device()


def inside_a_submit():
    assert_runs_on_the_gpu()
    lose_device("vkQueueSubmit")
    add()


def test_the_call_ends_on_the_cpu_and_the_next_opens_a_new_device(run):
    run(at_each_moment)


def test_a_loss_in_an_allocation_an_upload_or_a_compile_is_survived(run):
    run(in_each_creation)


def test_a_fit_starts_again_on_the_cpu(run):
    run(in_fits_both_ways)


@pytest.mark.parametrize("moment", ["idle", "with work in flight", "after our last look"])
def test_a_process_exits_cleanly_after_a_loss(run, moment):
    run(at_exit, moment)


def test_a_loss_that_the_submit_itself_reports_aborts_as_the_docs_say(run):
    with pytest.raises(AssertionError, match=r"(?s)status -6.*Error in wgpuQueueSubmit"):
        run(inside_a_submit)

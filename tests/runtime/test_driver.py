"""What the driver makes of wgpu's limits and errors."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scrygpu
from scrygpu import ops
from scrygpu._runtime.driver import Driver, Window
from scrygpu._runtime.errors import DeviceLostError, ShaderError
from scrygpu._runtime.shaders import shader

FXC_REJECTION = (
    "Validation Error\n\nCaused by:\n  In wgpuDeviceCreateComputePipeline, label = 'x'\n"
    "    Internal error: FXC D3DCompile error (0x80004005): \n"
    + "x(3,1): warning X3556: integer divides may be much slower\n" * 40
    + "x(9,5): error X4026: thread sync operation must be in non-varying flow control"
)


def prepare(driver, code):
    with driver.exclusive():
        return driver.prepare(code, bytes(16), [Window(driver.create_buffer(16), 0, 16)], 1)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [(("+= 1u", "+= unheard_of"), "unheard_of"), (("size(1)", "size(4096)"), "4096")],
    ids=["module", "pipeline"],
)
def test_a_rejected_shader_is_named_and_not_compiled_again(gpu, spoil, complaint):
    good = shader("mark_finished")
    bad = replace(good, source=good.source.replace(*spoil))
    with mock.patch.object(gpu.driver, "_compile", wraps=gpu.driver._compile) as compile_shader:
        for _ in range(2):
            with pytest.raises(ShaderError, match=f"'mark_finished'.*{complaint}") as caught:
                prepare(gpu.driver, bad)
    assert compile_shader.call_count == 1
    assert str(gpu.adapter) in str(caught.value)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.kernel) == (ShaderError, str(caught.value), "mark_finished")
    x = scrygpu.to_device([1.0], "gpu")
    assert x._device is gpu
    assert_array_equal((x + x).numpy(), [2])


@pytest.mark.parametrize(
    ("message", "kind", "kept"),
    [
        (FXC_REJECTION, ShaderError, "X4026"),
        ("Parent device is lost", DeviceLostError, "lost"),
        ("Not enough memory left", DeviceLostError, "memory"),
    ],
    ids=["FXC", "lost", "full"],
)
def test_only_the_compilers_own_errors_count_against_a_shader(gpu, message, kind, kept):
    import wgpu

    driver = Driver(gpu.adapter)
    with mock.patch.object(driver._device, "create_compute_pipeline") as create:
        create.side_effect = wgpu.GPUValidationError(message)
        with pytest.raises(kind, match=kept):
            prepare(driver, replace(shader("mark_finished")))


def test_an_invalid_dispatch_raises_before_it_is_submitted(gpu):
    import wgpu

    driver = Driver(gpu.adapter)
    launch = replace(prepare(driver, shader("mark_finished")), grid=(2**31, 1))
    with pytest.raises(wgpu.GPUValidationError, match="dispatch"), driver.exclusive():
        driver.submit([launch])


def test_no_dispatch_needs_more_than_metals_31_buffer_slots(gpu):
    arrays = [scrygpu.to_device(np.full(3, i, np.float32), "gpu") for i in range(29)]
    total = ops.fuse(lambda *terms: sum(terms[1:], terms[0]))(*arrays)
    assert_array_equal(total.numpy(), np.full(3, sum(range(29))))
    # One for the uniform, and one for the sizes of the others.
    assert max(len(code.bindings) for code in gpu.driver._pipelines) + 2 <= 31

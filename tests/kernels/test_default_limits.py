"""Under --default-limits the driver itself refuses whatever WebGPU does not promise."""

import pytest

from scrygpu._runtime.shaders import Binding, Shader

pytestmark = pytest.mark.default_limits


def compile_shader(gpu, threads=256, buffers=8, number="f32"):
    bindings = tuple(Binding(i + 1, f"x{i}", True) for i in range(buffers))
    declared = (
        f"@group(0) @binding({b.number}) var<storage, read_write> {b.name}: array<{number}>;"
        for b in bindings
    )
    main = f"@compute @workgroup_size({threads}) fn main() {{ x0[0] = x1[0]; }}"
    with gpu.driver.exclusive():
        return gpu.driver._compile(Shader("probe", "\n".join([*declared, main]), bindings, ()))


@pytest.mark.parametrize(
    ("excess", "complaint"),
    [({"threads": 257}, "256"), ({"buffers": 9}, "limit is 8"), ({"number": "f64"}, "FLOAT64")],
)
def test_the_driver_refuses_more_than_the_defaults(gpu, excess, complaint):
    assert compile_shader(gpu)
    with pytest.raises(gpu.driver.errors, match=complaint):
        compile_shader(gpu, **excess)


def test_the_open_device_has_the_default_limits_and_no_feature(gpu):
    native = gpu.driver._device
    assert not native.features
    for limits in (native.limits, gpu.adapter.limits):
        assert limits["max-compute-workgroup-storage-size"] == 16384
        assert limits["max-buffer-size"] == 2**28
        assert limits["min-storage-buffer-offset-alignment"] == 256

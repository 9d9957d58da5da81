"""The shaders' 64-bit arithmetic, against Python's integers."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scrygpu._kernels.trees.histogram import shift_for
from scrygpu._runtime import shaders
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Program

pytestmark = pytest.mark.parametrize("backend", ["native", "opengl"], indirect=True)

SOURCE = """
{% include "lib/fixed_point.wgsl" %}
struct Params {
    groups: u32,
}
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> cells: array<array<vec2<u32>, 8>>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {
    let i = id.x % p.groups;
    let a = cells[i][0];
    let b = cells[i][1];
    cells[i][2] = add64(a, b);
    cells[i][3] = negate64(a);
    cells[i][4] = shift_left64(a.x, b.x % 64u);
    cells[i][5] = to_fixed(bitcast<f32>(a.x), bitcast<i32>(b.x));
    cells[i][6] = vec2(bitcast<u32>(from_fixed(a)), 0u);
    cells[i][7] = vec2(bitcast<u32>(shift_for(bitcast<f32>(a.x))), 0u);
}
"""
NAMES = ["a", "b", "sum", "negated", "shifted", "fixed", "float", "shift"]
# Around every carry, and around the halfway points of float32's rounding.
EDGES = [
    sign * ((1 << power) + (1 << power >> 24) * half + nudge)
    for power in range(63)
    for half in (0, 1)
    for nudge in (-1, 0, 1)
    for sign in (1, -1)
]


def run(gpu, a, b):
    cells = np.zeros((len(a), 8), "<i8")
    cells[:, 0], cells[:, 1] = a, b
    source = shaders._templates().from_string(SOURCE).render()
    program, tensor = Program(gpu), gpu.put(cells.view("<i4"))
    program.dispatch(shaders._parse("probe", source), {"cells": tensor}, len(a), Cost())
    program.run()
    return dict(zip(NAMES, gpu.read(tensor)[0].view("<i8").T, strict=True))


def test_integers(backend):
    rng = np.random.default_rng(0)
    a = np.r_[EDGES, EDGES, rng.integers(-(2**62), 2**62, 300)]
    b = np.r_[np.ones(len(EDGES), int), rng.permutation(a)[len(EDGES) :]]
    got = run(backend, a, b)
    assert_array_equal(got["sum"], a + b)
    assert_array_equal(got["negated"], -a)
    assert_array_equal(got["shifted"], (a % 2**32) << (b % 64))
    assert_array_equal(got["float"].astype("<u4").view("<f4"), a.astype(np.float32))


def test_floats_go_to_the_nearest_step(backend):
    rng = np.random.default_rng(0)
    exponents = rng.integers(-120, 120, 2000)
    x = np.ldexp(rng.uniform(1, 2, 2000) * rng.choice([-1, 1], 2000), exponents).astype("<f4")
    x[:2] = 0.0, -0.0
    shifts = rng.integers(-45, 62, 2000) - exponents
    got = run(backend, x.view("<u4"), shifts)
    for value, shift, fixed in zip(x.tolist(), shifts.tolist(), got["fixed"].tolist(), strict=True):
        assert abs(Fraction(value) * Fraction(2) ** shift - fixed) <= Fraction(1, 2)
    assert got["shift"].astype("<i4")[2:].tolist() == [shift_for(value) for value in x[2:].tolist()]

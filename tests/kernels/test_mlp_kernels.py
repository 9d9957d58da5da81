"""A hidden layer's finish, and the densifying of sparse rows, against float64."""

import numpy as np
import pytest
from kernel_cases import ACTIVATIONS
from kernel_harness import Bench
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from scrygpu._kernels.mlp.hidden import AFFINE_ROWS, Finish, finish_backward, finish_forward
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._kernels.mlp.sparse import DeviceCsr, densify_rows

KEYS = np.array([0xFEDC1234, 7], np.uint32)
LAYER = 3


def murmur(x):
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def survival(count, width, rate):
    units = np.arange(count * width, dtype=np.uint32) + np.uint32(LAYER * 0x9E3779B9 % 2**32)
    numbers = murmur(murmur(units) ^ KEYS[:, None]).reshape(2, count, width)
    return (numbers >= int(rate * 2**32)) / (1 - rate)


def reference(sums, affine, gradient, activation, normalization, mask):
    """The output, and the gradients of the sums and of the affine rows."""
    x, factor, gain = sums, 1, 1
    if normalization:
        x = sums - (normalization == "layer") * sums.mean(2, keepdims=True)
        factor, gain = ((x**2).mean(2, keepdims=True) + 1e-5) ** -0.5, affine[:, :1]
        x = x * factor
    z, f = x * gain + affine[:, 1:].sum(1, keepdims=True), ACTIVATIONS[activation]
    change = gradient * mask * (f(z + 1e-7) - f(z - 1e-7)) / 2e-7
    back = change * gain
    if normalization:
        level = (normalization == "layer") * back.mean(2, keepdims=True)
        back = factor * (back - level - x * (back * x).mean(2, keepdims=True))
    terms = np.concatenate([change * x, change], axis=2)[..., : affine[0].size]
    return f(z) * mask, back, terms


@pytest.mark.parametrize(
    ("activation", "normalization", "rate", "residual"),
    [
        ("gelu", "layer", 0.3, True),
        ("silu", "rms", 0, False),
        pytest.param("relu", None, 0.5, False, marks=pytest.mark.slow),
        pytest.param("tanh", None, 0, True, marks=pytest.mark.slow),
        pytest.param("logistic", "rms", 0.1, True, marks=pytest.mark.slow),
        pytest.param("identity", "rms", 0, False, marks=pytest.mark.slow),
    ],
)
def test_finish(backend, activation, normalization, rate, residual):
    for count, width in [(1, 1), (300, 7), (33, 65), (2, 2100)]:
        bench, rows = Bench(backend), AFFINE_ROWS[normalization]
        sums, gradient, skipped = bench.normal(3, 2, count, width)
        affine, settings = bench.normal(2, rows, width), np.zeros((2, len(SETTING)))
        settings[:, SETTING["key_high"]], settings[:, SETTING["key_low"]] = divmod(KEYS, 2**16)
        kept, out = bench.outputs(sums.shape) + bench.outputs(sums.shape)
        backend.write(kept, sums)
        factors = bench.outputs((2, count, 1))[0] if rows else None
        terms = bench.outputs((2, count, rows * width))[0] if rows else None
        stretch = bench.put(affine) if rows else None
        finish = Finish(activation, normalization, stretch, rate, LAYER, bench.put(settings))
        around = bench.put(skipped) if residual else None
        finish_forward(bench.program, finish, kept, factors, around, out)
        finish_backward(bench.program, finish, kept, factors, bench.put(gradient), terms)
        got = bench.run(out, kept, *([terms] if rows else []))

        mask = survival(count, width, rate)
        output, *back = reference(sums, affine, gradient, activation, normalization, mask)
        for mine, right in zip(got, [output + residual * skipped, *back], strict=False):
            assert_allclose(mine, right, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(("width", "density"), [(1, 0.5), (9, 0.1), (700, 0.6), (5, 0)])
def test_densify_rows(backend, width, density):
    bench = Bench(backend)
    dense = bench.normal(30, width) * (bench.rng.random((30, width)) < density)
    dense[[0, 29]] = 0
    rows = np.c_[[0, 29], bench.rng.integers(30, size=(2, 40))]
    matrix = DeviceCsr(backend, sparse.csr_array(dense), 30)
    matrix.write(sparse.csr_array(dense))
    (out,) = bench.outputs((2, 41, width))
    densify_rows(bench.program, matrix, bench.put(rows), out)
    assert_array_equal(*bench.run(out), dense[rows])

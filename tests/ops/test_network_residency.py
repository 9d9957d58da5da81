"""The ops of networks on Arrays move nothing, compile nothing new and store nothing large."""

from unittest import mock

import numpy as np
import pytest
import wgpu
from network_cases import binned_rows, case, clear_of_ties, int8, mamba, qkv, scales
from op_harness import integers, mapped, normal

import scrygpu
from scrygpu import ops, to_device


def of_size(n):
    """Products stay within one tile and one alignment, which do choose a shader."""
    return [
        case("matmul", "", normal(n, n + 1), normal(n + 1, n)),
        case("grouped_matmul", "", normal(n, 4), normal(n, 4, n), integers(n, n)),
        case("gram", "", normal(2 * n, n)),
        case("squared_distances", "", normal(n, n), normal(4, n)),
        case("softmax", "", normal(n, n**3), causal=n > 9),
        case("layer_norm", "", normal(n, n**3)),
        case("rms_norm", "", normal(n, n)),
        case("attention", "", *qkv((), 4, 2, n, n * n, n, n), mask=normal(n * n) > 0, causal=n > 9),
        case("rope", "", normal(n, 2, 2 * n)),
        case("selective_scan", "", *mamba((), n * n, n, n)),
        case("sample", "", normal(n, n), top_k=1),
        case("conv", "", normal(2, 3, n, n + 1), normal(n, 3, n // 3, 2), stride=n // 3),
        case("max_pool", "", normal(2, 3, n, n), n // 2),
        case("avg_pool", "", normal(2, 3, n), n // 2),
        case("quantize_int8", "", clear_of_ties(n, 4 * n), n),
        case("dequantize_int8", "", int8(n, 4 * n), scales(n, 4)),
        case("quantized_matmul", "", normal(n, n), int8(n, n), scales(n)),
        case("histogram", "", *binned_rows(n * n, n, n), n_bins=n),
    ]


def resident(value):
    return mapped(lambda x: to_device(x, "gpu"), value)


@pytest.mark.parametrize(
    ("small", "large"), list(zip(of_size(5), of_size(21), strict=True)), ids=str
)
@pytest.mark.slow
def test_a_new_shape_moves_and_compiles_nothing(gpu, monkeypatch, small, large):
    small.check(small.run(resident))
    args, kwargs = resident((large.args, large.kwargs))
    device_type = wgpu.backends.wgpu_native.GPUDevice
    compile_shader = mock.create_autospec(
        device_type.create_shader_module, side_effect=AssertionError
    )
    with monkeypatch.context() as patch, scrygpu.profile() as p:
        patch.setattr(device_type, "create_shader_module", compile_shader)
        got = getattr(ops, large.op)(*args, **kwargs)
    assert p.dispatches > 0
    assert (p.bytes_uploaded, p.bytes_downloaded, p.readbacks) == (0, 0, 0)
    large.check(got)


@pytest.mark.parametrize(("norm", "vectors"), [(ops.layer_norm, 2), (ops.rms_norm, 1)])
def test_a_residual_is_added_in_the_same_dispatch(gpu, norm, vectors):
    x, vector = resident((normal(40, 300), normal(300)))
    with scrygpu.profile() as p:
        norm(x, *[vector] * vectors, residual=x[::-1])
    assert p.dispatches == 1


def extra_bytes(gpu, op, *operands):
    """The most memory that an op takes beyond its operands."""
    arrays = resident(operands)
    arrays[0].numpy()  # lets waiting work and its memory go
    before = gpu.held_bytes
    with scrygpu.profile() as p:
        result = op(*arrays).numpy()
    assert p.dispatches > 0
    assert np.isfinite(result).all()
    return p.peak_device_bytes - before


def test_attention_stores_no_matrix_of_scores(gpu):
    assert extra_bytes(gpu, ops.attention, *qkv((), 1, 1, 1024, 1024, 4, 4)) < 4 * 1024**2 / 20


def test_quantized_matmul_stores_no_float_weights(gpu):
    q = int8(512, 512)
    assert extra_bytes(gpu, ops.quantized_matmul, normal(2, 512), q, scales(512, 8)) < q.nbytes / 4

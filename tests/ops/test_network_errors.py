"""The ops of networks name what is wrong before anything runs."""

import numpy as np
import pytest
from network_cases import case, int8, mamba, qkv
from op_harness import integers, mapped, normal

import scrygpu
from scrygpu import ops, to_device

X, IMAGE, WEIGHT = normal(2, 4), normal(1, 4, 5, 5), normal(6, 4, 3, 3)
Q, K, V = qkv((), 4, 2, 3, 5, 6, 7)
SCAN = mamba((), 4, 3, 2)

WRONG = {
    ValueError: [
        case(
            "grouped_matmul", r"weights has shape \(3, 5, 2\)", X, normal(3, 5, 2), integers(3, 2)
        ),
        case("grouped_matmul", r"group has shape \(3,\)", X, normal(3, 4, 2), integers(3, 3)),
        case("squared_distances", "same number of columns", X, X.T),
        case("softmax", "axis 2 is out of bounds", X, axis=2),
        case("softmax", "causal=True needs its last axis", X, axis=0, causal=True),
        case("softmax", "at least 2 axes", X[0], causal=True),
        case("layer_norm", r"bias must have shape \(4,\)", X, bias=normal(2)),
        case("layer_norm", "eps must be", X, eps=-1),
        case("rms_norm", r"residual must have shape \(2, 4\)", X, residual=X[0]),
        case("attention", "q needs at least 3 axes", X, K, V),
        case("attention", "k must match q", Q, V, V),
        case("attention", "k must match q", Q, K, V[:, 1:]),
        case("attention", "3 heads cannot share 2", Q[1:], K, V),
        case("attention", r"mask has shape \(5, 3\)", Q, K, V, normal(5, 3)),
        case("attention", "window must be at least 1", Q, K, V, window=0),
        case("attention", "scale must be finite", Q, K, V, scale=np.nan),
        case("rope", "rotary_dims=7 must be even", V),
        case("rope", "rotary_dims=8", Q, 8),
        case("rope", "base must be", Q, base=0),
        case("selective_scan", r"A has shape \(2, 3\)", *SCAN[:2], SCAN[2].T, *SCAN[3:]),
        case("sample", "something to draw from", normal(2, 0)),
        case("sample", "temperature must be", X, -1),
        case("sample", "top_k must be at least 1", X, top_k=0),
        case("sample", "top_p must be above 0", X, top_p=0),
        case("sample", "seed must be", X, seed=-1),
        case("conv", "spatial axes", X, WEIGHT),
        case("conv", "x needs 8 channels", IMAGE, WEIGHT, groups=2),
        case("conv", r"bias must have shape \(6,\)", IMAGE, WEIGHT, normal(4)),
        case("conv", "does not fit", IMAGE, WEIGHT, dilation=3),
        case("conv", "stride must be one integer or 2", IMAGE, WEIGHT, stride=(1, 1, 1)),
        case("conv", "with stride 1 'same'", IMAGE, WEIGHT, stride=2, padding="same"),
        case("max_pool", "more than half", IMAGE, 3, padding=2),
        case("max_pool", "kernel_size must be at least 1", IMAGE, 0),
        case("avg_pool", "does not fit", IMAGE, 6),
        case("quantize_int8", "block_size must be at least 1", X, 0),
        case("dequantize_int8", r"scale has shape \(2, 4\)", int8(2, 6), X),
        case("dequantize_int8", r"scale has shape \(2, 0\)", int8(2, 1), X[:, :0]),
        case("quantized_matmul", r"q has shape \(3, 2\)", X, int8(3, 2), normal(1)),
        case("histogram", "binned, with n_bins=2, has 3", np.array([[3], [0]]), *X.T[:2], n_bins=2),
    ],
    TypeError: [
        case("grouped_matmul", "group must hold integers", X, normal(3, 4, 2), normal(2)),
        case("attention", "mask must be boolean or float", Q, K, V, integers(2, 5)),
        case("conv", "stride must be an integer", IMAGE, WEIGHT, stride=1.5),
        case("sample", "seed must be", X, seed="x"),
        case("quantized_matmul", "q must be int8", X, integers(9, 4, 2), normal(1)),
    ],
    IndexError: [
        case("grouped_matmul", "group has 3", X, normal(3, 4, 2), np.array([0, 3])),
        case("grouped_matmul", "group has -1", X, normal(3, 4, 2), np.array([0, -1])),
        case("histogram", "rows has 2", integers(2, 2, 1), *X.T[:2], np.array([2])),
    ],
}


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(
    ("error", "own"), [(error, own) for error, cases in WRONG.items() for own in cases], ids=str
)
def test_the_cause_is_named(gpu, error, own, resident):
    with scrygpu.profile() as p, pytest.raises(error, match=f"{own.op}: .*{own.label}"):
        own.run(lambda x: to_device(x, "gpu") if resident else x, device="gpu")
    # An Array's bounds may be wider than its values, so a bad index is confirmed on the device.
    assert p.dispatches == 0 or (resident and " has " in own.label and "shape" not in own.label)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_logits_without_a_distribution(value):
    with pytest.raises(ValueError, match="sample: logits has a row"):
        ops.sample([[0.0, 1.0], [value, -np.inf]])


def test_operands_on_two_devices(gpu):
    k, v = mapped(lambda x: to_device(x, "cpu"), (K, V))
    with pytest.raises(ValueError, match="q is on 'gpu', k is on 'cpu'"):
        ops.attention(to_device(Q, "gpu"), k, v)

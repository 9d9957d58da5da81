"""The ops of networks past one binding, under a memory limit, and at Mesa's limit on loops."""

import numpy as np
import pytest
from network_cases import binned_rows, case, clear_of_ties, int8, mamba, qkv, spoiled, whole
from op_harness import integers, normal

import scrygpu
from scrygpu import ops, to_device
from scrygpu._kernels.network_ops import attention
from scrygpu._kernels.products import tiles

BINDING = 4096

# Each has one line, head, image or matrix that is larger than BINDING by itself.
TOO_LARGE = [
    case("attention", "keys", *qkv((), 4, 2, 3, 1500, 4, 5), mask=normal(4, 1, 1500)),
    case("attention", "window", *qkv((), 1, 1, 700, 600, 8, 2), causal=True, window=50),
    case("selective_scan", "time", *mamba((2,), 1000, 5, 6)),
    case(
        "conv", "image", normal(1, 8, 30, 30), normal(3, 8, 3, 3), normal(3), padding=2, atol=3e-5
    ),
    case("max_pool", "window", normal(1, 2, 70, 71), (69, 71), stride=1),
    case("grouped_matmul", "matrix", whole(5, 90), whole(3, 90, 50), integers(3, 5)),
    case("gram", "result", whole(20, 70), whole(20)),
]
MORE_TOO_LARGE = [
    case("attention", "queries", *qkv((2,), 4, 2, 700, 20, 8, 9), window=300),
    case(
        "attention",
        "mask",
        *qkv((), 1, 1, 2, 5000, 1, 1),
        mask=spoiled(normal(2, 5000) > 0, (0, False)),
    ),
    case("selective_scan", "channels", *mamba((), 3, 3000, 2)),
    case("conv", "channels", whole(1, 900, 3, 3), whole(2, 900, 3, 3), whole(2), padding=1),
    case("conv", "taps", whole(1, 1, 9010), whole(2, 1, 4500), whole(2), padding=3, dilation=2),
    case("avg_pool", "window", normal(1, 1, 5005), 5001, stride=2, padding=2),
    case("avg_pool", "image", normal(1, 2, 5, 40, 41), 3, stride=2, padding=1),
    case("matmul", "wide", whole(2, 3), whole(3, 5000)),
    case("linear", "depth", whole(2, 5000), whole(5000, 3), whole(3), "relu"),
    case("grouped_matmul", "rows", whole(3000, 3), whole(2, 3, 2), integers(2, 3000)),
    case(
        "grouped_matmul",
        "narrow-numbers",
        whole(9, 5),
        whole(300, 5, 4),
        integers(128, 9).astype(np.int8),
    ),
    case("gram", "rows", whole(3000, 4), whole(3000, 2)),
    case("squared_distances", "rows", whole(900, 6), whole(8, 6)),
    case("quantized_matmul", "depth", whole(2, 5000), int8(5000, 3), whole(3)),
    case("softmax", "row", normal(2, 5000), atol=0),
    case("softmax", "columns", normal(3, 5000), axis=0),
    case("softmax", "causal-rows", normal(2, 90, 80), causal=True),
    case("softmax", "causal-row", normal(3, 5000), causal=True),
    case("layer_norm", "row", normal(2, 5000) + 1e4, normal(5000), normal(5000, seed=1)),
    case("rms_norm", "row", normal(2, 5000), residual=normal(2, 5000, seed=1)),
    case("rope", "positions", normal(1500, 2, 4)),
    case("sample", "row", normal(3, 5000), temperature=1e-6),
    case("sample", "ranked-row", normal(3, 5000), top_k=5, top_p=1e-3),
    case("quantize_int8", "rows", clear_of_ties(700, 29), 10),
    case("dequantize_int8", "rows", int8(700, 29), whole(700, 3)),
    case("quantized_matmul", "weights", whole(2, 150), int8(150, 200), whole(150, 7)),
    case("quantized_matmul", "result", whole(300, 40), int8(40, 50), whole(50)),
    case("histogram", "rows", *binned_rows(5000, 3, 9), n_bins=9, atol=1e-4),
]
PAST_A_BINDING = [
    *TOO_LARGE,
    *(pytest.param(own, marks=pytest.mark.slow) for own in MORE_TOO_LARGE),
]


def check(own, *, resident):
    with scrygpu.config_context(strict=True), scrygpu.profile() as p:
        got = own.run(lambda x: to_device(x, "gpu") if resident else x, device="gpu")
    assert p.dispatches > 0
    own.check(got)
    return p


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("own", PAST_A_BINDING, ids=str)
def test_operands_past_one_binding(gpu, monkeypatch, own, resident):
    monkeypatch.setattr(gpu, "max_elements", BINDING)
    assert check(own, resident=resident).dispatches < 1000


@pytest.mark.parametrize("own", PAST_A_BINDING, ids=str)
def test_numpy_operands_within_a_memory_limit(gpu, own):
    limit = gpu.held_bytes + 8 * BINDING
    with scrygpu.config_context(memory_limit=limit):
        assert check(own, resident=False).peak_device_bytes <= limit


@pytest.mark.slow
def test_distances_between_arrays_wider_than_a_binding(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "max_elements", BINDING)
    check(case("squared_distances", "", whole(2, 5000), whole(3, 5000)), resident=True)


@pytest.mark.parametrize("options", [{}, {"top_k": 9}])
@pytest.mark.parametrize("shape", [(3000, 12), pytest.param((6, 5000), marks=pytest.mark.slow)])
def test_cutting_the_logits_changes_no_draw(gpu, monkeypatch, shape, options):
    logits = to_device(normal(*shape), "gpu")
    want = ops.sample(logits, seed=3, **options).numpy()
    monkeypatch.setattr(gpu, "max_elements", BINDING)
    np.testing.assert_array_equal(ops.sample(logits, seed=3, **options).numpy(), want)


# Built on demand, since they are large. Each would take one thread over 65,535 loop iterations.
LONG_LOOPS = {
    "matmul": lambda: case("matmul", "", whole(1, 1_100_000), whole(1_100_000, 2)),
    "quantized": lambda: case(
        "quantized_matmul", "", whole(1_100_000), int8(1_100_000, 1), np.ones(1, "f4")
    ),
    "groups": lambda: case(
        "grouped_matmul", "", whole(64, 20_000), whole(64, 20_000, 1), np.arange(64)
    ),
    "one-group": lambda: case(
        "grouped_matmul", "", whole(1, 1_100_000), whole(1, 1_100_000, 1), integers(1, 1)
    ),
    "distances": lambda: case("squared_distances", "", whole(1, 1_100_000), whole(2, 1_100_000)),
    "conv": lambda: case("conv", "", whole(1, 1100, 1001), whole(1, 1100, 1000), whole(1)),
    "keys": lambda: case("attention", "", *qkv((), 1, 1, 1, 120_000, 1, 1)),
    "depth": lambda: case(
        "attention", "", whole(1, 1, 70_000), whole(1, 300, 70_000), normal(1, 300, 2), scale=2**-9
    ),
    "scan": lambda: case("selective_scan", "", *mamba((), 70_000, 1, 17), atol=1e-4),
    "states": lambda: case("selective_scan", "", *mamba((), 40, 1, 2**16), atol=1e-3),
    "softmax": lambda: case("softmax", "", normal(17_000_000), atol=0),
    "layer_norm": lambda: case("layer_norm", "", normal(17_000_000) + 100),
    "max_pool": lambda: case(
        "max_pool", "", spoiled(normal(1, 1, 4200, 4200), ((0, 0, -1, -1), 9)), 4200
    ),
    "avg_pool": lambda: case("avg_pool", "", normal(1, 1, 4200, 4200) + 1, 4200),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LONG_LOOPS)
def test_long_loops(gpu, monkeypatch, name):
    # As if there were enough heads to fill the GPU, so that only the limit cuts up the keys.
    monkeypatch.setattr(attention, "BUSY_GROUPS", 1)
    check(LONG_LOOPS[name](), resident=True)


def test_a_small_view_that_strides_past_a_binding_is_gathered_once(gpu, monkeypatch):
    left, right = whole(2, 300), whole(300, 100)
    view = to_device(right, "gpu")[:, :2]
    monkeypatch.setattr(gpu, "max_elements", BINDING)
    with scrygpu.profile() as p:
        np.testing.assert_array_equal(ops.matmul(left, view).numpy(), left @ right[:, :2])
    assert 0 < p.dispatches < 20


@pytest.mark.parametrize(
    "own",
    [
        case("max_pool", "", normal(2, 1, 30, 30), 5, stride=1),
        case("selective_scan", "", *mamba((2,), 100, 90, 3)),
    ],
    ids=str,
)
def test_long_work_is_cut_into_dispatches_that_no_watchdog_ends(gpu, monkeypatch, own):
    usual = check(own, resident=True).dispatches
    monkeypatch.setattr(tiles, "SUBMIT_SECONDS", 1e-12)
    assert check(own, resident=True).dispatches > usual + 2


@pytest.mark.slow
def test_the_deepest_attention_finishes_its_loops(gpu):
    rng, depth = np.random.default_rng(0), attention.DEEPEST
    q, k, v = (
        rng.standard_normal(s, np.float32) for s in [(1, 2, depth), (1, 5, depth), (1, 5, 4)]
    )
    with scrygpu.profile() as counted:
        found = scrygpu.ops.attention(q, k, v, device="gpu")
    assert counted.dispatches
    np.testing.assert_allclose(found, scrygpu.ops.attention(q, k, v, device="cpu"), atol=1e-4)

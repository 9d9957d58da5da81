"""Cases of the ops of neural networks and trees."""

import network_references
import numpy as np
from op_harness import Case, integers, normal


def case(op, label, *args, atol=1e-5, **kwargs):
    return Case(op, label, args, getattr(network_references, op), kwargs, atol=atol)


def spoiled(x, *changes):
    """A copy with each (index, value) written in."""
    x = x.copy()
    for index, value in changes:
        x[index] = value
    return x


def whole(*shape, seed=0):
    """Floats whose sums of products are exact in any order."""
    return (integers(5, *shape, seed=seed) - 2).astype(np.float32)


def int8(*shape):
    return (integers(255, *shape) - 127).astype(np.int8)


def scales(*shape):
    return np.asarray(abs(normal(*shape)) / 127)


def qkv(batch, heads, key_heads, queries, keys, depth, width):
    return (
        normal(*batch, heads, queries, depth),
        normal(*batch, key_heads, keys, depth, seed=1),
        normal(*batch, key_heads, keys, width, seed=2),
    )


def mamba(batch, length, channels, states):
    return (
        normal(*batch, length, channels),
        abs(normal(*batch, length, channels, seed=1)) / 10,
        -abs(normal(channels, states)),
        normal(*batch, length, states, seed=2),
        normal(*batch, length, states, seed=3),
    )


def binned_rows(rows, features, bins):
    return integers(bins, rows, features), normal(rows), abs(normal(rows, seed=1))


def clear_of_ties(*shape):
    """Rows of 127 times their scale at most, none of them halfway between two multiples."""
    x = (int8(*shape) + np.clip(normal(*shape), -1, 1) * 0.4).clip(-127, 127).astype(np.float32)
    x[..., ::4] = 127
    return x * np.float32(0.37)


INF, NAN = np.inf, np.nan
ROWS = spoiled(
    normal(6, 9), (0, -INF), ((1, 3), -INF), ((2, 4), INF), ((3, 8), NAN), ((4, 0), -INF)
)
Q, K, V = qkv((2,), 4, 2, 9, 21, 6, 5)
SEEN = spoiled(normal(2, 1, 9, 21) > 0, ((0, 0, 2), False), ((..., 20), False))
ADDED = np.where(SEEN, normal(4, 9, 21), -INF).astype(np.float32)
BAD_K, BAD_V = spoiled(K, ((..., 20, 0), NAN)), spoiled(V, ((..., 20, 1), NAN), ((..., 20, 2), INF))
IMAGE = spoiled(
    normal(1, 2, 8, 8), ((0, 0, 1, 1), NAN), ((0, 1, 5, 5), INF), ((0, 1, slice(2)), -INF)
)
SCAN = mamba((), 70, 3, 4)

PRODUCTS = [
    case("matmul", "broadcast", normal(2, 1, 5, 7), normal(3, 7, 4)),
    case("matmul", "vectors", normal(7), normal(7, seed=1)),
    case("matmul", "split-depth", whole(3, 1100), whole(1100, 2)),
    case("matmul", "no-depth", normal(3, 0), normal(0, 2)),
    case("linear", "gelu", normal(2, 5, 7), normal(7, 3), normal(3), "gelu"),
    case("linear", "no-depth", normal(2, 0), normal(0, 3), normal(3), "gelu"),
    case("grouped_matmul", "tiles", normal(70, 19), normal(5, 19, 67), integers(5, 70)),
    case("grouped_matmul", "sparse-groups", normal(2, 3, 4), normal(90, 4, 1), integers(90, 2, 3)),
    case("grouped_matmul", "one-row", normal(4), normal(3, 4, 2), np.array(2)),
    case("grouped_matmul", "no-rows", normal(0, 4), normal(3, 4, 2), integers(3, 0)),
    case("grouped_matmul", "no-depth", normal(2, 0), normal(3, 0, 2), integers(3, 2)),
    case(
        "grouped_matmul",
        "nan-stays-in-its-group",
        spoiled(normal(9, 4), ((1, 0), INF)),
        spoiled(normal(3, 4, 2), (0, NAN)),
        np.arange(9) % 3,
    ),
    case("gram", "alone", whole(600, 5)),
    case("gram", "targets", normal(30, 5), normal(30, 2)),
    case("gram", "nan", spoiled(normal(30, 5), ((3, 1), NAN))),
    case("squared_distances", "plain", normal(70, 19), normal(9, 19)),
    case("squared_distances", "offset", normal(5, 3) + 1e4, normal(4, 3) + 1e4),
    case("squared_distances", "not-finite", ROWS, ROWS[::-1]),
    case("squared_distances", "no-features", normal(2, 0), normal(3, 0)),
    case("squared_distances", "no-rows", normal(0, 2), normal(3, 2)),
]

NORMALISATIONS = [
    case("softmax", "rows", normal(300, 7) * 30, atol=1e-7),
    case("softmax", "middle-axis", normal(2, 33, 5), axis=-2, atol=1e-7),
    case("softmax", "long-row", normal(20_000), atol=0),
    case("softmax", "long-columns", np.tile(normal(2, 2), (10_000, 1)), axis=0, atol=0),
    case("softmax", "causal-wide", normal(2, 5, 9), causal=True),
    case("softmax", "causal-tall", normal(2, 9, 5), causal=True),
    case("softmax", "not-finite", ROWS),
    case("softmax", "causal-not-finite", ROWS, causal=True),
    case("softmax", "extremes", np.float32([[3e38, -3e38], [-3.4028235e38, -3.4028235e38]])),
    case("softmax", "one-column", normal(3, 1)),
    case("softmax", "empty", normal(3, 0)),
    case(
        "layer_norm",
        "all",
        normal(3, 5, 33),
        normal(33),
        normal(33, seed=1),
        residual=normal(3, 5, 33, seed=1),
    ),
    case("layer_norm", "offset", normal(3, 500) + 1e6),
    case("layer_norm", "long-row", normal(20_000) + 1e3),
    case("layer_norm", "constant", np.full((2, 50), 1234.567, np.float32), atol=0),
    case("layer_norm", "not-finite", ROWS),
    case("layer_norm", "one-column", normal(3, 1)),
    case("layer_norm", "empty", normal(3, 0)),
    case(
        "rms_norm", "all", normal(3, 5, 33), normal(33), eps=0.5, residual=normal(3, 5, 33, seed=1)
    ),
    case("rms_norm", "long-row", normal(20_000)),
    case("rms_norm", "zeros", np.zeros((2, 1), np.float32), atol=0),
    case("rms_norm", "not-finite", ROWS),
    case("rms_norm", "empty", normal(0, 3)),
]

SEQUENCES = [
    case("attention", "grouped", Q, K, V, scale=0.7),
    case("attention", "causal-tiles", *qkv((), 2, 1, 70, 70, 19, 67), causal=True),
    case("attention", "causal-more-keys", Q, K, V, causal=True),
    case("attention", "window-past-the-keys", *qkv((), 1, 1, 140, 30, 4, 3), window=5),
    case("attention", "causal-window", *qkv((), 1, 1, 300, 300, 4, 3), causal=True, window=20),
    case("attention", "decoding", *qkv((), 2, 1, 1, 900, 8, 8)),
    case("attention", "boolean-mask-hides-nan", Q, BAD_K, BAD_V, mask=SEEN),
    case("attention", "added-mask-hides-nan", Q, BAD_K, BAD_V, mask=ADDED),
    case(
        "attention",
        "causality-hides-nan",
        Q,
        K,
        spoiled(V, ((..., 4, 0), NAN), ((..., 5, 1), INF)),
        causal=True,
    ),
    case("attention", "nan-key", Q, spoiled(K, ((0, 1, 3, 0), NAN)), V),
    case("attention", "mask-of-keys", Q, K, V, mask=normal(21) > 0),
    case(
        "attention", "mask-of-some-batches", *qkv((2, 3), 2, 2, 3, 4, 2, 2), mask=normal(3, 1, 3, 4)
    ),
    case("attention", "large-scores", whole(1, 5, 4) * 1e4, whole(1, 40, 4), normal(1, 40, 2)),
    case("attention", "ones", *qkv((1,), 1, 1, 1, 1, 1, 1)),
    case("attention", "no-keys", *qkv((), 2, 1, 3, 0, 4, 2)),
    case("attention", "no-queries", *qkv((), 2, 1, 0, 3, 4, 2)),
    case("attention", "no-depth", *qkv((), 2, 1, 3, 5, 0, 2)),
    case("rope", "all", normal(2, 9, 3, 8)),
    case("rope", "partial", normal(9, 1, 7), rotary_dims=4, base=100.0),
    case("rope", "none-turned", normal(3, 1, 3), rotary_dims=0),
    case("rope", "wide", normal(5, 1, 300)),
    case("rope", "far-positions", normal(20_000, 1, 4), atol=2e-6),
    case("rope", "not-finite", ROWS[:, None, :8]),
    case("rope", "empty", normal(0, 2, 4)),
    case("selective_scan", "one-chunk", *mamba((2, 2), 9, 5, 3)),
    case("selective_scan", "chunks", *mamba((2,), 150, 3, 18)),
    case("selective_scan", "nan", spoiled(SCAN[0], ((40, 1), NAN)), *SCAN[1:]),
    case("selective_scan", "infinite", spoiled(SCAN[0], ((9, 1), INF)), *SCAN[1:]),
    case("selective_scan", "ones", *mamba((), 1, 1, 1)),
    case("selective_scan", "no-states", *mamba((), 4, 2, 0)),
    case("selective_scan", "empty", *mamba((2,), 0, 2, 3)),
    case("sample", "greedy", normal(2, 3, 50), temperature=0),
    case("sample", "greedy-ties", whole(9, 50), temperature=0),
    case("sample", "cold", normal(9, 50), temperature=1e-300),
    case("sample", "top-one", normal(50), top_k=1),
    case("sample", "tiny-nucleus", normal(4, 50), top_p=1e-6),
    case(
        "sample",
        "one-unmasked",
        spoiled(np.full((2, 9000), -INF, np.float32), ((0, 0), 1), ((1, 8000), -5)),
    ),
    case("sample", "one-token", normal(3, 1)),
    case("sample", "no-rows", normal(0, 5)),
]

WINDOWS = [
    case("conv", "1d", normal(2, 3, 80), normal(4, 3, 7), normal(4), stride=2, padding=9),
    case("conv", "2d-groups", normal(2, 4, 9, 8), normal(6, 2, 3, 2), normal(6), (2, 1), 1, 2, 2),
    case(
        "conv",
        "3d-depthwise",
        normal(1, 3, 4, 5, 6),
        normal(3, 1, 2, 3, 2),
        padding=(1, 0, 2),
        groups=3,
    ),
    case(
        "conv",
        "same-unbatched",
        normal(2, 7, 6),
        normal(3, 2, 4, 2),
        padding="same",
        dilation=(1, 3),
    ),
    case("conv", "many-outputs", normal(1, 5, 9), normal(67, 5, 1), padding="valid"),
    case(
        "conv", "steps-never-taken", normal(1, 1, 3), normal(1, 1, 1), stride=2**40, dilation=2**40
    ),
    case("conv", "not-finite", IMAGE, normal(2, 1, 3, 3), padding=1, groups=2),
    case("conv", "no-images", normal(0, 2, 5), normal(3, 2, 2)),
    case("conv", "no-channels", normal(2, 0, 5), normal(3, 0, 2), normal(3)),
    *(
        own
        for op in ("max_pool", "avg_pool")
        for own in (
            case(op, "1d-unbatched", normal(3, 11), 3),
            case(op, "2d-padded", normal(2, 3, 9, 7) - 9, (3, 2), (2, 1), 1),
            case(op, "3d", normal(1, 2, 5, 6, 7), 3, stride=2, padding=1),
            case(op, "2d-unbatched", normal(2, 20, 20), (9, 11), stride=4),
            case(op, "long-window", normal(1, 2, 9002), 9000, stride=1),
            case(op, "not-finite", IMAGE, 2),
            case(op, "ones", normal(1, 1, 1), 1),
            case(op, "no-images", normal(0, 2, 4), 2),
        )
    ),
]

INT8 = [
    case("quantize_int8", "whole", clear_of_ties(5, 9), atol=0),
    case("quantize_int8", "blocks", clear_of_ties(2, 3, 16), 8, atol=0),
    case("quantize_int8", "uneven-blocks", clear_of_ties(3, 13), 6, atol=0),
    case("quantize_int8", "zeros", spoiled(clear_of_ties(3, 8), (1, 0)), 100, atol=0),
    case(
        "quantize_int8",
        "not-finite",
        spoiled(clear_of_ties(3, 8), ((0, 1), NAN), ((1, 6), -INF)),
        4,
    ),
    case("quantize_int8", "no-axes", np.array(-3, np.float32)),
    case("quantize_int8", "empty", normal(0, 3)),
    case("quantize_int8", "no-blocks", normal(3, 0), 4),
    case("dequantize_int8", "whole", int8(5, 9), scales()),
    case("dequantize_int8", "uneven-blocks", int8(2, 3, 13), scales(2, 3, 3)),
    case("dequantize_int8", "columns", int8(5, 9), scales(9)),
    case("dequantize_int8", "no-blocks", int8(3, 0), scales(3, 0)),
    case("quantized_matmul", "whole", normal(2, 3, 19), int8(19, 7), scales()),
    case("quantized_matmul", "uneven-blocks", normal(70, 19), int8(19, 67), scales(19, 3)),
    case("quantized_matmul", "columns", normal(19), int8(19, 7), scales(7)),
    case("quantized_matmul", "split-depth", whole(2, 1100), int8(1100, 5), whole(1100, 1)),
    case("quantized_matmul", "not-finite", ROWS, int8(9, 3), spoiled(scales(3), (1, NAN))),
    case("quantized_matmul", "no-depth", normal(2, 0), int8(0, 3), scales()),
    case("quantized_matmul", "no-columns", normal(2, 3), int8(3, 0), scales(3, 0)),
]

TREES = [
    case("histogram", "all-bins", *binned_rows(900, 5, 256)),
    case("histogram", "chosen-rows", *binned_rows(50, 2, 3), integers(50, 70) - 20, n_bins=4),
    case("histogram", "one-bin", *binned_rows(1, 1, 1), n_bins=1),
    case("histogram", "no-rows", *binned_rows(0, 2, 3), n_bins=3),
    case("histogram", "no-features", *binned_rows(4, 0, 3), n_bins=3),
]

CASES = [*PRODUCTS, *NORMALISATIONS, *SEQUENCES, *WINDOWS, *INT8, *TREES]

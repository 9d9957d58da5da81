"""The ops of networks on seeded random shapes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_cases import case, int8, mamba, qkv, scales
from op_harness import check_numpy_operands, check_resident_operands, integers, normal

LENGTHS = st.sampled_from([1, 2, 3, 5, 15, 16, 17, 33, 64, 65, 0])
FEW = st.integers(1, 3)
BATCHES = st.lists(FEW, max_size=2).map(tuple)


def attention(draw):
    batch, key_heads = draw(BATCHES)[:1], draw(FEW)
    heads, (queries, keys, depth, width) = key_heads * draw(FEW), (draw(LENGTHS) for _ in range(4))
    mask = normal(*(draw(st.sampled_from([n, 1])) for n in (*batch, heads, queries, keys)))
    return case(
        "attention",
        "",
        *qkv(batch, heads, key_heads, queries, keys, depth, width),
        mask=draw(st.sampled_from([None, mask, mask > 0])),
        causal=draw(st.booleans()),
        window=draw(st.none() | st.integers(1, 40)),
    )


def conv(draw):
    rank, groups = draw(FEW), draw(FEW)
    kernel, stride, dilation, padding = (draw(st.tuples(*[FEW] * rank)) for _ in range(4))
    size = [(n - 1) * gap + draw(FEW) for n, gap in zip(kernel, dilation, strict=True)]
    x, outputs = normal(draw(FEW), groups * draw(FEW), *size), groups * draw(FEW)
    weight = normal(outputs, x.shape[1] // groups, *kernel, seed=1)
    padding = tuple(n - 1 for n in padding)
    return case("conv", "", x, weight, normal(outputs), stride, padding, dilation, groups)


def pool(draw):
    kernel = tuple(draw(st.lists(st.integers(1, 7), min_size=1, max_size=3)))
    x = normal(draw(FEW), draw(FEW), *(n + draw(st.integers(0, 6)) for n in kernel))
    padding = tuple(draw(st.integers(0, n // 2)) for n in kernel)
    op = draw(st.sampled_from(["max_pool", "avg_pool"]))
    return case(op, "", x, kernel, draw(st.none() | FEW), padding)


def normalisation(draw):
    x = normal(*draw(BATCHES), draw(LENGTHS), draw(LENGTHS))
    options = [
        case("softmax", "", x, axis=draw(st.integers(-x.ndim, x.ndim - 1))),
        case("softmax", "", x, causal=True),
        case("layer_norm", "", x, eps=0.1),
        case("rms_norm", "", x),
    ]
    return draw(st.sampled_from(options))


def product(draw):
    batch, (m, k, n), count = draw(BATCHES), (draw(LENGTHS) for _ in range(3)), draw(FEW) ** 3
    x, blocks = normal(*batch, m, k) / 4, -(-n // draw(st.integers(1, 20)))
    options = [
        case("matmul", "", x, normal(*batch[1:], k, n)),
        case("grouped_matmul", "", x, normal(count, k, n), integers(count, *batch, m)),
        case("quantized_matmul", "", x, int8(k, n), scales(k, blocks)),
        case("dequantize_int8", "", int8(k, n), scales(k, blocks)),
    ]
    return draw(st.sampled_from(options))


def rope(draw):
    x = normal(*draw(BATCHES), draw(LENGTHS), draw(FEW), draw(LENGTHS))
    return case("rope", "", x, 2 * draw(st.integers(0, x.shape[-1] // 2)))


def selective_scan(draw):
    return case("selective_scan", "", *mamba(draw(BATCHES), *(draw(LENGTHS) for _ in range(3))))


@pytest.mark.slow
@pytest.mark.parametrize(
    "build", [attention, conv, pool, normalisation, product, rope, selective_scan]
)
@given(data=st.data())
def test_any_shape(backend, build, data):
    own = build(data.draw)
    check_numpy_operands(own, backend)
    check_resident_operands(own, backend)

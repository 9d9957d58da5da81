"""One piece of work for each family of ops, in scrygpu, plain NumPy and PyTorch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import plain_ops as plain
from scrygpu import ops

WIDTH = 1024


class Operand(NamedTuple):
    """Uniform random numbers from `low` up to `high`."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    dtype: str = "float32"

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        if self.dtype == "float32":
            return self.low + (self.high - self.low) * rng.random(self.shape, np.float32)
        return rng.integers(int(self.low), int(self.high), self.shape).astype(self.dtype)


@dataclass(frozen=True)
class Case:
    what: str
    operands: list[Operand]
    scrygpu: Callable[..., Any]
    """Takes the operands and `device=`."""
    numpy: Callable[..., Any]
    torch: Callable[..., Any]
    """Takes the module, then the operands."""
    written: float = 1
    """The size of the output, over that of the first operand."""
    flops: float | None = None
    """For work that arithmetic bounds. The rest is measured in bytes."""
    beside_copy: bool = False
    """Whether it should stream as fast as a copy."""
    in_place: bool = False

    @property
    def bytes_moved(self) -> float | None:
        sizes = [math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in self.operands]
        return None if self.flops else sum(sizes) + self.written * sizes[0]


def cases(rows: int) -> dict[str, Case]:
    """The streaming jobs take `rows` x 1,024 elements, and the others are sized to match."""
    return _streaming(rows) | _moving(rows) | _networks(rows)


def _streaming(rows: int) -> dict[str, Case]:
    x, line, long = Operand((rows, WIDTH)), Operand((WIDTH,)), Operand((rows * WIDTH,))
    streaming = partial(Case, beside_copy=True)
    return {
        "elementwise": streaming("add", [x, x], ops.add, np.add, lambda t, a, b: a + b),
        "fuse": streaming(
            "relu(a * b + 1) * a, fused only in scrygpu",
            [x, x],
            ops.fuse(lambda a, b: ops.relu(a * b + 1) * a),
            lambda a, b: np.maximum(a * b + 1, 0) * a,
            lambda t, a, b: t.relu(a * b + 1) * a,
        ),
        "activations": streaming(
            "gelu",
            [x],
            ops.gelu,
            plain.gelu,
            lambda t, a: t.nn.functional.gelu(a, approximate="tanh"),
        ),
        "softmax": streaming(
            "softmax", [x], ops.softmax, plain.softmax, lambda t, a: a.softmax(-1)
        ),
        "layer_norm": streaming(
            "layer_norm",
            [x, line, line],
            ops.layer_norm,
            plain.layer_norm,
            lambda t, a, *affine: t.nn.functional.layer_norm(a, [WIDTH], *affine),
        ),
        "rms_norm": streaming(
            "rms_norm",
            [x, line],
            ops.rms_norm,
            plain.rms_norm,
            lambda t, a, weight: t.nn.functional.rms_norm(a, [WIDTH], weight, plain.EPS),
        ),
        "reductions": Case(
            "sum of each row",
            [x],
            partial(ops.sum, axis=-1),
            partial(np.sum, axis=-1),
            lambda t, a: a.sum(-1),
            written=1 / WIDTH,
        ),
        "scan": Case(
            "cumulative_sum of one long row",
            [long],
            ops.cumulative_sum,
            # In float32, NumPy's sums drift too far to check the others against.
            lambda a: a.cumsum(dtype=np.float64).astype(np.float32),
            lambda t, a: a.cumsum(0),
        ),
        "topk": Case(
            "the 16 largest of each row",
            [x],
            lambda a, device: ops.topk(a, 16, device=device)[0],
            partial(plain.topk, k=16),
            lambda t, a: a.topk(16).values,
            written=32 / WIDTH,
        ),
        "optimisers": Case(
            "adamw_step",
            [x, x, x, Operand(x.shape, 0.01, 1)],
            _adamw,
            plain.adamw,
            plain.torch_adamw,
            written=3,
            in_place=True,
        ),
    }


def _adamw(param: Any, *others: Any, device: str) -> Any:
    grad, m, v = others
    ops.adamw_step(param, grad, m, v, plain.STEP, plain.LR, device=device)
    return param


def _moving(rows: int) -> dict[str, Case]:
    x, places = Operand((rows, WIDTH)), Operand((rows,), 0, rows, "int32")
    few, count = Operand((rows,), 0, rows // 8, "int32"), 16 * rows
    return {
        "layout": Case(
            "merge_heads",
            [Operand((16, rows, 64))],
            ops.merge_heads,
            lambda a: a.swapaxes(0, 1).reshape(rows, WIDTH),
            lambda t, a: a.swapaxes(0, 1).reshape(rows, WIDTH),
        ),
        "take": Case(
            "take of rows",
            [x, places],
            partial(ops.take, axis=0),
            partial(np.take, axis=0),
            lambda t, a, at: a.index_select(0, at),
        ),
        "scatter_add": Case(
            f"scatter_add into {rows // 8} rows",
            [x, few],
            partial(ops.scatter_add, size=rows // 8),
            partial(plain.scatter_add, size=rows // 8),
            lambda t, a, at: a.new_zeros(rows // 8, WIDTH).index_add_(0, at, a),
            written=1 / 8,
        ),
        "histogram": Case(
            "histogram",
            [Operand((count, 32), 0, plain.BINS, "int32"), Operand((count,)), Operand((count,))],
            ops.histogram,
            partial(plain.histogram, np),
            plain.histogram,
            written=3 * plain.BINS / count,
        ),
    }


def _networks(rows: int) -> dict[str, Case]:
    seq = min(rows, 512)
    batch, images = max(1, rows // 4096), max(1, rows // 256)
    keys, states = Operand((batch, 2, seq, 64)), Operand((batch, seq, 16))
    signal = (batch, seq, 512)
    return {
        "attention": Case(
            "causal attention with grouped keys",
            [Operand((batch, 8, seq, 64)), keys, keys],
            partial(ops.attention, causal=True),
            plain.causal_attention,
            lambda t, *qkv: t.nn.functional.scaled_dot_product_attention(
                *qkv, is_causal=True, enable_gqa=True
            ),
            flops=batch * 8 * seq * (seq + 1) / 2 * 4 * 64,  # only the pairs that a query sees
        ),
        "rope": Case(
            "rope",
            [Operand((rows // seq, seq, 16, 64))],
            ops.rope,
            partial(plain.rope, np),
            plain.rope,
        ),
        "selective_scan": Case(
            "selective_scan",
            [Operand(signal), Operand(signal, 0, 0.2), Operand((512, 16), -2, 0), states, states],
            ops.selective_scan,
            partial(plain.selective_scan, np),
            plain.selective_scan,
            flops=7 * math.prod(signal) * 16,
        ),
        "conv": Case(
            "conv with padding",
            [Operand((images, 32, 32, 32)), Operand((64, 32, 3, 3))],
            partial(ops.conv, padding=1),
            plain.conv3x3,
            lambda t, a, weight: t.nn.functional.conv2d(a, weight, padding=1),
            flops=2 * images * 32 * 32 * 64 * 32 * 9,
        ),
        "pool": Case(
            "max_pool of 2 x 2",
            [Operand((rows // 32, 32, 32, 32))],
            partial(ops.max_pool, kernel_size=2),
            plain.max_pool2x2,
            lambda t, a: t.nn.functional.max_pool2d(a, 2),
            written=1 / 4,
        ),
        "int8": Case(
            "quantized_matmul",
            [Operand((64, WIDTH)), Operand((WIDTH, rows), -127, 128, "int8"), Operand((WIDTH, 1))],
            ops.quantized_matmul,
            lambda a, q, scale: a @ (q * scale),
            lambda t, a, q, scale: a @ (q * scale),
            flops=2 * 64 * WIDTH * rows,
        ),
        "grouped_matmul": Case(
            "grouped_matmul",
            [Operand((rows, 256)), Operand((8, 256, 512)), Operand((rows,), 0, 8, "int32")],
            ops.grouped_matmul,
            partial(plain.grouped_matmul, np),
            plain.grouped_matmul,
            flops=2 * rows * 256 * 512,
        ),
    }

"""The ops that NumPy or PyTorch lacks, as a user of that library would write them.

``xp`` is the library, where one text serves both.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EPS, LR, STEP, BINS = 1e-5, 0.1, 10, 256


def gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))


def topk(x: Any, k: int) -> Any:
    places = np.argpartition(x, -k)[:, -k:]
    places = np.take_along_axis(places, np.argsort(-np.take_along_axis(x, places, 1)), 1)
    return np.take_along_axis(x, places, 1)


def softmax(x: Any) -> Any:
    shares = np.exp(x - x.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def rms_norm(x: Any, weight: Any) -> Any:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS) * weight


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return rms_norm(x - x.mean(-1, keepdims=True), weight) + bias


def scatter_add(updates: Any, indices: Any, size: int) -> Any:
    out = np.zeros((size, updates.shape[1]), updates.dtype)
    np.add.at(out, indices, updates)
    return out


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return softmax(np.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf)) @ v


def rope(xp: Any, x: Any) -> Any:
    length, half = x.shape[-3], x.shape[-1] // 2
    places, pairs = (xp.arange(n, dtype=xp.float64, device=x.device) for n in (length, half))
    angles = places[:, None, None] * 10000.0 ** (-pairs / half)
    cos, sin = (xp.asarray(f(angles), dtype=x.dtype) for f in (xp.cos, xp.sin))
    first, second = x[..., :half], x[..., half:]
    return xp.concat([first * cos - second * sin, second * cos + first * sin], -1)


def selective_scan(xp: Any, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    state, outputs = 0, []
    for t in range(x.shape[1]):
        step = dt[:, t, :, None]
        state = xp.exp(step * a) * state + step * x[:, t, :, None] * b[:, t, None]
        outputs.append((state @ c[:, t, :, None])[..., 0])
    return xp.stack(outputs, 1)


def conv3x3(x: Any, weight: Any) -> Any:
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.tensordot(windows, weight, [(1, 4, 5), (1, 2, 3)]).transpose(0, 3, 1, 2)


def max_pool2x2(x: Any) -> Any:
    rows = np.maximum(x[:, :, ::2], x[:, :, 1::2])
    return np.maximum(rows[..., ::2], rows[..., 1::2])


def grouped_matmul(xp: Any, x: Any, weights: Any, group: Any) -> Any:
    out = xp.empty((len(x), weights.shape[2]), dtype=x.dtype, device=x.device)
    for number, weight in enumerate(weights):
        rows = group == number
        out[rows] = x[rows] @ weight
    return out


def adamw(param: Any, grad: Any, m: Any, v: Any) -> Any:
    m += 0.1 * (grad - m)
    v += 0.001 * (grad * grad - v)
    param -= LR / (1 - 0.9**STEP) * m / (np.sqrt(v / (1 - 0.999**STEP)) + 1e-8)
    return param


def torch_adamw(torch: Any, param: Any, grad: Any, m: Any, v: Any) -> Any:
    """The kernel behind ``AdamW(fused=True)``."""
    steps = [torch.full((), float(STEP), device=param.device)]
    rates = {"lr": LR, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
    torch._fused_adamw_(
        [param], [grad], [m], [v], [], steps, **rates, amsgrad=False, maximize=False
    )
    return param


def histogram(xp: Any, binned: Any, gradients: Any, hessians: Any) -> Any:
    return tuple(
        xp.stack([xp.bincount(column, weights, minlength=BINS) for column in binned.T])
        for weights in (gradients, hessians, None)
    )

"""Plain float64 forms of the ops of neural networks and trees, which use no scrygpu."""

import itertools
import math

import numpy as np

ACTIVATIONS = {
    None: np.positive,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def matmul(a, b):
    return a @ b


def linear(x, weight, bias=0, activation=None):
    return ACTIVATIONS[activation](x @ weight + bias)


def grouped_matmul(x, weights, group):
    return np.einsum("...k,...kn->...n", x, weights[group])


def gram(X, y=None):
    return X.T @ X if y is None else (X.T @ X, X.T @ y)


def squared_distances(X, Y):
    return ((X[:, None] - Y) ** 2).sum(axis=-1)


def softmax(x, axis=-1, causal=False):
    if causal:
        x = np.where(np.tril(np.ones(x.shape[-2:])), x, -np.inf)
    shares = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return shares / shares.sum(axis, keepdims=True)


def mean_of_rows(x):
    return x.sum(axis=-1, keepdims=True) / x.shape[-1]


def rms_norm(x, weight=1, eps=1e-5, residual=0):
    x = x + residual
    return x / np.sqrt(mean_of_rows(x * x) + eps) * weight


def layer_norm(x, weight=1, bias=0, eps=1e-5, residual=0):
    x = x + residual
    return rms_norm(x - mean_of_rows(x), weight, eps) + bias


def attention(q, k, v, mask=None, causal=False, window=None, scale=None):
    """One query at a time, over only the keys that it sees."""
    scale = 1 / math.sqrt(max(1, q.shape[-1])) if scale is None else scale
    mask = np.asarray(0.0 if mask is None else mask)
    added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    added = np.broadcast_to(added, (*q.shape[:-1], k.shape[-2]))
    out, keys = np.zeros((*q.shape[:-1], v.shape[-1])), np.arange(k.shape[-2])
    for index in np.ndindex(q.shape[:-1]):
        *batch, head, query = index
        seen = added[index] != -np.inf
        if causal:
            seen &= keys <= query
        if window is not None:
            seen &= abs(keys - query) < window
        own = (*batch, head * k.shape[-3] // q.shape[-3], seen)
        out[index] = softmax(k[own] @ q[index] * scale + added[index][seen]) @ v[own]
    return out


def rope(x, rotary_dims=None, base=10000.0):
    half = (x.shape[-1] if rotary_dims is None else rotary_dims) // 2
    out, positions = x.copy(), np.arange(x.shape[-3])[:, None]
    for i in range(half):
        angles, a, b = positions / base ** (i / half), x[..., i], x[..., i + half]
        out[..., i] = a * np.cos(angles) - b * np.sin(angles)
        out[..., i + half] = a * np.sin(angles) + b * np.cos(angles)
    return out


def selective_scan(x, dt, rates, entry, readout):
    y, state = np.zeros(x.shape), 0
    for t in range(x.shape[-2]):
        step, given = dt[..., t, :, None], x[..., t, :, None]
        state = np.exp(step * rates) * state + step * given * entry[..., t, None, :]
        y[..., t, :] = (state * readout[..., t, None, :]).sum(axis=-1)
    return y


def sample(logits, **_):
    """Right only where one token has all the chance."""
    return logits.argmax(axis=-1)


def windows(x, kernel, stride, padding, dilation, fill):
    """As (..., positions..., taps...), gathered by index."""
    rank = len(kernel)
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    reaches = (np.array(kernel) - 1) * dilation
    if isinstance(padding, str):
        margins = [(n // 2, n - n // 2) if padding == "same" else (0, 0) for n in reaches]
    else:
        margins = [(n, n) for n in np.broadcast_to(padding, rank)]
    x = np.pad(x, [(0, 0)] * (x.ndim - rank) + margins, constant_values=fill)
    corners = map(np.arange, [0] * rank, x.shape[-rank:] - reaches, stride)
    taps = map(np.arange, [0] * rank, reaches + 1, dilation)
    grids = np.ix_(*corners, *taps)
    return x[(..., *(grids[axis] + grids[rank + axis] for axis in range(rank)))]


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim < weight.ndim:
        return conv(x[None], weight, bias, stride, padding, dilation, groups)[0]
    rank, channels = weight.ndim - 2, weight.shape[1]
    seen = windows(x, weight.shape[2:], stride, padding, dilation, 0)
    out = np.zeros((len(x), len(weight), *seen.shape[2:-rank]))
    for number, own in enumerate(weight):
        first = number // (len(weight) // groups) * channels
        inputs = np.moveaxis(seen[:, first : first + channels], 1, -rank - 1)
        out[:, number] = (inputs * own).sum(axis=tuple(range(-rank - 1, 0)))
        out[:, number] += 0 if bias is None else bias[number]
    return out


def pooled(combine, fill, x, kernel_size, stride=None, padding=0):
    kernel = kernel_size if np.ndim(kernel_size) else (kernel_size,) * max(1, x.ndim - 2)
    seen = windows(x, kernel, stride or kernel, padding, 1, fill)
    return combine(seen, axis=tuple(range(-len(kernel), 0)))


def max_pool(*args, **kwargs):
    return pooled(np.max, -np.inf, *args, **kwargs)


def avg_pool(*args, **kwargs):
    return pooled(np.mean, 0, *args, **kwargs)


def block_numbers(length, blocks):
    return np.arange(length) // max(1, math.ceil(length / max(1, blocks)))


def quantize_int8(x, block_size=None):
    if block_size is None:
        scale = spread = abs(x).max(initial=0) / 127
    else:
        blocks = math.ceil(x.shape[-1] / block_size)
        numbers, scale = block_numbers(x.shape[-1], blocks), np.zeros((*x.shape[:-1], blocks))
        for block in range(blocks):
            scale[..., block] = abs(x[..., numbers == block]).max(axis=-1) / 127
        spread = scale[..., numbers]
    return np.nan_to_num(np.round(x / spread)).astype(np.int8), scale


def dequantize_int8(q, scale):
    if scale.ndim:
        scale = scale[..., block_numbers(q.shape[-1], scale.shape[-1])]
    return q * scale


def quantized_matmul(x, q, scale):
    return x @ dequantize_int8(q, scale)


def histogram(binned, gradients, hessians, rows=None, n_bins=256):
    chosen = slice(None) if rows is None else rows
    binned, gradients, hessians = binned[chosen], gradients[chosen], hessians[chosen]
    shape = (binned.shape[1], n_bins)
    totals = np.zeros(shape), np.zeros(shape), np.zeros(shape, int)
    terms = zip(totals, (gradients, hessians, 1), strict=True)
    for (total, values), feature in itertools.product(terms, range(shape[0])):
        np.add.at(total[feature], binned[:, feature], values)
    return totals

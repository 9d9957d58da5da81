"""Run a transformer block wholly on a device, and check it against plain NumPy in float64.

The block has RMS norms, rotary positions, causal attention with fewer key heads than query heads,
a gated feed-forward layer, and int8 weights.
Run with SCRYGPU_DEVICE=gpu to use any adapter, even a software one.
"""

import numpy as np

import scrygpu
from scrygpu import ops, to_device

HEADS, KEY_HEADS, DIM, HIDDEN, BLOCK = 8, 2, 16, 256, 32
WIDTH = HEADS * DIM
SHAPES = {
    "query": (WIDTH, WIDTH),
    "key": (WIDTH, KEY_HEADS * DIM),
    "value": (WIDTH, KEY_HEADS * DIM),
    "out": (WIDTH, WIDTH),
    "gate": (WIDTH, HIDDEN),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
}

gated = ops.fuse(lambda gate, up: ops.silu(gate) * up)


def block(x, weights, gains):
    """``x`` is (batch, seq, WIDTH), and each weight a pair of int8 values and their scales."""

    def project(h, name):
        return ops.quantized_matmul(h, *weights[name])

    def rotated_heads(h):
        return ops.permute_dims(ops.rope(h.reshape(*h.shape[:2], -1, DIM)), (0, 2, 1, 3))

    h = ops.rms_norm(x, gains[0])
    q, k = rotated_heads(project(h, "query")), rotated_heads(project(h, "key"))
    v = ops.split_heads(project(h, "value"), KEY_HEADS)
    x = x + project(ops.merge_heads(ops.attention(q, k, v, causal=True)), "out")
    h = ops.rms_norm(x, gains[1])
    return x + project(gated(project(h, "gate"), project(h, "up")), "down")


def numpy_block(x, weights, gains):
    w = {name: q * scale.repeat(BLOCK, 1).astype(float) for name, (q, scale) in weights.items()}
    batch, seq, _ = x.shape

    def norm(h, gain):
        return h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-5) * gain

    def heads(h):
        h = h.reshape(batch, seq, -1, DIM).swapaxes(1, 2)
        return h.repeat(HEADS // h.shape[1], axis=1)

    def rotated(h):
        angles = np.outer(np.arange(seq), 10000.0 ** (-np.arange(0, DIM, 2) / DIM))
        turned = (h[..., : DIM // 2] + 1j * h[..., DIM // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    h = norm(x, gains[0])
    q, k, v = (heads(h @ w[name]) for name in ("query", "key", "value"))
    scores = np.where(np.tri(seq), rotated(q) @ rotated(k).mT / DIM**0.5, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = shares / shares.sum(-1, keepdims=True) @ v
    x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ w["out"]
    h = norm(x, gains[1])
    gate = h @ w["gate"]
    return x + (gate / (1 + np.exp(-gate)) * (h @ w["up"])) @ w["down"]


def main():
    rng = np.random.default_rng(0)
    x, gains = rng.normal(size=(2, 70, WIDTH)), rng.uniform(0.5, 1.5, size=(2, WIDTH))
    weights = {
        name: ops.quantize_int8(rng.normal(size=shape) / shape[0] ** 0.5, BLOCK, device="cpu")
        for name, shape in SHAPES.items()
    }

    # Everything goes up once, and the weights stay int8 there.
    resident = {name: (to_device(q), to_device(scale)) for name, (q, scale) in weights.items()}
    tokens, resident_gains = to_device(x), to_device(gains)
    with scrygpu.profile() as p:
        y = block(tokens, resident, resident_gains)
    print(f"The block ran on the {y.device}: {p.dispatches} dispatches, {p.submits} submits")
    print(f"Bytes uploaded: {p.bytes_uploaded}, downloaded: {p.bytes_downloaded}")

    with scrygpu.profile() as p:
        result = y.numpy()
    print(f"Reading the result: {p.submits} submits, {p.bytes_downloaded} bytes")
    error = np.abs(result - numpy_block(x, weights, gains)).max()
    print(f"Largest difference from NumPy: {error:.1e}")


if __name__ == "__main__":
    main()

"""scikit-learn's default MLPClassifier as a careful PyTorch user would write it.

The data stay on the device with no DataLoader, Adam is fused, and an epoch reads back once.
The random draws are scikit-learn's, so the loss curve can be checked against its own.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

ALPHA = 1e-4
BATCH = 200

Layers = Sequence[tuple[torch.Tensor, torch.Tensor]]

torch.set_float32_matmul_precision("highest")  # TF32 off
# The first optimiser imports much of PyTorch, and imports are not to be timed.
torch.optim.Adam([torch.zeros(1, requires_grad=True)])


def fit(
    X: NDArray[Any], y: NDArray[Any], hidden: Sequence[int], epochs: int, device: str, verbose: bool
) -> list[float]:
    """Train and return the loss curve."""
    rng = np.random.RandomState(0)
    inputs, labels = torch.from_numpy(X).to(device), torch.tensor(y).long().to(device)
    layers = _initial_layers([X.shape[1], *hidden, int(y.max()) + 1], rng, like=inputs)
    weights, biases = zip(*layers, strict=True)
    groups = [{"params": weights, "weight_decay": ALPHA / BATCH}, {"params": biases}]
    optimizer = torch.optim.Adam(groups, fused=True)

    order, curve = np.arange(len(X)), []
    for epoch in range(epochs):
        order = order[rng.permutation(len(X))]
        losses, batches = [], torch.from_numpy(order).to(device).split(BATCH)
        for rows in batches:
            logits = _forward(layers, inputs.index_select(0, rows))
            loss = functional.cross_entropy(logits, labels.index_select(0, rows))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        sizes = inputs.new_tensor([len(rows) for rows in batches])
        penalty = ALPHA / 2 * len(batches) * sum(w.detach().square().sum() for w in weights)
        curve.append((torch.stack(losses) @ sizes + penalty).item() / len(X))
        if verbose:
            print(f"Iteration {epoch + 1}, loss = {curve[-1]:.8f}")
    return curve


def upload(coefs: list[NDArray[Any]], intercepts: list[NDArray[Any]], device: str) -> Layers:
    return [
        (torch.from_numpy(w).to(device), torch.from_numpy(b).to(device))
        for w, b in zip(coefs, intercepts, strict=True)
    ]


@torch.inference_mode()
def predict_proba(layers: Layers, X: NDArray[Any], device: str) -> NDArray[Any]:
    return _forward(layers, torch.from_numpy(X).to(device)).softmax(dim=1).cpu().numpy()


def _initial_layers(sizes: list[int], rng: np.random.RandomState, like: torch.Tensor) -> Layers:
    def draw(bound: float, *shape: int) -> torch.Tensor:
        return like.new_tensor(rng.uniform(-bound, bound, shape), requires_grad=True)

    layers = []
    for fan_in, fan_out in pairwise(sizes):
        bound = (6 / (fan_in + fan_out)) ** 0.5
        layers.append((draw(bound, fan_in, fan_out), draw(bound, fan_out)))
    return layers


def _forward(layers: Layers, x: torch.Tensor) -> torch.Tensor:
    *hidden, (last_weight, last_bias) = layers
    for weight, bias in hidden:
        x = torch.addmm(bias, x, weight).relu_()
    return torch.addmm(last_bias, x, last_weight)

"""scrygpu's tabular ensemble as a careful PyTorch user would write it.

The members are one batched product, the data stay on the device, AdamW is fused, and an epoch reads
back once. The encoding, the splits and the first weights are scrygpu's. With ``shared`` the members
have one set of embeddings and hidden layers, and each its own input scales, biases and last layer,
as in TabM's "mini" form.
"""

import math
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone, is_classifier
from torch.nn import functional

from scrygpu._algorithms.tabular.training import cycles
from scrygpu._compat.tabular import encoding
from scrygpu._compat.tabular.columns import read_columns
from scrygpu._compat.tabular.preparing import prepare
from scrygpu._kernels.mlp.embedding import LINEAR, MEDIAN, MISSING, SEGMENTS, TERMS, WIDTH

torch.set_float32_matmul_precision("highest")  # TF32 off
torch.set_flush_denormal(True)
# The first optimiser imports much of PyTorch, and imports are not to be timed.
torch.optim.Adam([torch.zeros(1, requires_grad=True)])


class Ensemble:
    """Takes its parameters from one of scrygpu's tabular estimators."""

    def __init__(self, like: Any, device: str = "cpu", *, shared: bool = False) -> None:
        self._e, self._device, self._shared = clone(like), device, shared

    def fit(self, X: Any, y: Any) -> Self:
        e = self._e
        problem, runs, max_iter = prepare(e, X, y, None, (None, None, None))
        self._kind, members = problem.architecture.embedding, len(runs)
        # Shared weights would learn the rows that one member holds out from the others.
        splits = [runs[0]] * members if self._shared else runs
        x, targets = self._tensor(problem.X), self._tensor(problem.targets)
        train = self._tensor(np.stack([run.order for run in splits]))
        held = e.early_stopping and self._tensor(np.stack([r.samples.held_rows for r in splits]))
        self._start(runs)
        decay = {"weight_decay": runs[0].optimizer.weight_decay}
        decayed = [*self._weights, self._pieces, self._levels]
        groups = [{"params": decayed} | decay, {"params": [*self._biases, *self._scales]}]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=0, fused=True)

        def losses(rows: torch.Tensor) -> torch.Tensor:
            raw = self._forward(x[rows])
            if is_classifier(e):
                return functional.cross_entropy(raw.mT, targets[rows], reduction="none").mean(1)
            return (raw - targets[rows]).square().mean((1, 2)) / 2

        every = [p for group in groups for p in group["params"]]
        best, lowest = [p.detach().clone() for p in every], np.full(members, np.inf)
        active = np.ones(members, bool)
        for length in cycles(max_iter):
            improved = np.full(members, held is False)
            for epoch in range(length):
                for group in optimizer.param_groups:
                    group["lr"] = (
                        e.learning_rate_init * math.sin(math.pi * (epoch + 0.5) / length) ** 2
                    )
                order = train.gather(1, torch.rand(train.shape, device=self._device).argsort(1))
                for rows in order.split(runs[0].batch_size, 1):
                    optimizer.zero_grad()
                    losses(rows).sum().backward()
                    optimizer.step()
                if held is not False:
                    with torch.no_grad():
                        now = losses(held).cpu().numpy()
                        now[:] = now.mean() if self._shared else now
                        wins = active & (now < lowest)
                        lowest[wins], improved[wins] = now[wins], True
                        for kept, p in zip(best, every, strict=True):
                            kept[wins[: len(p)]] = p[wins[: len(p)]]
            if not (active := active & improved).any():
                break
        for kept, p in zip(best, every, strict=True) if held is not False else ():
            p.data = kept
        return self

    def predict_proba(self, X: Any) -> Any:
        return self._outputs(X).double().softmax(2).mean(0).cpu().numpy()

    def predict(self, X: Any) -> Any:
        mean = self._outputs(X).mean(0)[:, 0].cpu().numpy()
        return self._e._target_mean + self._e._target_scale * mean

    def _start(self, runs: list[Any]) -> None:
        first = [np.stack(same) for same in zip(*(run.parameters for run in runs), strict=True)]
        depth = len(first) // 2 - 1
        for i in (*range(depth - 1), -2, -1) if self._shared else ():
            first[i] = first[i][:1]
        tensors = [self._tensor(values).requires_grad_() for values in first]
        self._weights, self._biases = tensors[:depth], tensors[depth:-2]
        self._pieces, self._levels = tensors[-2:]
        shape = len(runs), 1, first[0].shape[1]
        self._scales = [torch.randn(shape, device=self._device).requires_grad_()] * self._shared

    def _forward(self, x: torch.Tensor) -> torch.Tensor:
        numbers, sets = self._kind.numbers, len(self._pieces)
        own = torch.arange(len(x), device=self._device).view(-1, 1, 1) % sets
        levels = x[..., 2 * numbers :].long() + own * self._levels.shape[1]
        parts = [_look_up(self._levels, levels)]
        if numbers:
            slopes = self._pieces.view(sets, numbers, TERMS, WIDTH)
            at_knots = slopes.cumsum(2) - slopes
            at_knots = at_knots - at_knots[:, :, MEDIAN, None]
            at_knots = torch.cat([at_knots[:, :, :MISSING], slopes[:, :, MISSING:]], 2)
            positions, values = x[..., 0 : 2 * numbers : 2], x[..., 1 : 2 * numbers : 2]
            knots = positions.long().clamp(max=SEGMENTS - 1)
            firsts = TERMS * (own * numbers + torch.arange(numbers, device=self._device))
            places = torch.where(positions < 0, MISSING, knots) + firsts
            start, slope = _look_up(torch.cat([at_knots, slopes], 3), places).split(WIDTH, 3)
            embedded = torch.addcmul(start, (positions - knots)[..., None], slope)
            parts.insert(0, embedded.addcmul(values[..., None], slopes[:, None, :, LINEAR]))
        h = torch.cat(parts, 2).flatten(2)
        h = h * self._scales[0] if self._shared else h
        for i, (weights, bias) in enumerate(zip(self._weights, self._biases, strict=True)):
            h = torch.baddbmm(bias[:, None], h.relu() if i else h, weights.expand(len(x), -1, -1))
        return h

    @torch.no_grad()
    def _outputs(self, X: Any) -> torch.Tensor:
        x = self._tensor(encoding.encode(self._e, read_columns(self._e, X, reset=False)))
        return self._forward(x.expand(len(self._biases[0]), -1, -1))

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.from_numpy(np.array(values)).to(self._device)


def _look_up(table: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    width = table.shape[-1]
    return table.reshape(-1, width).index_select(0, places.flatten()).view(*places.shape, width)

"""The least-squares term of some rows, pooled from the Gram matrices of their parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.least_squares.design import DOUBLE_NOISE, Design, Gram, OutOfRange
from scrygpu._runtime.program import HostArray

NEEDS_NO_DOWNLOAD = 1e-4
"""The relative error that a result may have, if correcting it would take a download of X."""


class Part(NamedTuple):
    """Some rows and their Gram matrix. Rows on the host meet the targets in float64."""

    design: Design
    gram: Gram


def part_of(design: Design, gram_of: Callable[[Design], Gram]) -> Part:
    gram, targets = gram_of(design), np.arange(design.b.shape[1])
    cross = gram.cross
    if gram.noise > DOUBLE_NOISE and not design.is_on_device:
        cross = design.gradient(np.zeros(cross.shape), targets)
    return Part(design, replace(gram, cross=cross / design.b_scale))


class Problem:
    """½‖b − Aw‖² over all the parts' rows, for each target.

    A part is centred on its own mean, so its distance from the common mean counts as one more row.
    Parts are only ever added, and so nothing cancels.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self._designs, grams = [part.design for part in parts], [part.gram for part in parts]
        self.is_on_device = all(design.is_on_device for design in self._designs)
        weights = np.array([design.total_weight for design in self._designs], np.float64)
        self.total_weight, self.noise = float(weights.sum()), grams[0].noise
        self.mean, self._rows = _pooled([design.mean for design in self._designs], weights)
        self.y_mean, self._targets = _pooled([design.y_mean for design in self._designs], weights)
        with np.errstate(all="ignore"):
            self.gram = self._rows.T @ self._rows
            self.cross = self._targets.T @ self._rows
            """A row for each target."""
            self.b_squares = np.square(self._targets).sum(axis=0)
            for design, gram in parts:
                self.gram += gram.matrix
                self.cross += gram.cross.T
                self.b_squares += np.square(design.b_norms / design.b_scale)
        self.diagonal = np.maximum(self.gram.diagonal(), 0)
        if not (np.isfinite(self.diagonal).all() and np.isfinite(self.b_squares).all()):
            raise OutOfRange("the squares of these values go beyond the range of floats; scale X")

    @property
    def is_rough(self) -> bool:
        """Whether the Gram matrix was formed in float32."""
        return self.noise > DOUBLE_NOISE

    @cached_property
    def error(self) -> float:
        """The noise times the condition number, with the columns that vary scaled to one."""
        varies = self.diagonal > 0
        sizes = np.sqrt(self.diagonal[varies])
        values = np.linalg.eigvalsh(self.gram[np.ix_(varies, varies)] / sizes / sizes[:, None])
        return float(self.noise * values.max(initial=1) / max(values.min(initial=1), DOUBLE_NOISE))

    def fetch(self) -> None:
        """Download the rows, and take their product with the targets again in float64."""
        cross = self.gradients(np.zeros(self.cross.T.shape), np.arange(len(self.cross)))
        self.cross, self.is_on_device = np.ascontiguousarray(cross.T), False

    def gradients(self, coefficients: HostArray, targets: HostArray) -> HostArray:
        """Return Aᵀ(b − Aw) for each column w and its target, from the data in float64."""
        total: HostArray = self._rows.T @ (self._targets[:, targets] - self._rows @ coefficients)
        for design in self._designs:
            scale = design.b_scale[targets]
            total += design.gradient(coefficients * scale, targets) / scale
        return total


def _pooled(means: Sequence[HostArray], weights: HostArray) -> tuple[HostArray, HostArray]:
    """Return the common mean, and each part's weighted distance from it."""
    # Measured from the first, so that a constant column centres to zero.
    distances = np.array(means) - means[0]
    rest = weights @ distances / weights.sum()
    return means[0] + rest, np.sqrt(weights)[:, None] * (distances - rest)

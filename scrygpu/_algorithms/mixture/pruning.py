"""Skips the pairs of a row and a full component whose responsibility is bound to be negligible.

From one iteration to the next, a component's whitened offsets change by a known affine map. Its
extreme singular values and its shift bound each new distance by the old one, as the triangle
inequality does in Elkan's k-means.
"""

import numpy as np

from scrygpu._algorithms.mixture.host_densities import HostDensities
from scrygpu._algorithms.mixture.model import Densities, inverses
from scrygpu._runtime.program import HostArray

# Covers the rounding of the distances and of the singular values.
_SLACK = 1e-5
# Past this share of a block's pairs, gathering their rows costs more than it saves.
_MOST_GATHERED = 0.75


def is_worth_pruning(rows: int, count: int, width: int) -> bool:
    """Whether the products outweigh the bounds, and the eigenvalues behind those."""
    return count > 2 and width >= 12 and rows >= max(2048, 24 * width)


class PrunedDensities:
    """Keeps a lower bound on every pair's Mahalanobis distance, which is exact where it counts."""

    def __init__(self, rows: int, count: int, least_log: float) -> None:
        """Responsibilities may be left out if they are below exp of ``least_log``."""
        self._distances, self._least_log = np.zeros((count, rows)), least_log
        self._best = np.zeros(rows, np.intp)
        self._model: Densities | None = None

    def move_to(self, model: Densities, densities: HostDensities, weights: HostArray) -> None:
        """Begin a pass, which must then take every row once."""
        before, self._model, self._densities = self._model, model, densities
        self._scales: HostArray | None = None
        if before is None:
            return
        with np.errstate(all="ignore"):
            change = inverses(before.factors) @ model.factors
            if not np.isfinite(squared := change.mT @ change).all():
                return
            least, most = np.linalg.eigvalsh(squared)[:, [0, -1]].T
            self._scales = np.sqrt(
                [np.maximum(least - _SLACK * most, 0), most * (1 + _SLACK)],
            )
            moves = (model.means - before.means)[:, None] @ model.factors
            self._shifts = np.linalg.norm(moves, axis=2) * (1 + _SLACK)
            # A component that is nearly empty lives on smaller responsibilities.
            self._cuts = self._least_log + np.log(np.minimum(weights * len(self._best), 1))

    def __call__(self, block: slice, rows: HostArray) -> HostArray:
        """Return the weighted log densities of these rows, or minus infinity where skipped."""
        assert self._model is not None
        distances, constants = self._distances[:, block], self._model.constants
        needed = self._needed(distances, self._best[block], constants)
        if needed is None or needed.mean() > _MOST_GATHERED:
            squares = self._densities.squares(rows)
            np.sqrt(squares, out=distances)
        else:
            squares = np.full(distances.shape, np.inf)
            for k in np.flatnonzero(needed.any(axis=1)).tolist():
                own = needed[k].nonzero()[0]
                found = self._densities.squares_from(k, rows.take(own, axis=0))
                squares[k, own], distances[k, own] = found, np.sqrt(found)
        squares *= -0.5
        squares += constants[:, None]
        self._best[block] = squares.argmax(axis=0)
        return squares

    def _needed(
        self, distances: HostArray, best: HostArray, constants: HostArray
    ) -> HostArray | None:
        """Carry the bounds over, in place, and mark the pairs that they do not rule out."""
        if self._scales is None:
            return None
        (least, most), columns = self._scales, np.arange(len(best))
        furthest = distances[best, columns] * most[best] + self._shifts[best, 0]
        lowest_peaks = constants[best] - furthest**2 / 2
        distances *= least[:, None]
        distances -= self._shifts
        np.maximum(distances, 0, out=distances)
        room = np.subtract.outer(2 * (constants - self._cuts), 2 * lowest_peaks)
        # A distance that has overflowed bounds nothing.
        return np.asarray(~((distances**2 > room) & (distances < np.inf)))

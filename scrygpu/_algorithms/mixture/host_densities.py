"""The log densities of a block of rows under every component, in float64."""

import numpy as np

from scrygpu._algorithms.mixture.model import MATRIX_KINDS, Densities
from scrygpu._runtime.memory import round_up, spans
from scrygpu._runtime.program import HostArray

CANCELLATION = 2.0**24
"""How far the terms of an expanded square may exceed their sum. Half the digits then remain."""

_CACHED_ELEMENTS = 2**15
_NARROW = 16
_PANELS, _NARROWEST_PANEL = 12, 32


def cached_rows(width: int) -> int:
    """Return how many rows to take at a time, so that temporaries stay in the cache."""
    return max(256, _CACHED_ELEMENTS // width)


def offsets(rows: HostArray, origin: HostArray) -> HostArray:
    """Return ``(rows - origin).T``. NumPy's loops are slow unless they run along a long axis."""
    return np.subtract(rows.T, origin[:, None], order="C" if len(origin) < _NARROW else "K")


def moment_terms(kind: str, rows: HostArray, origin: HostArray) -> HostArray:
    """Return each row's offsets as a column, and below them their squares for a diagonal kind."""
    if kind in MATRIX_KINDS:
        return offsets(rows, origin)
    width = len(origin)
    terms = np.empty((2 * width, len(rows)), order="C" if width < _NARROW else "F")
    np.square(np.subtract(rows.T, origin[:, None], out=terms[:width]), out=terms[width:])
    return terms


class HostDensities:
    """Diagonal and tied components share products, as offsets from ``origin``.

    One that is too tight for its distance from there is measured from its own mean, as every
    full component is, and as any is for a few ``rows``.
    """

    def __init__(self, model: Densities, kind: str, rows: int) -> None:
        self._model, self._kind = model, kind
        means, factors, constants = model
        self.origin: HostArray | None = None
        self._direct = np.arange(len(means))
        if kind == "full" or rows * means.size < _CACHED_ELEMENTS // 4:
            return
        with np.errstate(all="ignore"):
            if kind == "tied":
                self.origin = np.sort(means, axis=0)[len(means) // 2]
                self._coefficients = white = (means - self.origin) @ factors[0]
            else:
                # Weighted by the precisions, which makes the terms that cancel smallest.
                shares = np.square(factors / factors.max(axis=0))
                self.origin = means[0] + ((means - means[0]) * shares).sum(0) / shares.sum(0)
                white = (means - self.origin) * factors
                self._coefficients = np.hstack([white * factors, -0.5 * factors**2])
            reaches = np.einsum("kd,kd->k", white, white)
            self._constants = constants - reaches / 2
        self._direct = np.flatnonzero(~(reaches <= CANCELLATION * means.shape[1]))

    def __call__(self, rows: HostArray, terms: HostArray | None = None) -> HostArray:
        """Return the weighted log densities, with a column for each row.

        ``terms`` are the rows' :func:`moment_terms` about ``origin``, if the caller has them.
        """
        constants, direct = self._model.constants, self._direct
        if self.origin is None or len(direct) == len(constants):
            return np.asarray(constants[:, None] - self.squares(rows) / 2)
        terms = moment_terms(self._kind, rows, self.origin) if terms is None else terms
        if self._kind == "tied":
            terms = self._whitened(terms[None], slice(1))[0]
        logs = self._coefficients @ terms
        if self._kind == "tied":
            logs -= np.einsum("dn,dn->n", terms, terms) / 2
        logs += self._constants[:, None]
        if len(direct):
            logs[direct] = constants[direct, None] - self.squares(rows) / 2
        return np.asarray(logs)

    def squares(self, rows: HostArray) -> HostArray:
        """Return the squared distances from the components that share no products."""
        means, direct = self._model.means, self._direct
        found = np.empty((len(direct), len(rows)))
        for part in spans(len(rows), cached_rows(rows.shape[1])):
            columns = np.ascontiguousarray(rows[part].T, np.float64)
            for group in spans(len(direct), max(1, _CACHED_ELEMENTS // columns.size)):
                own = group if len(direct) == len(means) else direct[group]
                white = self._whitened(columns - means[own, :, None], own)
                np.einsum("kdn,kdn->kn", white, white, out=found[group, part])
        return found

    def squares_from(self, k: int, rows: HostArray) -> HostArray:
        white = self._whitened(offsets(rows, self._model.means[k])[None], slice(k, k + 1))[0]
        return np.asarray(np.einsum("dn,dn->n", white, white))

    def _whitened(self, gaps: HostArray, own: slice | HostArray) -> HostArray:
        factors, width = self._model.factors, gaps.shape[1]
        if factors.ndim == 2:
            return np.multiply(gaps, factors[own, :, None], out=gaps)
        lower, white = (factors if self._kind == "tied" else factors[own]).mT, np.empty(gaps.shape)
        # In panels, which skip most of the triangle's zeros.
        for panel in spans(width, round_up(max(1, width // _PANELS), _NARROWEST_PANEL)):
            np.matmul(lower[:, panel, : panel.stop], gaps[:, : panel.stop], out=white[:, panel])
        return white

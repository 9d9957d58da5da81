"""The whitening by which a GPU's float32 sums give float64's covariances.

A GPU subtracts each component's mean and multiplies by its precision's factor before it squares
anything. The second moments are then close to the identity, however ill-conditioned the covariance
is, and the host takes them back to X's coordinates in float64.
"""

import numpy as np

from scrygpu._algorithms.mixture.model import Densities, Moments, inverses
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import HostArray

LARGEST = 2.0**50
"""For the values of X and of the factors, so that no sum of their products overflows."""
OUT_OF_RANGE = "the values of X or their spread are beyond float32's range; rescale X"

_ROUNDING = 2.0**-24
# How far the terms of a whitened coordinate may exceed it. Each row then keeps 11 bits.
_MOST_CANCELLATION = 2.0**13
# In standard deviations. Two float32 values hold a mean this far out to 2**-18 of one.
_FURTHEST = 2.0**30


def split(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return float32 values, and what their rounding has left."""
    high = values.astype(np.float32)
    return high, (values - high).astype(np.float32)


class Whitening:
    """Each component's centre and factor, as a GPU has them, for rows less ``origin``."""

    def __init__(self, model: Densities, origin: HostArray) -> None:
        self.centres, self.is_matrix = model.means, model.factors.ndim == 3
        gaps, sizes = np.abs(model.means - origin), np.abs(model.factors)
        diagonals = sizes.diagonal(axis1=1, axis2=2) if self.is_matrix else sizes
        if not (np.max([gaps.max(), sizes.max()]) <= LARGEST and diagonals.min() >= 1 / LARGEST):
            raise PrecisionLost(OUT_OF_RANGE)
        self.high, self.low = split(model.means - origin)
        # The way back starts from the rounded factors, so their rounding costs nothing.
        self.factors = factors = model.factors.astype(np.float32).astype(np.float64)
        self._roots = inverses(factors) if self.is_matrix else 1 / factors
        self._reaches = (gaps[:, None] @ sizes)[:, 0] if self.is_matrix else gaps * sizes
        if self._reaches.max() > _FURTHEST:
            raise PrecisionLost(
                "a component is too tight for float32 at its distance; raise reg_covar"
            )
        if self.is_matrix:
            variances = np.einsum("kij,kij->kj", self._roots, self._roots)
            if not (variances[:, None] @ factors**2).max() <= _MOST_CANCELLATION**2:
                raise PrecisionLost(
                    "a covariance is too ill-conditioned for float32; scale X, or raise reg_covar"
                )

    def error_bounds(self) -> HostArray:
        """Bound the error of each component's whitened square, as a share of 1 + that square."""
        width, condition = self.centres.shape[1], np.ones(1)
        if self.is_matrix:
            # An offset is its whitened form times the root, so these bound a product's terms.
            terms = np.abs(self._roots) @ np.abs(self.factors)
            condition = np.sqrt(terms.sum(axis=1).max(axis=1) * terms.sum(axis=2).max(axis=1))
        relative = _ROUNDING * condition * (4 + width * self.is_matrix)
        error = relative + 4 * _ROUNDING**2 * np.linalg.norm(self._reaches, axis=1)
        return np.asarray(2 * error + error**2 + _ROUNDING * (width + 4))

    def moments(self, counts: HostArray, firsts: HostArray, seconds: HostArray) -> Moments:
        """Turn sums of whitened offsets, and of their squares, into moments in X's coordinates."""
        roots, shifts = self._roots, firsts / np.where(counts > 0, counts, 1)[:, None]
        if not self.is_matrix:
            scatters = (seconds - firsts * shifts) * roots**2
            return Moments(counts, self.centres + shifts * roots, scatters)
        scatters = roots.mT @ self._pooled(seconds - firsts[:, :, None] * shifts[:, None]) @ roots
        means = self.centres + (shifts[:, None] @ roots)[:, 0]
        return Moments(counts, means, (scatters + scatters.mT) / 2)

    def amplification(self, counts: HostArray, seconds: HostArray, found: Densities) -> HostArray:
        """Return how far the sums' terms exceed the variances that were ``found`` from them."""
        if not self.is_matrix:
            return np.asarray(seconds * (self._roots * found.factors) ** 2 / counts[:, None])
        squares = self._pooled(seconds.diagonal(axis1=1, axis2=2)) / self._pooled(counts[:, None])
        return np.asarray(squares[:, None] @ (self._roots @ found.factors) ** 2)

    def rounding_of(self, seconds: HostArray) -> HostArray:
        """Return scatters that exceed what rounding may take from those of :meth:`moments`."""
        roots, share = self._roots, 256 * _ROUNDING
        if not self.is_matrix:
            return np.asarray(share * seconds * roots**2)
        squares = self._pooled(seconds.diagonal(axis1=1, axis2=2))
        return np.asarray(share * (roots.mT * squares[:, None]) @ roots)

    def _pooled(self, values: HostArray) -> HostArray:
        """Add up over the components, if they share a covariance."""
        return values.sum(axis=0, keepdims=True) if len(self.factors) == 1 else values

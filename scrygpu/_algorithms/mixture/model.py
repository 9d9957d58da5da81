"""A Gaussian mixture's parameters, and how they follow from its components' moments, in float64."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import bandwidth, lapack, rq

from scrygpu._runtime.program import HostArray

MATRIX_KINDS = ("full", "tied")
EXTRA_COUNT = 10 * float(np.finfo(np.float64).eps)
"""scikit-learn adds this to each component's count, so that an empty one divides by no zero."""


class SingularCovarianceError(ArithmeticError):
    """A component's covariance is not positive definite."""


class Moments(NamedTuple):
    """Each component's sums over the rows, weighted by its responsibilities."""

    counts: HostArray
    means: HostArray
    scatters: HostArray
    """The squared deviations from those means: (k, d, d), (1, d, d) if tied, or else (k, d)."""


class Mixture(NamedTuple):
    """The parameters, in scikit-learn's shapes for this ``kind`` of covariance."""

    kind: str
    weights: HostArray
    means: HostArray
    covariances: HostArray
    factors: HostArray
    """Of the precisions: ``(x - mean) @ factor`` is white."""

    @classmethod
    def estimate(cls, kind: str, moments: Moments, ridge: float) -> Self:
        """Take the M step."""
        counts, means, covariances = regularised(kind, moments, ridge)
        return cls(kind, counts / counts.sum(), means, covariances, factors_of(kind, covariances))

    @property
    def precisions(self) -> HostArray:
        return self.factors @ self.factors.mT if self.kind in MATRIX_KINDS else self.factors**2


class Densities(NamedTuple):
    """Gives a component's weighted log density: its constant, less half a whitened square."""

    means: HostArray
    factors: HostArray
    """Upper triangular, (k, d, d) or (1, d, d) if tied, or else the diagonals, (k, d)."""
    constants: HostArray

    @classmethod
    def of(cls, kind: str, weights: HostArray, means: HostArray, factors: HostArray) -> Self:
        count, width = means.shape
        if kind in MATRIX_KINDS:
            factors = factors.reshape(-1, width, width)
            diagonals = factors.diagonal(axis1=1, axis2=2)
            if any(bandwidth(own)[0] for own in factors):  # users often assign a lower factor
                factors = np.array([rq(factor, mode="r") for factor in factors])
        else:
            factors = diagonals = np.broadcast_to(factors.reshape(count, -1), means.shape)
        with np.errstate(divide="ignore"):
            logs = np.log(weights) + np.log(diagonals).sum(axis=1)
        return cls(means, factors, logs - width * math.log(2 * math.pi) / 2)


def densities_of(mixture: Mixture) -> Densities:
    return Densities.of(mixture.kind, mixture.weights, mixture.means, mixture.factors)


def regularised(kind: str, moments: Moments, ridge: float) -> tuple[HostArray, ...]:
    """Return the counts, means and covariances, with the extra count and the ridge."""
    counts = moments.counts + EXTRA_COUNT
    # The extra count draws a mean towards zero, which shows once its component is all but empty.
    pulls = moments.means * (EXTRA_COUNT / counts)[:, None]
    weighted = pulls * np.sqrt(moments.counts)[:, None]
    if kind == "full":
        covariances = moments.scatters + weighted[:, :, None] * weighted[:, None]
        covariances /= counts[:, None, None]
    elif kind == "tied":
        covariances = (moments.scatters[0] + weighted.T @ weighted) / counts.sum()
    else:
        covariances = (moments.scatters + weighted**2) / counts[:, None] + ridge
    if kind in MATRIX_KINDS:
        np.einsum("...ii->...i", covariances)[...] += ridge
    elif kind == "spherical":
        covariances = covariances.mean(axis=1)
    return counts, moments.means - pulls, covariances


def factors_of(kind: str, covariances: HostArray) -> HostArray:
    """Return the Cholesky factors of the precisions."""
    if not np.isfinite(covariances).all():
        raise SingularCovarianceError
    if kind not in MATRIX_KINDS:
        if (covariances <= 0).any():
            raise SingularCovarianceError
        return np.asarray(1 / np.sqrt(covariances))
    try:
        return inverses(np.linalg.cholesky(covariances).mT)
    except np.linalg.LinAlgError:
        raise SingularCovarianceError from None


def from_precisions(kind: str, precisions: HostArray) -> tuple[HostArray, HostArray]:
    """Return the covariances and the factors that go with these precisions."""
    if kind not in MATRIX_KINDS:
        return 1 / precisions, np.sqrt(precisions)
    # With the features reversed, a lower factor is the upper one.
    factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()
    roots = inverses(factors)
    return roots.mT @ roots, factors


def inverses(upper: HostArray) -> HostArray:
    """Invert an upper triangular matrix, or each of a stack."""
    stack = upper.reshape(-1, *upper.shape[-2:])
    return np.array([lapack.dtrtri(own.T, lower=1)[0].T for own in stack]).reshape(upper.shape)

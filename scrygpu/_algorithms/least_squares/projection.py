"""PCA's scores for a few rows, where preparing the weights would cost more than the product."""

from collections.abc import Callable

import numpy as np

from scrygpu._runtime.program import HostArray

# Float32 serves if a score's terms are at most this many times its usual size.
_MOST_CANCELLATION = 16
# Below this many elements, float64 components cost too little to notice.
_SMALL = 2**16


def project(
    centred: HostArray,
    axes: HostArray,
    deviations: HostArray,
    exact: Callable[[slice], HostArray],
) -> HostArray:
    """Return the float64 rows' scores along unit ``axes``, on which the data has ``deviations``.

    ``exact`` gives some of the axes in float64. It is asked for those along which float32 would
    cancel: the terms of a score are together no larger than the largest value in its row.
    """
    scores, safe = np.empty((len(centred), len(axes))), 0
    if axes.dtype == np.float32 and axes.size > _SMALL:
        largest = max(centred.max(), -centred.min())
        if 1e-30 < largest < 1e30:
            is_safe = largest <= _MOST_CANCELLATION * deviations
            safe = len(axes) if is_safe.all() else int(is_safe.argmin())
            scores[:, :safe] = centred.astype(np.float32) @ axes[:safe].T
    if safe < len(axes):
        scores[:, safe:] = centred @ exact(slice(safe, None)).T
    return scores

"""Clears ordinary input to a prediction, on which ``validate_data`` takes longer than the work.

Whatever these do not clear goes to scikit-learn, which words every error.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from scrygpu._runtime.program import HostArray

# OpenBLAS keeps a dot product of up to 10,000 terms on one thread.
_UNTHREADED_DOT = 2**13


def is_plain_matrix(estimator: Any, X: Any) -> bool:
    """Whether X is an array or CSR matrix of floats, of which only the values need checking."""
    return bool(
        (X.format == "csr" if issparse(X) else type(X) is np.ndarray)
        and X.dtype in (np.float64, np.float32)
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and X.shape[0] > 0
        and not hasattr(estimator, "feature_names_in_")
    )


def seems_finite(values: HostArray, *, threaded: bool = True) -> bool:
    """Whether the sum of the values or of their squares is finite. BLAS has the quicker sum.

    Its threads spin for a while afterwards, so ahead of OpenMP's it must not be ``threaded``.
    """
    with np.errstate(all="ignore"):
        if not values.flags.forc:
            return bool(np.isfinite(values.sum()))
        flat = values.ravel("K")
        whole = 0 if threaded else flat.size // _UNTHREADED_DOT * _UNTHREADED_DOT
        lines, rest = flat[:whole].reshape(-1, _UNTHREADED_DOT), flat[whole:]
        return bool(np.isfinite(rest @ rest + (whole and np.vecdot(lines, lines).sum())))

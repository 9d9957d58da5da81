"""Kernel ridge regression on any GPU."""

from typing import Any, Self

from sklearn import kernel_ridge as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.svm import ridge as steps

forward_missing_names(__name__)


class KernelRidge(DropIn, plain.KernelRidge):
    """Fit ridge regression in a kernel's feature space, on any GPU.

    It replaces :class:`sklearn.kernel_ridge.KernelRidge`, and refines a float32 factor's solution
    to float64's. A fit needs up to 16 bytes for each pair of rows, and is refused at once if the
    machine lacks them.

    Examples
    --------
    >>> from scrygpu import KernelRidge
    >>> model = KernelRidge(alpha=[1.0, 5.0]).fit([[1.0], [2.0]], [[1.0, 1.0], [2.0, 2.0]])
    >>> model.predict([[6.0]]).round(2)
    array([[5., 3.]])
    """

    _shared_fits = steps.KERNEL_RIDGE

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve for the dual coefficients of each target. An error keeps the earlier fit."""
        steps.fit(self, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """Return the predicted targets, from a block of the kernel at a time."""
        return steps.predict(self, X)

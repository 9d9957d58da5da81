"""t-SNE on any GPU."""

from typing import Any, Self

from sklearn import manifold as plain

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.tsne import steps

forward_missing_names(__name__)


class TSNE(DropIn, plain.TSNE):
    """Map rows to one, two or three dimensions by t-SNE, on any GPU.

    It has the affinities, start, schedule and stopping rule of :class:`sklearn.manifold.TSNE`. One
    ``random_state`` gives one map on each device. The descent magnifies rounding, so that map is
    as good as scikit-learn's but not the same. ``kl_divergence_`` is that of ``embedding_``.

    Examples
    --------
    >>> from scrygpu import TSNE
    >>> X = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]]
    >>> TSNE(perplexity=2, random_state=0).fit_transform(X).shape
    (6, 2)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the map, which is kept as ``embedding_``. An error keeps the earlier fit."""
        return steps.fit(self, X, "fit")

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Find the map, and return it."""
        return steps.fit(self, X, "fit_transform").embedding_

# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import manifold as plain
from sklearn.manifold import MDS as MDS
from sklearn.manifold import ClassicalMDS as ClassicalMDS
from sklearn.manifold import Isomap as Isomap
from sklearn.manifold import LocallyLinearEmbedding as LocallyLinearEmbedding
from sklearn.manifold import SpectralEmbedding as SpectralEmbedding
from sklearn.manifold import locally_linear_embedding as locally_linear_embedding
from sklearn.manifold import smacof as smacof
from sklearn.manifold import spectral_embedding as spectral_embedding
from sklearn.manifold import trustworthiness as trustworthiness

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class TSNE(DropIn, plain.TSNE):
    device_: str
    def __init__(
        self,
        n_components: Any = 2,
        *,
        perplexity: Any = 30.0,
        early_exaggeration: Any = 12.0,
        learning_rate: Any = "auto",
        max_iter: Any = 1000,
        n_iter_without_progress: Any = 300,
        min_grad_norm: Any = 1e-07,
        metric: Any = "euclidean",
        metric_params: Any = None,
        init: Any = "pca",
        verbose: Any = 0,
        random_state: Any = None,
        method: Any = "barnes_hut",
        angle: Any = 0.5,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None) -> Any: ...

# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import decomposition as plain
from sklearn.decomposition import NMF as NMF
from sklearn.decomposition import DictionaryLearning as DictionaryLearning
from sklearn.decomposition import FactorAnalysis as FactorAnalysis
from sklearn.decomposition import FastICA as FastICA
from sklearn.decomposition import IncrementalPCA as IncrementalPCA
from sklearn.decomposition import KernelPCA as KernelPCA
from sklearn.decomposition import LatentDirichletAllocation as LatentDirichletAllocation
from sklearn.decomposition import MiniBatchDictionaryLearning as MiniBatchDictionaryLearning
from sklearn.decomposition import MiniBatchNMF as MiniBatchNMF
from sklearn.decomposition import MiniBatchSparsePCA as MiniBatchSparsePCA
from sklearn.decomposition import SparseCoder as SparseCoder
from sklearn.decomposition import SparsePCA as SparsePCA
from sklearn.decomposition import dict_learning as dict_learning
from sklearn.decomposition import dict_learning_online as dict_learning_online
from sklearn.decomposition import fastica as fastica
from sklearn.decomposition import non_negative_factorization as non_negative_factorization
from sklearn.decomposition import randomized_svd as randomized_svd
from sklearn.decomposition import sparse_encode as sparse_encode

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class PCA(DropIn, plain.PCA):
    device_: str
    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: Any = True,
        whiten: Any = False,
        svd_solver: Any = "auto",
        tol: Any = 0.0,
        iterated_power: Any = "auto",
        n_oversamples: Any = 10,
        power_iteration_normalizer: Any = "auto",
        random_state: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None) -> Any: ...
    def inverse_transform(self, X: Any) -> Any: ...
    def transform(self, X: Any) -> Any: ...

class TruncatedSVD(DropIn, plain.TruncatedSVD):
    device_: str
    def __init__(
        self,
        n_components: Any = 2,
        *,
        algorithm: Any = "randomized",
        n_iter: Any = 5,
        n_oversamples: Any = 10,
        power_iteration_normalizer: Any = "auto",
        random_state: Any = None,
        tol: Any = 0.0,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None) -> Any: ...
    def inverse_transform(self, X: Any) -> Any: ...
    def transform(self, X: Any) -> Any: ...

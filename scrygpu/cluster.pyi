# Written by scripts/stubs.py.
from typing import Any, Self

from sklearn import cluster as plain
from sklearn.cluster import OPTICS as OPTICS
from sklearn.cluster import AffinityPropagation as AffinityPropagation
from sklearn.cluster import AgglomerativeClustering as AgglomerativeClustering
from sklearn.cluster import Birch as Birch
from sklearn.cluster import BisectingKMeans as BisectingKMeans
from sklearn.cluster import FeatureAgglomeration as FeatureAgglomeration
from sklearn.cluster import MeanShift as MeanShift
from sklearn.cluster import MiniBatchKMeans as MiniBatchKMeans
from sklearn.cluster import SpectralBiclustering as SpectralBiclustering
from sklearn.cluster import SpectralClustering as SpectralClustering
from sklearn.cluster import SpectralCoclustering as SpectralCoclustering
from sklearn.cluster import affinity_propagation as affinity_propagation
from sklearn.cluster import cluster_optics_dbscan as cluster_optics_dbscan
from sklearn.cluster import cluster_optics_xi as cluster_optics_xi
from sklearn.cluster import compute_optics_graph as compute_optics_graph
from sklearn.cluster import dbscan as dbscan
from sklearn.cluster import estimate_bandwidth as estimate_bandwidth
from sklearn.cluster import get_bin_seeds as get_bin_seeds
from sklearn.cluster import k_means as k_means
from sklearn.cluster import kmeans_plusplus as kmeans_plusplus
from sklearn.cluster import linkage_tree as linkage_tree
from sklearn.cluster import mean_shift as mean_shift
from sklearn.cluster import spectral_clustering as spectral_clustering
from sklearn.cluster import ward_tree as ward_tree

from scrygpu._compat.base import DropIn

def __getattr__(name: str) -> Any: ...

class DBSCAN(DropIn, plain.DBSCAN):
    device_: str
    def __init__(
        self,
        eps: Any = 0.5,
        *,
        min_samples: Any = 5,
        metric: Any = "euclidean",
        metric_params: Any = None,
        algorithm: Any = "auto",
        leaf_size: Any = 30,
        p: Any = None,
        n_jobs: Any = None,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...

class HDBSCAN(DropIn, plain.HDBSCAN):
    device_: str
    def __init__(
        self,
        min_cluster_size: Any = 5,
        min_samples: Any = None,
        cluster_selection_epsilon: Any = 0.0,
        max_cluster_size: Any = None,
        metric: Any = "euclidean",
        metric_params: Any = None,
        alpha: Any = 1.0,
        algorithm: Any = "auto",
        leaf_size: Any = 40,
        n_jobs: Any = None,
        cluster_selection_method: Any = "eom",
        allow_single_cluster: Any = False,
        store_centers: Any = None,
        copy: Any = "warn",
        *,
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None) -> Self: ...

class KMeans(DropIn, plain.KMeans):
    device_: str
    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: Any = 300,
        tol: Any = 0.0001,
        verbose: Any = 0,
        random_state: Any = None,
        copy_x: Any = True,
        algorithm: Any = "lloyd",
        device: str = "auto",
    ) -> None: ...
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any: ...
    def predict(self, X: Any) -> Any: ...
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any: ...
    def transform(self, X: Any) -> Any: ...

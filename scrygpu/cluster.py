"""Clustering on any GPU."""

from scrygpu._compat.density import DBSCAN
from scrygpu._compat.kmeans import KMeans

__all__ = ["DBSCAN", "KMeans"]

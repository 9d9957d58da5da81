"""Clustering on any GPU."""

from scrygpu.cluster._dbscan import DBSCAN
from scrygpu.cluster._kmeans import KMeans

__all__ = ["DBSCAN", "KMeans"]

"""Clustering on any GPU."""

from scrygpu.cluster._dbscan import DBSCAN

__all__ = ["DBSCAN"]

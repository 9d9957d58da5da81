"""Silhouettes, from distances that are summed by cluster and never stored."""

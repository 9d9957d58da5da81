"""The kernels of t-SNE. Their CPU forms are in ``_algorithms/tsne``."""

"""The kernels of clustering by density."""

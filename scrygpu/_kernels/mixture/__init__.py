"""The kernels of Gaussian mixtures."""

"""The kernels of least squares."""

"""The kernels that sum distances by cluster."""

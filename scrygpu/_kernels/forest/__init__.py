"""The kernels that grow the trees of a forest, many nodes at a time."""

"""Attention, norms, convolution and the other kernels of the network ops."""

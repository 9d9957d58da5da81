"""Kernels of the generalised linear models."""

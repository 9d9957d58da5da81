"""Kernels, each with its NumPy form, its GPU form and its cost.

A kernel records steps into a ``Program``. It never runs them, reads back or falls back.
"""

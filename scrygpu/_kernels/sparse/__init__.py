"""Sparse matrices on a GPU: their products with dense ones, and their transposes."""

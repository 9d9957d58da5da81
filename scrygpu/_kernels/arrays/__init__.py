"""Elementwise work, copies, indexing, reductions and sorting."""

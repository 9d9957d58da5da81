"""Distances and neighbours with float64's answers: float32 proposes, and float64 decides.

docs/internals/precision.md derives the error bound that ties the two together.
"""

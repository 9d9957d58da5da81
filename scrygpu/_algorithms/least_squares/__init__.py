"""Least squares and principal axes with float64's answers, from a Gram matrix of any precision.

docs/internals/precision.md describes the method.
"""

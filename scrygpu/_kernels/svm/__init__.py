"""Kernel matrices, and the rounds of the dual solver for support vector machines."""

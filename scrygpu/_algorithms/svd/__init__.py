"""The randomized singular value decomposition, of dense and sparse matrices."""

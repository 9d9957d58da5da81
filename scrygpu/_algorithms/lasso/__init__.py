"""Lasso and elastic net: coordinate descent on Gram matrices, finished in float64."""

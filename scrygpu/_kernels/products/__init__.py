"""The tiled core, and the matrix products on it."""

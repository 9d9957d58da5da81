"""The kernels that find the donors of missing values."""

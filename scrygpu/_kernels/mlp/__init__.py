"""The kernels of an MLP's training step."""

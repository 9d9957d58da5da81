"""Training and running multi-layer perceptrons."""

"""scrygpu beside the libraries that it replaces. Run ``python -m benchmarks --help``."""
